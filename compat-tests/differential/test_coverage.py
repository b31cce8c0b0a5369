"""No API version reaches klamm's list without a scenario and a random walk."""

import importlib
import pkgutil

from harness.schema import api_key
from harness.wire import Connection

from differential import scenarios
from differential.versions import SWEPT, VERSIONS
from differential.walk import Walk


def test_every_listed_version_has_a_scenario_and_a_walk(broker):
    for module in pkgutil.walk_packages(scenarios.__path__, f"{scenarios.__name__}."):
        importlib.import_module(module.name)
    with Connection(broker.port) as connection:
        apis = connection.call("ApiVersions", 0)["api_keys"]
    listed = {
        (api["api_key"], version)
        for api in apis
        for version in range(api["min_version"], api["max_version"] + 1)
    }
    assert listed == {(api_key(api), version) for api in SWEPT for version in VERSIONS[api]}
    assert {api for walk in Walk.__subclasses__() for api in walk.APIS.split()} == SWEPT

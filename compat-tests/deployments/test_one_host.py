"""Several nodes on one host, whose files do not give each an HTTP port of its own."""

import re

import pytest
from harness.ports import HOST, free_ports
from harness.probes import get

pytestmark = pytest.mark.klamm_only


def test_nodes_with_the_same_http_port_form_one_cluster(new_cluster):
    # This stands in for the default, which another program may be using.
    shared = f"{HOST}:{free_ports(1)[0]}"
    cluster = new_cluster({"http.listener": shared}).start()
    ready = (re.search(r"klamm is ready .*http=(\S+)", node.output()) for node in cluster.brokers)
    addresses = {found[1] for found in ready}
    assert len(addresses) == 3 and shared in addresses
    assert [get(address, "/readyz") for address in addresses] == ["ready\n"] * 3

"""Changes one setting at run time."""

from harness.admin_calls import SET, config_changes, configs
from harness.calls import Caller, wait_until

BROKER_LOGGER = 8
INVALID_REQUEST = 42


def alter(
    caller: Caller, kind: int, name: str, operation: int, setting: str, value: str | None
) -> int:
    """Returns the error code."""
    resources = [config_changes(kind, name, (operation, setting, value))]
    (result,) = caller.call("IncrementalAlterConfigs", 1, resources=resources)["responses"]
    return int(result["error_code"])


def change(caller: Caller, kind: int, name: str, setting: str, value: str) -> None:
    assert alter(caller, kind, name, SET, setting, value) == 0
    wait_until(lambda: configs(caller, kind, name).get(setting) == value, setting)

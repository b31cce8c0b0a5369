"""Without an ACL every API, at every version, is refused or filtered and changes nothing."""

import pytest
from harness.acl_calls import replace_acls
from harness.calls import wait_until

from security.acls.state import state
from security.apis import FILTERED, ROWS, WITHOUT_ACL
from security.scene import error_codes, leaves

# These replies show by other means that they leave something out.
WITHOUT_AN_ERROR = {("DescribeLogDirs", 1), ("DescribeLogDirs", 2)}


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_without_an_acl(admin, alice, scene, row):
    scene.begin_transaction(admin)
    replace_acls(admin, scene.bystander)
    before = state(admin, scene)

    request = row.request(scene)
    told = {value for _, value in leaves(request) if isinstance(value, str)}
    for version in row.versions:
        reply = alice.call(row.api, version, **request)
        silent = row.refusal == FILTERED or (row.api, version) in WITHOUT_AN_ERROR
        assert error_codes(reply) == (set() if silent else {row.refusal}), (version, reply)
        for field, value in leaves(reply):
            if isinstance(value, str) and scene.prefix in value and field != "error_message":
                assert value in told, f"version {version} gives {value} away"
            assert not (field == "records" and value), f"version {version} returns records"
    assert state(admin, scene) == before

    reply = admin.call(row.api, row.versions[-1], **request)
    is_refused = row.refusal in error_codes(reply)
    assert is_refused == (row.refusal in WITHOUT_ACL), "the administrator is refused too"
    if row.changes:
        wait_until(lambda: state(admin, scene) != before, f"a change from {reply}", 10)

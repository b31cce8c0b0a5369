"""The differences from Apache Kafka that klamm means to have in ACLs and quotas.

Each row has the fields of a `deliberate.Deliberate`.
"""

from security.scene import error_codes

UNKNOWN_SERVER_ERROR, INVALID_REQUEST = -1, 42


SECURITY_DIFFERENCES = [
    (
        "An ACL with ANY or MATCH in it is an invalid request. Kafka gives an unknown error.",
        "CreateAcls",
        r"results\[\d+\]\.error_code",
        lambda step, found: (
            (found.expected, found.actual) == (UNKNOWN_SERVER_ERROR, INVALID_REQUEST)
        ),
    ),
    (
        "The code 0 in an ACL or a filter is refused like any other unknown code. Kafka hangs up.",
        "CreateAcls|DeleteAcls",
        "",
        lambda step, found: (
            found.expected == {"outcome": "connection closed"}
            and error_codes(found.actual) == {INVALID_REQUEST}
        ),
    ),
]

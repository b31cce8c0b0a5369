"""The whole life of stored records: retention, compaction, several disks, and disks that fill."""

import pytest

pytest.register_assert_rewrite("lifecycle.log")

"""What the tests share: drivers for the binary, other engines, and servers."""

import pytest

pytest.register_assert_rewrite("tests.support.lakemoor", "tests.support.rows")

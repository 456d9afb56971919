"""The scripts by which Spark and Trino write tables and views for us to read."""

import pytest

pytest.register_assert_rewrite("tests.written.checks")

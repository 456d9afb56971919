"""Compares rows from engines that spell the same value differently."""

from collections import Counter
from collections.abc import Hashable
from uuid import UUID

import pyarrow as pa


def assert_same_rows(actual: pa.Table, expected: pa.Table) -> None:
    """The same column names, and the same rows in any order."""
    assert actual.column_names == expected.column_names
    found, wanted = _bag(actual), _bag(expected)
    missing, extra = list((wanted - found).elements())[:3], list((found - wanted).elements())[:3]
    assert not missing and not extra, f"missing {missing}\nextra {extra}"


def _bag(table: pa.Table) -> Counter[Hashable]:
    return Counter(zip(*(map(_canonical, column.to_pylist()) for column in table.columns), strict=True))


def _canonical(value: object) -> Hashable:
    if isinstance(value, float):
        return ("float", repr(value))  # NaN equals itself, and -0.0 differs from 0.0
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, dict):
        return tuple((name, _canonical(field)) for name, field in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_canonical, value))
    return value

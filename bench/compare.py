"""Decides whether an answer is right."""

import itertools
import math
from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from bench.answer import Answer, Row

_TOLERANCE = 1e-9


def difference(actual: Answer, expected: Answer, order_by: Sequence[str] = (), limit: int | None = None) -> str | None:
    """The first way in which `actual` is wrong, if there is one.

    `expected` is the sorted result before `limit`. Rows that tie on `order_by` may come in any order,
    and any of them may fill the last places.
    """
    if all(value is None for row in expected.rows for value in row):
        return "the expected result is empty, which proves nothing; use a larger scale"
    count = len(expected.rows[:limit])
    if len(actual.rows) != count:
        return f"{len(actual.rows)} rows, expected {count}"
    if actual.columns != expected.columns:
        return f"columns {actual.columns}, expected {expected.columns}"

    keys = [expected.columns.index(name) for name in order_by]
    position = 0
    for _, group in itertools.groupby(expected.rows, lambda row: [row[key] for key in keys]):
        tied = list(group)
        for row in actual.rows[position : position + len(tied)]:
            position += 1
            match = next((index for index, candidate in enumerate(tied) if _same_row(row, candidate)), None)
            if match is None:
                return f"row {position} is {_show(row)}, expected {_show(tied[0])}"
            del tied[match]
        if position == count:
            break
    return None


def _same_row(actual: Row, expected: Row) -> bool:
    return len(actual) == len(expected) and all(map(_same_value, actual, expected))


def _same_value(actual: object, expected: object) -> bool:
    if isinstance(expected, float) and isinstance(actual, int | float | Decimal):
        return math.isclose(actual, expected, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    if isinstance(expected, date) and isinstance(actual, str):
        return actual == expected.isoformat()
    return actual == expected


def _show(row: Row) -> str:
    return "(" + ", ".join(repr(value) if isinstance(value, str) else str(value) for value in row) + ")"

"""A table of 10,000 small files in 250 manifests, whose queries spend their time on metadata."""

from collections.abc import Sequence
from datetime import date, timedelta
from math import ceil

import pyarrow as pa
from pyiceberg.catalog import Catalog

from bench.engine import Setup
from bench.query import Query

_DAYS, _SHARDS, _ROWS_IN_A_FILE = 250, 40, 100
_ROWS_IN_A_DAY = _SHARDS * _ROWS_IN_A_FILE
_FIRST_DAY = date(2024, 1, 1)
_TEMPLATES = {
    "one day": "SELECT count(*) AS found, sum(amount) AS total FROM events WHERE event_day = DATE '{day}'",
    "count": "SELECT count(*) AS found FROM events",
    "min, max": "SELECT min(id) AS lowest, max(id) AS highest FROM events",
    # Any rows will do, so they are checked against the rule that made them.
    "limit": "SELECT count(*) AS found, sum(abs(amount - id % 997)) AS wrong\n"
    "FROM (SELECT id, amount FROM events LIMIT 10) AS ten",
    "one id": "SELECT id, event_day, amount FROM events WHERE id = {id}",
}
NUMBERS = range(1, len(_TEMPLATES) + 1)


def write(catalog: Catalog, setup: Setup) -> None:
    table = catalog.create_table((setup.namespace, "events"), _rows(0).schema)
    table.update_spec().add_identity("event_day").add_identity("shard").commit()
    for day in range(_days(setup)):
        table.append(_rows(day))


def queries(numbers: Sequence[int], setup: Setup) -> dict[str, list[Query]]:
    days = [_days(setup) * fifth // 5 for fifth in range(1, 5)]
    sets = [{"day": _FIRST_DAY + timedelta(day), "id": day * _ROWS_IN_A_DAY + 1234} for day in days]
    return {
        f"{number} {name}": [Query(number, template.format(**values)) for values in sets]
        for number, (name, template) in enumerate(_TEMPLATES.items(), 1)
        if number in numbers
    }


def _days(setup: Setup) -> int:
    return ceil(_DAYS * setup.scale)


def _rows(day: int) -> pa.Table:
    ids = range(day * _ROWS_IN_A_DAY, (day + 1) * _ROWS_IN_A_DAY)
    return pa.table(
        {
            "id": list(ids),
            "event_day": [_FIRST_DAY + timedelta(day)] * len(ids),
            "shard": [id_ // _ROWS_IN_A_FILE % _SHARDS for id_ in ids],
            "amount": [id_ % 997 for id_ in ids],
        }
    )

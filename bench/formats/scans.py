"""Queries on `lineitem` whose time is that of reading it. Their filter keeps nearly every row."""

from collections.abc import Sequence

from bench.query import Query

_FILTER = "FROM lineitem WHERE l_shipdate <= DATE '{day}'"
_DAYS = ("1998-09-02", "1998-08-15", "1998-08-28", "1998-08-08")


def scans(columns: Sequence[str]) -> dict[str, list[Query]]:
    """Each with a first variant and three warm ones."""
    templates = {
        "2 columns": f"SELECT count(*) AS lines, sum(l_quantity) AS quantity {_FILTER}",
        "grouped": f"SELECT l_returnflag, l_shipmode, sum(l_extendedprice) AS price, max(l_tax) AS tax {_FILTER}\n"
        "GROUP BY l_returnflag, l_shipmode\nORDER BY l_returnflag, l_shipmode",
        "all": f"SELECT {', '.join(f'max({column}) AS max_{column}' for column in columns)} {_FILTER}",
    }
    return {
        name: [Query(number, template.format(day=day)) for day in _DAYS]
        for number, (name, template) in enumerate(templates.items())
    }

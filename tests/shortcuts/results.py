"""Shortens a result of any size to something that two engines can be compared on."""

from random import Random

from tests.shortcuts.expressions import Column, total_order


def select(random: Random, outputs: list[Column], rest: str) -> str:
    """The first rows in a total order, or a checksum of all of them. `rest` starts at FROM."""
    named = [Column(f"c{number}", output.kind) for number, output in enumerate(outputs)]
    sql = f"SELECT {', '.join(f'{output.sql} AS c{number}' for number, output in enumerate(outputs))}\n{rest}"
    if random.random() < 0.3:
        return f"{sql}\nORDER BY {total_order(random, [column.sql for column in named])} LIMIT 50"
    row = f"md5(concat_ws('|', {', '.join(map(_text, named))}))"
    checksum = "sum(ascii(h) * ascii(substr(h, 2)) * ascii(substr(h, 3)))"
    return f"SELECT count(*) AS n, {checksum} AS checksum FROM (SELECT {row} AS h FROM (\n{sql}\n))"


def _text(column: Column) -> str:
    """Either zero may stand for a group of floats, and the engines spell NaN differently."""
    name = column.sql
    text = f"CASE WHEN {name} = 0 THEN '0' ELSE lower({name}::VARCHAR) END" if column.kind == "float" else name
    return f"coalesce({text}::VARCHAR, 'null')"

"""Random ranks and running aggregates. Where ties would leave the answer open, `id` breaks them."""

from random import Random

from tests.shortcuts.expressions import Column, condition, measure, total_order
from tests.shortcuts.inputs import COLUMNS, any_rows
from tests.shortcuts.results import select

_RUNNING = "BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_PEER_FRAMES = ["", "", f" RANGE {_RUNNING}", " RANGE UNBOUNDED PRECEDING"]
# The last two only look like running frames.
_ROW_FRAMES = [f" ROWS {_RUNNING}"] * 4 + [" ROWS UNBOUNDED PRECEDING"] * 2
_ROW_FRAMES += [" ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING", " ROWS 2 PRECEDING"]


def query(random: Random) -> str:
    rows, columns = any_rows(random), COLUMNS
    if random.random() < 0.2:
        keys = random.sample(COLUMNS[1:], 3)
        names = ", ".join(column.sql for column in keys)
        rows = f"(SELECT min(id) AS id, count(*) AS n, {names} FROM {rows} GROUP BY {names})"
        columns = [COLUMNS[0], Column("n", "int"), *keys]
    outputs = [COLUMNS[0]]
    for _ in range(random.choice([1, 1, 2])):
        outputs += _over_one_window(random, columns)
    if random.random() < 0.2:
        rows += f"\nQUALIFY {random.choice(['rank()', 'dense_rank()'])} OVER ({_window(random, columns, False)}) <= 3"
    return select(random, outputs, f"FROM {rows}")


def _window(random: Random, columns: list[Column], unique: bool) -> str:
    names = [column.sql for column in random.sample(columns[1:], 4)]
    partition, order = names[: random.choice([0, 0, 1, 1, 1, 2])], names[2 : random.choice([3, 3, 4])]
    ordering = total_order(random, order) + (", " + total_order(random, ["id"]) if unique else "")
    return (f"PARTITION BY {', '.join(partition)} " if partition else "") + f"ORDER BY {ordering}"


def _over_one_window(random: Random, columns: list[Column]) -> list[Column]:
    unique = random.random() < 0.5
    window, outputs = _window(random, columns, unique), []
    for _ in range(random.randint(1, 3)):
        if random.random() < 0.4:
            function = random.choice(["rank", "dense_rank"] + ["row_number"] * 2 * unique)
            outputs.append(Column(f"{function}() OVER ({window})", "int"))
        else:
            only = f" FILTER (WHERE {condition(random, columns)})" if random.random() < 0.1 else ""
            frame = random.choice(_PEER_FRAMES + _ROW_FRAMES * unique)
            outputs.append(measure(random, random.choice(columns), f"{only} OVER ({window}{frame})"))
    return outputs

"""Fills the query templates in with their parameters."""

import tomllib
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from bench.query import Query

FOLDER = Path(__file__).parent
NUMBERS = range(1, 23)


def variants(number: int, scale: float) -> list[Query]:
    """Query `number` with each of its parameter sets, the validation set first."""
    name = f"q{number:02}"
    template = (FOLDER / f"{name}.sql").read_text().rstrip().removesuffix(";")
    sets = tomllib.loads((FOLDER / "parameters.toml").read_text(), parse_float=Decimal)[name]
    fraction = f"{0.0001 / scale:.10f}".rstrip("0")
    return [Query(number, template.format(fraction=fraction, **values)) for values in sets]


def labelled(numbers: Iterable[int], scale: float) -> dict[str, list[Query]]:
    return {f"Q{number}": variants(number, scale) for number in numbers}

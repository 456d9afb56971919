"""Fills the query templates in with their parameters."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

FOLDER = Path(__file__).parent
NUMBERS = range(1, 23)

_ORDER_BY = re.compile(r"^ORDER BY (.+)$", re.MULTILINE)
_LIMIT = re.compile(r"\nLIMIT (\d+)$")


@dataclass(frozen=True)
class Query:
    """One template with one set of parameters."""

    number: int
    sql: str
    """The statement, without a closing semicolon."""

    @property
    def order_by(self) -> list[str]:
        """The output columns by which the result is sorted."""
        clause = _ORDER_BY.search(self.sql)
        return [term.split()[0] for term in clause[1].split(",")] if clause else []

    @property
    def limit(self) -> int | None:
        clause = _LIMIT.search(self.sql)
        return int(clause[1]) if clause else None

    @property
    def unlimited_sql(self) -> str:
        return _LIMIT.sub("", self.sql)


def variants(number: int, scale: float) -> list[Query]:
    """Query `number` with each of its parameter sets, the validation set first."""
    name = f"q{number:02}"
    template = (FOLDER / f"{name}.sql").read_text().rstrip().removesuffix(";")
    sets = tomllib.loads((FOLDER / "parameters.toml").read_text(), parse_float=Decimal)[name]
    fraction = f"{0.0001 / scale:.10f}".rstrip("0")
    return [Query(number, template.format(fraction=fraction, **values)) for values in sets]


def labelled(numbers: Iterable[int], scale: float) -> dict[str, list[Query]]:
    return {f"Q{number}": variants(number, scale) for number in numbers}

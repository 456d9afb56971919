"""A statement to time, and what its text says about the order of its answer."""

import re
from dataclasses import dataclass

from bench.answer import Answer
from bench.compare import difference

_ORDER_BY = re.compile(r"^ORDER BY (.+)$", re.MULTILINE)
_LIMIT = re.compile(r"\sLIMIT (\d+)$")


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

    def difference(self, actual: Answer, expected: Answer) -> str | None:
        """`expected` is the answer to `unlimited_sql`."""
        return difference(actual, expected, self.order_by, self.limit)

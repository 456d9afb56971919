"""Short statements, each with the answer that the data files give."""

from collections import Counter
from dataclasses import dataclass

import pyarrow.parquet as pq

from bench.answer import Answer, EngineError, Row
from bench.compare import difference
from bench.dataset import NAMESPACE, Dataset
from bench.server.clients import Run

SCHEMA = f"lake.{NAMESPACE}"

_RANGE_ROWS = 100


@dataclass(frozen=True)
class Statement:
    sql: str
    expected: Answer

    def time(self, run: Run) -> float:
        """A wrong answer is an `EngineError`."""
        answer = run(self.sql)
        # Equal answers are the usual case, and this is much quicker than `difference`.
        equal = (answer.columns, answer.rows) == (self.expected.columns, self.expected.rows)
        if not equal and (problem := difference(answer, self.expected)):
            raise EngineError(f"{self.sql}: {problem}")
        return answer.seconds


def points(dataset: Dataset) -> list[Statement]:
    """One for each row of `nation`."""
    columns = ["n_nationkey", "n_name"]
    sql = f"SELECT {', '.join(columns)} FROM {SCHEMA}.nation WHERE n_nationkey = "
    return [Statement(f"{sql}{row[0]}", Answer(columns, [row], 0)) for row in _rows(dataset, "nation", columns)]


def counts(dataset: Dataset) -> list[Statement]:
    """The number of suppliers in each nation."""
    sql = f"SELECT count(*) AS suppliers FROM {SCHEMA}.supplier WHERE s_nationkey = "
    nations = Counter(row[0] for row in _rows(dataset, "supplier", ["s_nationkey"]))
    return [Statement(f"{sql}{key}", Answer(["suppliers"], [(count,)], 0)) for key, count in nations.items()]


def ranges(dataset: Dataset) -> list[Statement]:
    """The sorted suppliers from each key on. They are many, so that memory kept for each distinct statement shows."""
    columns = ["s_suppkey", "s_name", "s_acctbal"]
    sql = f"SELECT {', '.join(columns)} FROM {SCHEMA}.supplier WHERE s_suppkey BETWEEN {{}} AND {{}} ORDER BY s_suppkey"
    rows = _rows(dataset, "supplier", columns)
    slices = (rows[start : start + _RANGE_ROWS] for start in range(len(rows)))
    return [Statement(sql.format(each[0][0], each[-1][0]), Answer(columns, each, 0)) for each in slices]


def _rows(dataset: Dataset, table: str, columns: list[str]) -> list[Row]:
    rows = pq.read_table(dataset.data_files[table], columns=columns).sort_by(columns[0])
    return [tuple(row.values()) for row in rows.to_pylist()]

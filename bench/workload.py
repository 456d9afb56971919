"""Times several queries, and prints their figures."""

from collections.abc import Container, Mapping

from bench.answer import EngineError
from bench.engine import Engine, Setup
from bench.measure import Measurement, measure
from bench.query import Query
from bench.reference import expected_answers
from bench.report import Table


def run_workload(
    setup: Setup,
    engines: Mapping[str, Engine],
    workload: Mapping[str, list[Query]],
    rounds: int,
    table: Table,
    excused: Container[str] = (),
) -> list[str]:
    """`workload` has the variants of each query under its label. Returns the failures.

    An `excused` engine that fails is only left out of that query.
    """
    failures, left_out = [], []
    table.print_header()
    for label, queries in workload.items():
        try:
            expected = expected_answers(setup, queries)
        except EngineError as error:
            raise SystemExit(f"{label}: DuckDB gave no answer to compare with: {error}") from error
        measurements = measure(engines, queries, expected, rounds)
        table.print_query(label, queries[0].number, measurements)
        failures += failures_of(label, {name: m for name, m in measurements.items() if name not in excused})
        left_out += [
            f"{name} left out of {label}: {m.failure}"
            for name, m in measurements.items()
            if m.failure and name in excused
        ]
    table.print_summary()
    print(*left_out, "", sep="\n")
    return failures


def failures_of(label: str, measurements: Mapping[str, Measurement]) -> list[str]:
    return [f"FAILED {label} on {name}: {m.failure}" for name, m in measurements.items() if m.failure]

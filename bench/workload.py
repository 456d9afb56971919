"""Times several queries, and prints their figures."""

from collections.abc import Mapping

from bench.answer import EngineError
from bench.engine import Engine, Setup
from bench.measure import Measurement, measure
from bench.reference import expected_answers
from bench.report import Table
from bench.tpch.queries import Query


def run_workload(
    setup: Setup, engines: Mapping[str, Engine], workload: Mapping[str, list[Query]], rounds: int, table: Table
) -> list[str]:
    """`workload` has the variants of each query under its label. Returns the failures."""
    failures = []
    table.print_header()
    for label, queries in workload.items():
        try:
            expected = expected_answers(setup, queries)
        except EngineError as error:
            raise SystemExit(f"{label}: DuckDB gave no answer to compare with: {error}") from error
        measurements = measure(engines, queries, expected, rounds)
        table.print_query(label, measurements)
        failures += failures_of(label, measurements)
    table.print_summary()
    print()
    return failures


def failures_of(label: str, measurements: Mapping[str, Measurement]) -> list[str]:
    return [f"FAILED {label} on {name}: {m.failure}" for name, m in measurements.items() if m.failure]

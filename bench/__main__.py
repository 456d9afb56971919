"""Runs the benchmark. `bench/run` sets up the environment that this needs."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from bench import lakemoor, report
from bench.answer import EngineError
from bench.engine import Engine, Setup
from bench.listing import measure_listing
from bench.measure import Measurement, measure
from bench.options import LISTING, STARTUP, Options, parse
from bench.peer import Peer
from bench.reference import expected_answers
from bench.startup import measure_startup
from bench.tpch.queries import variants


def main() -> int:
    options = parse()
    home = Path(os.environ["LAKEMOOR_BENCH_HOME"])
    setup = Setup(home, options.scale, options.threads, options.timeout)
    engines: dict[str, Engine] = {
        name: lakemoor.Lakemoor(options.binary or lakemoor.build(), setup)
        if name == lakemoor.NAME
        else Peer(name, setup)
        for name in options.engines
    }
    title = "Listing"
    if options.queries != [LISTING]:
        setup.dataset.fill_os_cache()
        title = f"TPC-H scale {options.scale:g}"

    print(f"{title}, threads {options.threads}, load average {os.getloadavg()[0]:.1f}\n")
    failures = _run_queries(setup, engines, options)
    if STARTUP in options.queries and (measurements := measure_startup(setup, engines)):
        report.print_startup(measurements)
        failures += _failures(STARTUP, measurements)
    if LISTING in options.queries:
        cases = measure_listing(setup, engines, options.tables, options.latency / 1000, options.rounds)
        for case, listings in cases.items():
            report.print_listing(f"{case} at {options.latency:g} ms a request", listings)
            failures += _failures(case, listings)
    sys.stdout.flush()
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _run_queries(setup: Setup, engines: Mapping[str, Engine], options: Options) -> list[str]:
    numbers = [int(name) for name in options.queries if name.isdigit()]
    if not numbers:
        return []
    failures = []
    table = report.Table(list(engines))
    table.print_header()
    for number in numbers:
        queries = variants(number, options.scale)
        try:
            expected = expected_answers(setup, queries)
        except EngineError as error:
            raise SystemExit(f"Q{number}: DuckDB gave no answer to compare with: {error}") from error
        measurements = measure(engines, queries, expected, options.rounds)
        table.print_query(number, measurements)
        failures += _failures(f"Q{number}", measurements)
    table.print_summary()
    print()
    return failures


def _failures(label: str, measurements: Mapping[str, Measurement]) -> list[str]:
    return [f"FAILED {label} on {name}: {m.failure}" for name, m in measurements.items() if m.failure]


if __name__ == "__main__":
    sys.exit(main())

"""Runs the benchmark. `bench/run` sets up the environment that this needs."""

import os
import sys
from pathlib import Path

from bench import lakemoor, report
from bench.dataset import fill_os_cache
from bench.engine import Engine, Setup
from bench.formats.suite import run_formats
from bench.listing import measure_listing
from bench.options import LISTING, STARTUP, Options, parse
from bench.peer import Peer
from bench.server.suite import run_server
from bench.snapshots.suite import run_snapshots
from bench.startup import measure_startup
from bench.tpch.queries import labelled
from bench.workload import failures_of, run_workload


def main() -> int:
    options = parse()
    home = Path(os.environ["LAKEMOOR_BENCH_HOME"])
    setup = Setup(home, options.scale, options.threads, options.timeout)
    binary = (options.binary or lakemoor.build()) if lakemoor.NAME in options.engines else None
    ours = lakemoor.Lakemoor(binary, setup) if binary else None
    title = "Snapshots" if options.snapshots else "Listing"
    if not options.snapshots and options.queries != [LISTING]:
        fill_os_cache(setup.dataset.folder / "warehouse")
        title = f"TPC-H scale {options.scale:g}"

    print(f"{title}, threads {options.threads}, load average {os.getloadavg()[0]:.1f}\n")
    if ours and options.server:
        failures = run_server(ours, options.server, options.load_seconds)
    elif ours and options.snapshots:
        failures = run_snapshots(ours, options)
    elif ours and options.formats:
        failures = run_formats(ours, options.metastore, options.formats, options.numbers, options.rounds)
    else:
        failures = _run_iceberg(setup, ours, options)
    sys.stdout.flush()
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _run_iceberg(setup: Setup, ours: lakemoor.Lakemoor | None, options: Options) -> list[str]:
    engines: dict[str, Engine] = {
        name: ours if ours and name == lakemoor.NAME else Peer(name, setup) for name in options.engines
    }
    failures = []
    if workload := labelled(options.numbers, options.scale):
        failures += run_workload(setup, engines, workload, options.rounds, report.Table(list(engines)))
    if STARTUP in options.queries and (measurements := measure_startup(setup, engines)):
        report.print_startup(measurements)
        failures += failures_of(STARTUP, measurements)
    if LISTING in options.queries:
        cases = measure_listing(setup, engines, options.tables, options.latency / 1000, options.rounds)
        for case, listings in cases.items():
            report.print_listing(f"{case} at {options.latency:g} ms a request", listings)
            failures += failures_of(case, listings)
    return failures


if __name__ == "__main__":
    sys.exit(main())

"""Runs the benchmark. `bench/run` sets up the environment that this needs."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

from bench import lakemoor, report
from bench.dataset import fill_os_cache
from bench.engine import Engine, Setup
from bench.formats.suite import run_formats
from bench.listing import measure_listing
from bench.options import LISTING, STARTUP, Options, parse
from bench.peer import Peer
from bench.remote import through_rest
from bench.server.suite import run_server
from bench.snapshots.suite import run_snapshots
from bench.startup import measure_startup
from bench.workload import failures_of, run_workload
from bench.workloads.catalog import WORKLOADS


def main() -> int:
    options = parse()
    home = Path(os.environ["LAKEMOOR_BENCH_HOME"])
    workload = WORKLOADS[options.workload]
    local = Setup(home, options.scale, options.threads, options.timeout, workload.namespace, workload.write)
    with through_rest(local, options.latency / 1000) if workload.remote else nullcontext(local) as setup:
        failures = _run(setup, options)
    sys.stdout.flush()
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _run(setup: Setup, options: Options) -> list[str]:
    binary = (options.binary or lakemoor.build()) if lakemoor.NAME in options.engines else None
    ours = lakemoor.Lakemoor(binary, setup) if binary else None
    title = "Snapshots" if options.snapshots else "Listing"
    if not options.snapshots and options.queries != [LISTING]:
        fill_os_cache(setup.dataset.folder / "warehouse")
        title = f"{WORKLOADS[options.workload].title} scale {options.scale:g}"
        if setup.url:
            title += f", {options.latency:g} ms a request"

    print(f"{title}, threads {options.threads}, load average {os.getloadavg()[0]:.1f}\n")
    if ours and options.server:
        return run_server(ours, options.server, options.load_seconds)
    if ours and options.snapshots:
        return run_snapshots(ours, options)
    if ours and options.formats:
        return run_formats(ours, options.metastore, options.formats, options.numbers, options.rounds)
    return _run_iceberg(setup, ours, options)


def _run_iceberg(setup: Setup, ours: lakemoor.Lakemoor | None, options: Options) -> list[str]:
    engines: dict[str, Engine] = {
        name: ours if ours and name == lakemoor.NAME else Peer(name, setup) for name in options.engines
    }
    failures = []
    if options.numbers:
        workload = WORKLOADS[options.workload]
        table = report.Table(list(engines), halves=workload.halves, disk=workload.remote)
        queries = workload.queries(options.numbers, setup)
        failures += run_workload(setup, engines, queries, options.rounds, table, workload.excused)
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

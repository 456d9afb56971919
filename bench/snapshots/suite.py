"""Runs the chosen parts, and prints their figures."""

from bench.answer import EngineError
from bench.lakemoor import Lakemoor
from bench.options import Options
from bench.report import MIB, print_latencies, print_listing
from bench.rest_catalog import TABLES_IN_A_SCHEMA, make_tables
from bench.snapshots.columns import measure_columns
from bench.snapshots.tree import Tree, measure_tree
from bench.workload import failures_of


def run_snapshots(ours: Lakemoor, options: Options) -> list[str]:
    """Returns the failures."""
    failures = []
    for part in options.snapshots:
        try:
            failures += {"columns": _run_columns, "tree": _run_tree}[part](ours, options)
        except EngineError as error:
            failures.append(f"FAILED {part}: {error}")
    return failures


def _run_columns(ours: Lakemoor, options: Options) -> list[str]:
    listings = measure_columns(ours, options.tables, options.latency / 1000, options.rounds)
    print_listing(f"columns of {options.tables} tables at {options.latency:g} ms a request", listings)
    print(flush=True)
    return failures_of("columns", listings)


def _run_tree(ours: Lakemoor, options: Options) -> list[str]:
    count = options.tree_tables
    for layout, size in {"in one schema": count, f"{TABLES_IN_A_SCHEMA} to a schema": TABLES_IN_A_SCHEMA}.items():
        print(f"{count} tables, {layout}, at {options.latency:g} ms a request", flush=True)
        for _ in range(options.rounds):
            _print_tree(measure_tree(ours, make_tables(count, size), options.latency / 1000))
    return []


def _print_tree(tree: Tree) -> None:
    print(f"refresh {tree.first_refresh:.2f} s and {tree.requests} requests; again {tree.second_refresh:.2f} s")
    print_latencies("call", tree.calls)
    print(
        f"state {tree.state_bytes / MIB:.1f} MiB; resident memory {tree.empty_bytes / MIB:.0f} MiB at the start, "
        f"{tree.resident_bytes / MIB:.0f} MiB at the end, {tree.peak_bytes / MIB:.0f} MiB at its peak"
    )
    print(f"restart to the first tables {tree.restart * 1000:.0f} ms, in {tree.restarted_bytes / MIB:.0f} MiB\n")

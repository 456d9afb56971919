"""The command line of `bench/run`."""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from bench import lakemoor, peer
from bench.workloads.catalog import TPCH, WORKLOADS

STARTUP = "startup"
LISTING = "listing"

_ENGINES = (lakemoor.NAME, *peer.NAMES, peer.DUCKDB_MEMORY)
_HALVES = {"odd": 1, "even": 0}
_FORMATS = ("delta", "hive", "orc", "avro", "text", "paimon", "hudi")
_SERVER_PARTS = ("point", "stream", "load", "q9")
_SNAPSHOT_PARTS = ("columns", "tree")
_LOAD_SECONDS = 120.0
_TREE_TABLES = 20_000
_Number = TypeVar("_Number", int, float)


class Options(argparse.Namespace):
    binary: Path | None
    workload: str
    engines: list[str]
    queries: list[str]
    formats: list[str]
    metastore: str
    server: list[str]
    snapshots: list[str]
    load_seconds: float
    scale: float
    tables: int
    tree_tables: int
    latency: float
    threads: int
    rounds: int
    timeout: float

    @property
    def numbers(self) -> list[int]:
        return [int(name) for name in self.queries if name.isdigit()]


def parse() -> Options:
    parser = argparse.ArgumentParser(prog="bench/run", description="Time Lakemoor beside other engines.")
    add = parser.add_argument
    add("--binary", type=Path, metavar="PATH", help="use this lakemoor instead of building one")
    add("--workload", choices=WORKLOADS, default=TPCH, help=f"default: {TPCH}")
    add("--engines", type=_some_of(_ENGINES), default=[], help=f"some of {','.join(_ENGINES)}")
    add(
        "--queries",
        type=lambda text: text.split(","),
        default=[],
        help=f"some of the workload's numbers, such as 1,6; or {', '.join(_HALVES)}, {STARTUP}, {LISTING}",
    )
    add("--formats", type=_some_of(_FORMATS), default=[], help=f"time these instead: some of {','.join(_FORMATS)}")
    add("--metastore", default=os.environ.get("TESTBED_HMS", ""), metavar="HOST:PORT", help="default: the testbed's")
    add(
        "--server",
        type=_some_of(_SERVER_PARTS),
        nargs="?",
        const=list(_SERVER_PARTS),
        default=[],
        metavar="PARTS",
        help=f"measure the server instead: every part, or some of {','.join(_SERVER_PARTS)}",
    )
    add(
        "--snapshots",
        type=_some_of(_SNAPSHOT_PARTS),
        nargs="?",
        const=list(_SNAPSHOT_PARTS),
        default=[],
        metavar="PARTS",
        help=f"measure a catalog's snapshot instead: every part, or some of {','.join(_SNAPSHOT_PARTS)}",
    )
    add("--load-seconds", type=_positive(float), default=_LOAD_SECONDS, help="length of the part load (default: 120)")
    add("--scale", type=_positive(float), default=1.0, help="scale factor (default: 1)")
    add("--tables", type=_positive(int), default=2000, help=f"tables of {LISTING} and columns (default: 2000)")
    add("--tree-tables", type=_positive(int), default=_TREE_TABLES, help="tables of the part tree (default: 20000)")
    add("--latency", type=_positive(float), default=20.0, help="ms added to each remote request (default: 20)")
    add("--threads", type=_positive(int), default=len(os.sched_getaffinity(0)), help="default: one for each core")
    add("--rounds", type=_positive(int), default=1, help="fresh processes for each query and engine (default: 1)")
    add("--timeout", type=_positive(float), default=300.0, help="seconds a statement may take (default: 300)")
    options = parser.parse_args(namespace=Options())
    has_engines, has_queries = bool(options.engines), bool(options.queries)
    _fit_to_workload(parser, options)
    if options.binary:
        if lakemoor.NAME not in options.engines:
            parser.error(f"--binary needs {lakemoor.NAME} among the --engines")
        if not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
            parser.error(f"--binary: {options.binary} is not a program")
        options.binary = options.binary.resolve()
    if options.server and (options.formats or has_engines or has_queries or options.rounds != 1):
        parser.error("--server takes no --formats, --engines, --queries or --rounds")
    if options.snapshots and (options.server or options.formats or has_engines or has_queries):
        parser.error("--snapshots takes no --server, --formats, --engines or --queries")
    if options.tree_tables != _TREE_TABLES and "tree" not in options.snapshots:
        parser.error("--tree-tables needs --snapshots with the part tree")
    if options.load_seconds != _LOAD_SECONDS and "load" not in options.server:
        parser.error("--load-seconds needs --server with the part load")
    if options.formats:
        if not options.metastore:
            parser.error("--formats needs --metastore, or the environment of a testbed that runs hms")
        if has_engines:
            parser.error("--formats chooses its own engines")
        if has_queries and {STARTUP, LISTING} & set(options.queries):
            parser.error(f"--formats has no {STARTUP} or {LISTING}")
    if options.queries == [STARTUP] and options.rounds != 1:
        parser.error(f"--rounds does not apply to {STARTUP}")
    if set(options.queries) <= {STARTUP, LISTING} and not {lakemoor.NAME, peer.DUCKDB_1} & set(options.engines):
        parser.error(f"{STARTUP} and {LISTING} are measured only for {lakemoor.NAME} and {peer.DUCKDB_1}")
    return options


def _fit_to_workload(parser: argparse.ArgumentParser, options: Options) -> None:
    """Checks the engines and the queries, and fills in their defaults."""
    workload = WORKLOADS[options.workload]
    if options.workload != TPCH and (options.formats or options.server or options.snapshots):
        parser.error("--workload takes no --formats, --server or --snapshots")
    if unable := sorted(set(options.engines) - {lakemoor.NAME, *workload.engines}):
        parser.error(f"{options.workload} cannot run on {', '.join(unable)}")
    options.engines = options.engines or [lakemoor.NAME, *(name for name in peer.NAMES if name in workload.engines)]

    queries = [*map(str, workload.numbers), *([STARTUP, LISTING] if options.workload == TPCH else [])]
    chosen = set(options.queries or queries)
    if unknown := sorted(chosen - {*queries, *_HALVES}):
        parser.error(f"--queries: {options.workload} has no {', '.join(unknown)}")
    for half in chosen & set(_HALVES):
        chosen |= {str(number) for number in workload.numbers if number % 2 == _HALVES[half]}
    options.queries = [name for name in queries if name in chosen]


def _some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def convert(text: str) -> list[str]:
        chosen = text.split(",")
        for name in chosen:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return [name for name in choices if name in chosen]

    return convert


def _positive(kind: Callable[[str], _Number]) -> Callable[[str], _Number]:
    def number(text: str) -> _Number:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a positive number")
        return value

    return number

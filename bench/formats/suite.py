"""Times Lakemoor on each format, beside its own time on Iceberg or beside other readers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from bench import report
from bench.dataset import fill_os_cache
from bench.engine import Engine, Setup
from bench.formats.copies import LINEITEM, prepare, schema_of
from bench.formats.metastore import ICEBERG, registered, sql_types
from bench.formats.scans import scans
from bench.lakemoor import NAME, Lakemoor, LakemoorSession
from bench.peer import DUCKDB_1, POLARS, Program
from bench.tpch.queries import labelled
from bench.workload import run_workload

_DUCKDB_DELTA = f"{DUCKDB_1} delta"
_SCAN_PEERS = {
    "orc": ["pyarrow"],
    "avro": [POLARS],
    "text": [POLARS, DUCKDB_1],
    "paimon": ["pypaimon"],
    "hudi": ["hudi-rs"],
}


@dataclass(frozen=True)
class _InMetastore:
    lakemoor: Lakemoor
    address: str
    database: str

    @contextmanager
    def start(self) -> Iterator[LakemoorSession]:
        with self.lakemoor.start_bare() as session:
            session.run(f"ATTACH '{self.address}' AS lake (TYPE hms)")
            session.run(f"USE lake.{self.database}")
            yield session


def run_formats(ours: Lakemoor, address: str, forms: Sequence[str], numbers: Sequence[int], rounds: int) -> list[str]:
    """Prints the figures, and returns the failures. `address` is the metastore's."""
    setup = ours.setup
    failures = []
    if whole := [form for form in forms if form not in _SCAN_PEERS]:
        with _entered(ours, address, [ICEBERG, *whole]) as engines:
            failures += _run_tpch(setup, engines, numbers, rounds)
    workload = scans(schema_of(setup, LINEITEM).names)
    for form in [form for form in forms if form in _SCAN_PEERS]:
        with _entered(ours, address, [form]) as engines:
            print(f"{LINEITEM} as {form}")
            readers = {NAME: engines[form]} | {name: _scan_peer(setup, name, form) for name in _SCAN_PEERS[form]}
            problems = run_workload(setup, readers, workload, rounds, report.Table(list(readers)))
            failures += [f"{problem} ({form})" for problem in problems]
    return failures


@contextmanager
def _entered(ours: Lakemoor, address: str, forms: Sequence[str]) -> Iterator[dict[str, Engine]]:
    with ExitStack() as stack:
        databases = {form: stack.enter_context(registered(ours.setup, address, form)) for form in forms}
        for form in forms:
            fill_os_cache(ours.setup.dataset.folder / ("warehouse" if form == ICEBERG else form))
        yield {form: _InMetastore(ours, address, database) for form, database in databases.items()}


def _run_tpch(setup: Setup, ours: Mapping[str, Engine], numbers: Sequence[int], rounds: int) -> list[str]:
    engines = dict(ours)
    quotients = [(form, ICEBERG) for form in ours if form != ICEBERG]
    if "delta" in ours:
        folders = json.dumps(prepare(setup, "delta"), default=str)
        engines[_DUCKDB_DELTA] = Program(setup, DUCKDB_1, ["duckdb_queries", str(setup.threads), "delta", folders])
        quotients.append((_DUCKDB_DELTA, "delta"))
    return run_workload(setup, engines, labelled(numbers, setup.scale), rounds, report.Table(list(engines), quotients))


def _scan_peer(setup: Setup, name: str, form: str) -> Engine:
    folder = str(prepare(setup, form)[LINEITEM])
    columns = sql_types(schema_of(setup, LINEITEM))
    if name == DUCKDB_1:
        tables = {LINEITEM: {"folder": folder, "columns": columns}}
        return Program(setup, name, ["duckdb_queries", str(setup.threads), form, json.dumps(tables)])
    return Program(setup, name, ["polars_scans", str(setup.threads), form, folder, json.dumps(columns)])

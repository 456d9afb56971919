"""Starts the other engines, each through its program in `peers/`."""

import json
import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from bench.answer import Answer, EngineError
from bench.child import Child, spawn
from bench.dataset import one_row_table
from bench.engine import Setup

POLARS = "polars"
DUCKDB_2 = "duckdb-2.0"
DUCKDB_1 = "duckdb-1.5"
CHDB = "chdb"
NAMES = (POLARS, DUCKDB_2, DUCKDB_1, CHDB)
DUCKDB_MEMORY = "duckdb-memory"
"""DuckDB 2.0 on tables of its own. It reads no lakehouse, so it is not a peer."""

_ENVIRONMENTS = {DUCKDB_1: "venv-duckdb-1.5", CHDB: "venv-chdb", "pypaimon": "venv-paimon"}


@dataclass(frozen=True)
class PeerSession:
    child: Child

    def run(self, sql: str) -> Answer:
        with self.child.exchange():
            self.child.send(json.dumps(sql))
            return _receive(self.child)

    def peak_bytes(self) -> int:
        return self.child.peak_bytes()


@dataclass(frozen=True)
class Program:
    setup: Setup
    peer: str
    command: Sequence[str]
    """A module in `peers/`, and its arguments."""

    @contextmanager
    def start(self) -> Iterator[PeerSession]:
        with _spawn(self.setup, self.peer, *self.command) as child:
            yield PeerSession(child)


@dataclass(frozen=True)
class Peer:
    """On the Iceberg tables."""

    name: str
    setup: Setup

    def start(self) -> AbstractContextManager[PeerSession]:
        return Program(self.setup, self.name, self._command()).start()

    def _command(self) -> list[str]:
        setup = self.setup
        if self.name in (DUCKDB_2, DUCKDB_MEMORY):
            source = "parquet" if self.name == DUCKDB_2 else "memory"
            # In a file, since 10,000 paths are too long for an argument.
            listing = setup.dataset.folder / "files.json"
            listing.write_text(json.dumps(setup.dataset.data_files))
            return ["duckdb_queries", str(setup.threads), source, f"@{listing}"]
        catalog = {"url": setup.url, "namespace": setup.namespace, "tables": list(setup.dataset.tables)}
        source, tables = ("rest", catalog) if setup.url else ("iceberg", setup.dataset.metadata_files)
        if self.name == POLARS:
            return ["polars_queries", one_row_table(setup.home), source, json.dumps(tables)]
        module = "chdb_queries" if self.name == CHDB else "duckdb_queries"
        return [module, str(setup.threads), source, json.dumps(tables)]


def start_and_run_duckdb(setup: Setup, table: str, sql: str) -> Answer:
    """Times DuckDB 1.5 from its import up to its answer. `sql` names its table as `{table}`."""
    arguments = (str(setup.threads), setup.dataset.metadata_files[table], sql)
    with _spawn(setup, DUCKDB_1, "duckdb_startup", *arguments) as child, child.exchange():
        return _receive(child)


def list_with_duckdb(setup: Setup, url: str, only: tuple[str, str] | None) -> Answer:
    """Times DuckDB 1.5 from attaching a REST catalog up to the columns of all its tables, or of `only` one."""
    with _spawn(setup, DUCKDB_1, "duckdb_listing", str(setup.threads), url, *only or ()) as child, child.exchange():
        return _receive(child)


@contextmanager
def _spawn(setup: Setup, peer: str, module: str, *arguments: str) -> Iterator[Child]:
    python = setup.python(_ENVIRONMENTS.get(peer, "venv"))
    environment = os.environ | {"POLARS_MAX_THREADS": str(setup.threads)}
    if setup.url:
        environment["AWS_ENDPOINT_URL"] = setup.url
    command = [str(python), "-P", "-m", f"bench.peers.{module}", *arguments]
    # A peer is killed at the end, so it cannot remove its own temporary files.
    with (
        tempfile.TemporaryDirectory(prefix="peer-", dir=setup.home) as scratch,
        spawn(command, environment | {"TMPDIR": scratch}, setup.timeout) as child,
    ):
        yield child


def _receive(child: Child) -> Answer:
    try:
        answer: Answer | EngineError = pickle.load(child.output)
    except pickle.UnpicklingError as error:
        raise EngineError(f"printed something that is not an answer: {error}") from error
    if isinstance(answer, EngineError):
        raise answer
    return answer

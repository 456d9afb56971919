"""Builds Lakemoor, and drives it through its command line as a user would."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from bench.answer import Answer, EngineError
from bench.child import Child, spawn
from bench.engine import Setup
from bench.peers.store import KEY, REGION

NAME = "lakemoor"


def build() -> Path:
    """Makes a release build, and returns the path at which Cargo put it."""
    cargo = subprocess.run(
        ["cargo", "build", "--release", "--message-format=json-render-diagnostics"],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        check=False,
    )
    if cargo.returncode == 0:
        for message in map(json.loads, cargo.stdout.splitlines()):
            if message.get("executable") and message["target"]["name"] == NAME:
                return Path(message["executable"])
    raise SystemExit(f"cargo did not build {NAME}")


@dataclass(frozen=True)
class LakemoorSession:
    child: Child
    home: str

    def run(self, sql: str) -> Answer:
        with self.child.exchange():
            start = time.perf_counter()
            self.child.send(f"{sql};")
            line = read_line(self.child)
            seconds = time.perf_counter() - start
        return _parse(line, seconds)

    def peak_bytes(self) -> int:
        return self.child.peak_bytes()

    def cache_bytes(self) -> int:
        """What its caches hold in memory."""
        return int(str(self.run("SELECT sum(bytes) FROM system.caches WHERE name <> 'disk'").rows[0][0]))


@dataclass(frozen=True)
class Lakemoor:
    binary: Path
    setup: Setup

    @contextmanager
    def start(self) -> Iterator[LakemoorSession]:
        with self.start_bare() as session:
            yield self._enter(session)

    @contextmanager
    def restart(self, previous: LakemoorSession) -> Iterator[LakemoorSession]:
        """A fresh process in the home of `previous`, which exits normally so that it can finish writing there."""
        previous.child.finish()
        with self._spawn(previous.home) as child:
            yield self._enter(LakemoorSession(child, previous.home))

    @contextmanager
    def start_bare(self) -> Iterator[LakemoorSession]:
        """A fresh process with nothing attached."""
        # A new home each time, so that no cache on disk helps a first run.
        with self.scratch_home() as home, self._spawn(home) as child:
            yield LakemoorSession(child, home)

    @contextmanager
    def start_arrow(self) -> Iterator[Child]:
        """A fresh process with `lake` attached, which writes its last result as Arrow when its input ends."""
        with self.scratch_home() as home, self._spawn(home, form="arrow") as child:
            child.send(f"{self._attach()};")
            yield child

    def start_and_run(self, home: str, sql: str) -> Answer:
        """Times a whole process up to its answer. `sql` names its table as `lake.NAMESPACE.TABLE`."""
        start = time.perf_counter()
        with self._spawn(home, "-c", f"{self._attach()}; {sql}") as child, child.exchange():
            read_line(child)
            line = read_line(child)
            seconds = time.perf_counter() - start
        return _parse(line, seconds)

    def scratch_home(self) -> AbstractContextManager[str]:
        return tempfile.TemporaryDirectory(prefix="home-", dir=self.setup.home)

    def _enter(self, session: LakemoorSession) -> LakemoorSession:
        session.run(self._attach())
        session.run(f"USE lake.{self.setup.namespace}")
        return session

    def _attach(self) -> str:
        if url := self.setup.url:
            store = f"S3_ENDPOINT '{url}', S3_REGION '{REGION}', S3_ACCESS_KEY '{KEY}', S3_SECRET_KEY '{KEY}'"
            return f"ATTACH '{url}' AS lake (TYPE iceberg_rest, {store})"
        folder = str(self.setup.dataset.folder).replace("'", "''")
        return f"ATTACH '{folder}' AS lake (TYPE sqlite)"

    def _spawn(self, home: str, *options: str, form: str = "json") -> AbstractContextManager[Child]:
        command = [str(self.binary), "--format", form, "--threads", str(self.setup.threads), *options]
        return spawn(command, environment(home), self.setup.timeout)


def environment(home: str) -> dict[str, str]:
    # The figures are for default settings, whatever configuration the user has.
    return {name: value for name, value in os.environ.items() if name != "LAKEMOOR_CONFIG"} | {"LAKEMOOR_HOME": home}


def read_line(child: Child) -> bytes:
    line = child.output.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return line


def _parse(line: bytes, seconds: float) -> Answer:
    try:
        # Pairs and not dicts, because column names may repeat.
        objects = json.loads(line, parse_float=Decimal, object_pairs_hook=list)
        columns = [name for name, _ in objects[0]] if objects else []
        return Answer(columns, [tuple(value for _, value in pairs) for pairs in objects], seconds)
    except (TypeError, ValueError) as error:
        raise EngineError(f"printed {line[:200]!r}, which is not an array of rows") from error

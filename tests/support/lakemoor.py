"""Runs the binary in a home of its own."""

import json
import os
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

TIMEOUT = 120

Rows = list[dict[str, Any]]


def parse(line: str | bytes) -> Rows:
    return json.loads(line, parse_float=Decimal)


@dataclass(frozen=True)
class Outcome:
    status: int
    output: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return self.output.decode()

    @property
    def results(self) -> list[Rows]:
        """The rows of each statement, from `--format json`."""
        return [parse(line) for line in self.output.splitlines()]

    def succeeded(self) -> "Outcome":
        assert self.status == 0, self.stderr
        return self

    def failed(self, *phrases: str) -> "Outcome":
        assert self.status == 1, f"{self.stdout[-1000:]}\n{self.stderr}"
        assert "panicked" not in self.stderr
        for phrase in phrases:
            assert phrase in self.stderr, self.stderr
        return self

    def hides(self, *secrets: str) -> "Outcome":
        for secret in secrets:
            assert secret not in self.stdout + self.stderr
        return self


@dataclass(frozen=True)
class Session:
    """One process that is given statements through a pipe."""

    process: subprocess.Popen[bytes]

    def rows(self, sql: str) -> Rows:
        self.write(f"{sql};\n")
        return self.next_result()

    def fails(self, sql: str) -> None:
        """An error ends a piped session. Its text goes to standard error, where `capfd` finds it."""
        self.write(f"{sql};\n")
        self.process.stdin.close()
        assert self.process.wait(TIMEOUT) == 1, self.process.stdout.read()

    def write(self, text: str) -> None:
        self.process.stdin.write(text.encode())

    def next_result(self) -> Rows:
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "no answer"
        line = self.process.stdout.readline()
        assert line, "the process ended; see its standard error"
        return parse(line)


class Lakemoor:
    def __init__(self, folder: Path, dead_url: str) -> None:
        self.binary = str(Path(os.environ["LAKEMOOR_BINARY"]).resolve())
        self.home = folder / "home"
        # Nothing is inherited, so that no test finds the developer's credentials or reaches a cloud.
        self.environment = {
            "HOME": str(folder),
            "LAKEMOOR_HOME": str(self.home),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": dead_url,
            "AZURE_AUTHORITY_HOST": dead_url,
            "IDENTITY_ENDPOINT": dead_url,
            "GCE_METADATA_HOST": dead_url.removeprefix("http://"),
            "GCE_METADATA_IP": dead_url.removeprefix("http://"),
        }

    def configure(self, toml: str) -> Path:
        self.home.mkdir(exist_ok=True)
        file = self.home / "lakemoor.toml"
        file.write_text(toml)
        return file

    def command(self, *arguments: str | Path, stdin: str = "", timeout: float = TIMEOUT) -> Outcome:
        done = subprocess.run(
            [self.binary, *arguments],
            input=stdin.encode(),
            capture_output=True,
            env=self.environment,
            timeout=timeout,
            check=False,
        )
        return Outcome(done.returncode, done.stdout, done.stderr.decode())

    def run(self, *statements: str, timeout: float = TIMEOUT) -> Outcome:
        return self.command("--format", "json", "-c", ";\n".join(statements), timeout=timeout)

    def rows(self, *statements: str) -> Rows:
        """The last statement's result. All must succeed."""
        return self.run(*statements).succeeded().results[-1]

    def column(self, *statements: str) -> list[Any]:
        """The first column of the last statement's result."""
        return first_column(self.rows(*statements))

    def arrow(self, *statements: str) -> pa.Table:
        outcome = self.command("--format", "arrow", "-c", ";\n".join(statements)).succeeded()
        return pa.ipc.open_stream(outcome.output).read_all()

    @contextmanager
    def session(self, *statements: str) -> Iterator[Session]:
        command, pipe = [self.binary, "--format", "json"], subprocess.PIPE
        with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, env=self.environment) as process:
            try:
                session = Session(process)
                for statement in statements:
                    session.rows(statement)
                yield session
            finally:
                process.kill()


def first_column(rows: Rows) -> list[Any]:
    return [next(iter(row.values())) for row in rows]


def cells(rows: Rows) -> set[Any]:
    """Every value, for statements such as SHOW whose column names are not fixed."""
    return {value for row in rows for value in row.values()}

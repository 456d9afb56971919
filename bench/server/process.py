"""Starts a server on free ports, with the TPC-H tables as the shared catalog `lake`."""

import json
import secrets
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.answer import EngineError
from bench.child import Child, spawn
from bench.lakemoor import Lakemoor, environment, read_line

USERS = [f"user{number}" for number in range(8)]
"""None of them is an admin."""

_PROTOCOLS = {"http", "flight", "postgres"}


@dataclass(frozen=True)
class Server:
    child: Child
    urls: Mapping[str, str]
    """By protocol."""
    tokens: Mapping[str, str]
    """By user."""


@contextmanager
def serve(ours: Lakemoor, planned_seconds: float = 0) -> Iterator[Server]:
    """The server is killed if it is still in use a time-out after `planned_seconds`, so that no client hangs."""
    tokens = {user: secrets.token_hex() for user in USERS}
    command = [str(ours.binary), "serve", "--threads", str(ours.setup.threads)]
    command += ["--http-port", "0", "--flight-port", "0", "--pg-port", "0"]
    with ours.scratch_home() as home:
        Path(home, "lakemoor.toml").write_text(_configuration(ours.setup.dataset.folder, tokens))
        variables = environment(home) | {"LAKEMOOR_ADMIN_TOKEN": secrets.token_hex()}
        with (
            _log(Path(home, "log")) as log,
            spawn(command, variables, planned_seconds + ours.setup.timeout, log) as child,
            child.exchange(),
        ):
            try:
                yield Server(child, _read_urls(child), tokens)
            except EngineError as error:
                if child.has_exited():
                    raise EOFError from error
                raise


def _configuration(catalog: Path, tokens: Mapping[str, str]) -> str:
    users = "".join(f'[[auth.users]]\nname = "{name}"\ntoken = "{token}"\n' for name, token in tokens.items())
    return f'[catalogs.lake]\ntype = "sqlite"\npath = {json.dumps(str(catalog), ensure_ascii=False)}\n{users}'


def _read_urls(child: Child) -> dict[str, str]:
    urls: dict[str, str] = {}
    while not urls.keys() >= _PROTOCOLS:
        protocol, _, url = read_line(child).decode().strip().partition(" ")
        urls[protocol] = url
    return urls


@contextmanager
def _log(path: Path) -> Iterator[int]:
    """A file for the log, which has a line for each statement. After a failure, the last other lines are shown."""
    with path.open("wb") as file:
        try:
            yield file.fileno()
        except EngineError:
            with path.open(errors="replace") as lines:
                sys.stderr.writelines(deque((line for line in lines if '"target":"audit"' not in line), 10))
            raise

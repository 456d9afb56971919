"""Starts a server on free ports."""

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
ADMIN = "admin"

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
    """With the TPC-H tables as the shared catalog `lake`."""
    folder = json.dumps(str(ours.setup.dataset.folder), ensure_ascii=False)
    with (
        ours.scratch_home() as home,
        serve_in(ours, home, f'[catalogs.lake]\ntype = "sqlite"\npath = {folder}\n', planned_seconds) as server,
    ):
        yield server


@contextmanager
def serve_in(ours: Lakemoor, home: str, catalogs: str, planned_seconds: float = 0) -> Iterator[Server]:
    """The server is killed if it is still in use a time-out after `planned_seconds`, so that no client hangs."""
    tokens = {user: secrets.token_hex() for user in (*USERS, ADMIN)}
    users = "".join(f'[[auth.users]]\nname = "{name}"\ntoken = "{tokens[name]}"\n' for name in USERS)
    Path(home, "lakemoor.toml").write_text(catalogs + users)
    command = [str(ours.binary), "serve", "--threads", str(ours.setup.threads)]
    command += ["--http-port", "0", "--flight-port", "0", "--pg-port", "0"]
    variables = environment(home) | {"LAKEMOOR_ADMIN_TOKEN": tokens[ADMIN]}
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

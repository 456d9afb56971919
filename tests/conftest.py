"""The fixtures that most tests use."""

import os
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.fake_rest import FakeRest
from tests.support.lake import Lake
from tests.support.lakemoor import Lakemoor

collect_ignore = [] if os.environ.get("LAKEMOOR_CORPUS") else ["test_corpus.py"]


def pytest_configure() -> None:
    if "LAKEMOOR_BINARY" not in os.environ:
        raise pytest.UsageError("LAKEMOOR_BINARY is not set; use tests/run")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if collect_ignore:
        terminalreporter.write_line("LAKEMOOR_CORPUS is not set, so test_corpus.py was left out", yellow=True)


@pytest.fixture(scope="session")
def dead_url() -> Iterator[str]:
    """An address that refuses connections. The port stays bound, so that nothing else can take it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="session", autouse=True)
def _no_cloud(dead_url: str) -> None:
    """Keeps the AWS clients of this process on loopback."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ENDPOINT_URL=dead_url, NO_PROXY="127.0.0.1")


@pytest.fixture
def lakemoor(tmp_path: Path, dead_url: str) -> Lakemoor:
    return Lakemoor(tmp_path, dead_url)


@pytest.fixture
def lake(tmp_path: Path) -> Lake:
    return Lake(tmp_path / "lake")


@pytest.fixture
def fake(tmp_path: Path) -> Iterator[FakeRest]:
    with FakeRest(tmp_path) as server:
        yield server

"""The testbed's Trino, through its HTTP protocol."""

import fcntl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from tests.support.lakemoor import TIMEOUT

_TESTBED = Path(__file__).parents[2] / "testbed" / "testbed"
_KINDS = {"row": "struct", "timestamp with time zone": "timestamp"}


@dataclass(frozen=True)
class Trino:
    url: str

    def rows(self, *statements: str) -> list[list[Any]]:
        """The last statement's result. All must succeed."""
        answer = self.answer(list(statements))
        assert "error" not in answer, answer["error"]
        return answer["rows"]

    def answer(self, statements: list[str]) -> dict[str, Any]:
        """Runs them in one session. Gives the last one's `type` and `rows`, or an `error` and its `statement`."""
        headers = {"X-Trino-User": "tests", "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME"}
        settings = []
        for statement in statements:
            rows, columns = [], []
            reply = requests.post(f"{self.url}/v1/statement", statement.encode(), headers=headers, timeout=TIMEOUT)
            while "nextUri" in (page := reply.json()):
                reply = requests.get(page["nextUri"], headers=headers, timeout=TIMEOUT)
                rows += reply.json().get("data", [])
                columns = reply.json().get("columns", columns)
                for name in ("Catalog", "Schema"):
                    if value := reply.headers.get(f"X-Trino-Set-{name}"):
                        headers[f"X-Trino-{name}"] = value
                if value := reply.headers.get("X-Trino-Set-Session"):
                    settings = [each for each in settings if each.split("=")[0] != value.split("=")[0]] + [value]
                    headers["X-Trino-Session"] = ",".join(settings)
            if "error" in page:
                return {"error": page["error"]["message"], "statement": statement}
        return {"type": ["struct", {each["name"]: _type(each["typeSignature"]) for each in columns}], "rows": rows}


def _type(signature: dict[str, Any]) -> list[Any]:
    """In the form that `answers.py` reads."""
    kind, arguments = signature["rawType"], [argument["value"] for argument in signature["arguments"]]
    if kind == "row":
        names = (field.get("fieldName", {}).get("name", "") for field in arguments)
        arguments = [{name: _type(field["typeSignature"]) for name, field in zip(names, arguments, strict=True)}]
    elif kind in ("array", "map"):
        arguments = map(_type, arguments)
    return [_KINDS.get(kind, kind), *arguments]


@contextmanager
def running_trino() -> Iterator[Trino]:
    """The one that is running, or else one for this block alone. Test processes take turns."""
    with _TESTBED.open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if url := _url():
            yield Trino(url)
            return
        subprocess.run([_TESTBED, "up", "trino"], check=True)
        try:
            yield Trino(_url())
        finally:
            subprocess.run([_TESTBED, "down", "trino"], check=True)


def _url() -> str:
    return subprocess.check_output([_TESTBED, "env", "trino"], text=True).partition("TESTBED_TRINO=")[2].strip()

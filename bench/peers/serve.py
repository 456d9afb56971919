"""The peer's end of the pipe: a line with SQL as a JSON string comes in, and a pickled `Answer` or error goes out."""

import json
import pickle
import re
import sys
from collections.abc import Callable, Iterable

from bench.answer import Answer, EngineError


def serve(run: Callable[[str], Answer]) -> None:
    for line in sys.stdin:
        reply: Answer | EngineError
        try:
            reply = run(json.loads(line))
        except Exception as error:  # noqa: BLE001 - the engines have no error type in common
            reply = EngineError(f"{type(error).__name__}: {error}".splitlines()[0][:200])
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def named_in(sql: str, tables: Iterable[str]) -> list[str]:
    return [name for name in tables if re.search(rf"\b{name}\b", sql, re.IGNORECASE)]

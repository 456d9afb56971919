"""The peer's end of the pipe: a line with SQL as a JSON string comes in, and a pickled `Answer` goes out."""

import json
import pickle
import sys
from collections.abc import Callable

from bench.answer import Answer


def serve(run: Callable[[str], Answer]) -> None:
    for line in sys.stdin:
        pickle.dump(run(json.loads(line)), sys.stdout.buffer)
        sys.stdout.buffer.flush()

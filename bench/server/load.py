"""Many clients at once, each sending its next statement as soon as it has an answer."""

import random
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import median

from bench.answer import EngineError
from bench.lakemoor import Lakemoor
from bench.server.clients import KINDS, Login, connect
from bench.server.process import USERS, Server, serve
from bench.server.statements import Statement, counts, points, ranges

CLIENTS = 64

_WARM_UP = 0.25
_SAMPLES = 10


@dataclass
class Tally:
    times: list[float] = field(default_factory=list)
    """Of the statements that were answered rightly."""
    errors: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Load:
    tallies: dict[str, Tally]
    """By kind of client."""
    seconds: float
    warm_bytes: float
    final_bytes: float


def measure_load(ours: Lakemoor, seconds: float) -> Load:
    mix = [make(ours.setup.dataset) for make in (points, counts, ranges)]
    stop = threading.Event()
    with serve(ours, seconds) as server, ThreadPoolExecutor(CLIENTS) as pool:
        start = time.perf_counter()
        try:
            futures = [pool.submit(_run_client, server, number, mix, stop) for number in range(CLIENTS)]
            warm = _resident_after(server, seconds * _WARM_UP, seconds / 40)
            final = _resident_after(server, seconds * (1 - _WARM_UP), seconds / 40)
        finally:
            stop.set()
        tallies = {kind: Tally() for kind in KINDS}
        for future in futures:
            kind, tally = future.result()
            tallies[kind].times += tally.times
            tallies[kind].errors += tally.errors
        return Load(tallies, time.perf_counter() - start, warm, final)


def _resident_after(server: Server, seconds: float, window: float) -> float:
    """Waits, and gives the median over the last `window` seconds, since memory moves with the statements under way."""
    time.sleep(seconds - window)
    samples = []
    for _ in range(_SAMPLES):
        time.sleep(window / _SAMPLES)
        samples.append(server.child.resident_bytes())
    return median(samples)


def _run_client(
    server: Server, number: int, mix: Sequence[Sequence[Statement]], stop: threading.Event
) -> tuple[str, Tally]:
    kind, user = KINDS[number % len(KINDS)], USERS[number % len(USERS)]
    choose = random.Random(number).choice
    tally = Tally()
    while not stop.is_set():
        try:
            with connect(kind, Login(server, user)) as run:
                while not stop.is_set():
                    tally.times.append(choose(choose(mix)).time(run))
        except EngineError as error:
            tally.errors[str(error)] += 1
            stop.wait(0.1)
    return kind, tally

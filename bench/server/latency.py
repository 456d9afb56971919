"""Times a point query through each client: on an idle server beside the shell, and while Q9 runs."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from bench.answer import Answer, EngineError
from bench.compare import difference
from bench.lakemoor import Lakemoor
from bench.query import Query
from bench.reference import expected_answers
from bench.server.clients import KINDS, POSTGRES, Login, Run, connect
from bench.server.process import USERS, Server, serve
from bench.server.statements import SCHEMA, points
from bench.tpch.queries import variants

EMBEDDED = "embedded"

_TURNS = 40
_RUNS_PER_TURN = 50
_Q9_SECONDS = 30
_PAUSE = 0.005


def measure_points(ours: Lakemoor) -> dict[str, list[float]]:
    """Seconds of each run, by client."""
    statements = itertools.cycle(points(ours.setup.dataset))
    with serve(ours) as server, ours.start() as shell, ExitStack() as stack:
        clients: dict[str, Run] = {EMBEDDED: shell.run, **_connect_all(server, stack)}
        times: dict[str, list[float]] = {name: [] for name in clients}
        for turn in range(_TURNS + 1):
            for name, run in clients.items():
                seconds = [statement.time(run) for statement in itertools.islice(statements, _RUNS_PER_TURN)]
                # Turn 0 logs in and fills the caches.
                if turn > 0:
                    times[name] += seconds
    return times


def measure_beside_q9(ours: Lakemoor) -> tuple[dict[str, list[float]], list[float]]:
    """Seconds of each point query, by client, and those of each Q9, which another user runs."""
    queries = variants(9, ours.setup.scale)
    expected = expected_answers(ours.setup, queries)
    statements = itertools.cycle(points(ours.setup.dataset))
    with serve(ours, _Q9_SECONDS) as server, ExitStack() as stack:
        clients = _connect_all(server, stack)
        for run in clients.values():
            next(statements).time(run)
        heavy = stack.enter_context(connect(POSTGRES, Login(server, USERS[1])))
        heavy(f"USE {SCHEMA}")
        loop = stack.enter_context(ThreadPoolExecutor()).submit(_repeat, heavy, queries, expected)
        times: dict[str, list[float]] = {name: [] for name in clients}
        while True:
            for name, run in clients.items():
                # Without a pause, the point queries would take a core from Q9 and keep it.
                time.sleep(_PAUSE)
                times[name].append(next(statements).time(run))
            if loop.done():
                return times, loop.result()


def _connect_all(server: Server, stack: ExitStack) -> dict[str, Run]:
    return {kind: stack.enter_context(connect(kind, Login(server, USERS[0]))) for kind in KINDS}


def _repeat(run: Run, queries: list[Query], expected: list[Answer]) -> list[float]:
    times: list[float] = []
    cases = itertools.cycle(zip(queries, expected, strict=True))
    while sum(times) < _Q9_SECONDS:
        query, reference = next(cases)
        answer = run(query.sql)
        if problem := difference(answer, reference, query.order_by, query.limit):
            raise EngineError(f"Q{query.number}: {problem}")
        times.append(answer.seconds)
    return times

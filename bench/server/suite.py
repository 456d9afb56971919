"""Runs the chosen parts, and prints their figures."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

from bench.answer import EngineError
from bench.lakemoor import Lakemoor
from bench.report import MIB, print_latencies
from bench.server.latency import EMBEDDED, measure_beside_q9, measure_points
from bench.server.load import CLIENTS, measure_load
from bench.server.stream import ROWS, measure_stream


def run_server(ours: Lakemoor, parts: Sequence[str], load_seconds: float) -> list[str]:
    """Returns the failures."""
    runners: dict[str, Callable[[Lakemoor], None]] = {
        "point": _run_point,
        "stream": _run_stream,
        "load": partial(_run_load, seconds=load_seconds),
        "q9": _run_q9,
    }
    failures = []
    for part in parts:
        try:
            runners[part](ours)
        except EngineError as error:
            failures.append(f"FAILED {part}: {error}")
        print(flush=True)
    return failures


def _run_point(ours: Lakemoor) -> None:
    print_latencies("point query", measure_points(ours), baseline=EMBEDDED)


def _run_stream(ours: Lakemoor) -> None:
    times = {name: median(runs) for name, runs in measure_stream(ours).items()}
    print(f"{ROWS:,} rows")
    for name, seconds in times.items():
        share = "" if name == EMBEDDED else f", {times[EMBEDDED] / seconds:.0%} of the embedded rate"
        print(f"{name:<20}{seconds:>9.2f} s, {ROWS / seconds / 1e6:.2f} million rows a second{share}")


def _run_load(ours: Lakemoor, seconds: float) -> None:
    load = measure_load(ours, seconds)
    times = {kind: tally.times for kind, tally in load.tallies.items() if tally.times}
    answered = sum(map(len, times.values()))
    errors = sum((tally.errors for tally in load.tallies.values()), Counter[str]())
    print_latencies(f"{CLIENTS} clients", times)
    rate = answered / load.seconds
    print(f"{answered} statements in {load.seconds:.0f} s, {rate:.0f} a second; {errors.total()} errors")
    print(
        f"resident memory {load.warm_bytes / MIB:.1f} MiB after warm-up, {load.final_bytes / MIB:.1f} MiB at the end: "
        f"{load.final_bytes / load.warm_bytes - 1:+.1%}"
    )
    if errors:
        raise EngineError("".join(f"\n  {count} times {message}" for message, count in errors.most_common(5)))


def _run_q9(ours: Lakemoor) -> None:
    times, heavy = measure_beside_q9(ours)
    print_latencies("point beside Q9", times)
    print(f"Q9 ran {len(heavy)} times, in a median of {median(heavy):.2f} s")

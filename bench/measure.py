"""Times one query on every engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

from bench.answer import Answer, EngineError
from bench.engine import Engine
from bench.lakemoor import Lakemoor, LakemoorSession
from bench.query import Query


@dataclass
class Measurement:
    """One query on one engine. The figures mean nothing if there is a `failure`."""

    first_runs: list[float] = field(default_factory=list)
    warm_runs: list[float] = field(default_factory=list)
    disk_runs: list[float] = field(default_factory=list)
    """First runs in the home that the previous process left. Only Lakemoor has them, on remote tables."""
    peak_bytes: int = 0
    peak_less_caches: int = 0
    """Only for Lakemoor."""
    failure: str | None = None

    @property
    def first(self) -> float:
        return median(self.first_runs)

    @property
    def warm(self) -> float:
        return median(self.warm_runs)

    @property
    def disk(self) -> float:
        return median(self.disk_runs)


def measure(
    engines: Mapping[str, Engine], variants: list[Query], expected: list[Answer], rounds: int
) -> dict[str, Measurement]:
    """In each round, every engine in turn runs all the variants in a fresh process."""
    names = list(engines)
    measurements = {name: Measurement() for name in names}
    for round_ in range(rounds):
        # The order rotates, so that no engine always runs in the wake of the same other.
        shift = (variants[0].number + round_) % len(names)
        for name in names[shift:] + names[:shift]:
            if not measurements[name].failure:
                _run_round(engines[name], variants, expected, measurements[name])
    return measurements


def _run_round(engine: Engine, variants: list[Query], expected: list[Answer], measurement: Measurement) -> None:
    again = None
    try:
        with engine.start() as session:
            answers = [session.run(query.sql) for query in variants]
            peak = session.peak_bytes()
            measurement.peak_bytes = max(measurement.peak_bytes, peak)
            if isinstance(engine, Lakemoor) and isinstance(session, LakemoorSession):
                measurement.peak_less_caches = max(measurement.peak_less_caches, peak - session.cache_bytes())
                if engine.setup.url:
                    with engine.restart(session) as restarted:
                        again = restarted.run(variants[0].sql)
    except EngineError as error:
        measurement.failure = str(error)
        return
    for number, (query, answer, reference) in enumerate(zip(variants, answers, expected, strict=True), 1):
        if problem := query.difference(answer, reference):
            measurement.failure = f"parameter set {number}: {problem}"
            return
    if again:
        if problem := variants[0].difference(again, expected[0]):
            measurement.failure = f"after a restart: {problem}"
            return
        measurement.disk_runs.append(again.seconds)
    measurement.first_runs.append(answers[0].seconds)
    measurement.warm_runs.extend(answer.seconds for answer in answers[1:])

"""Times a fresh process up to the first row of a local Iceberg table."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack

from bench import lakemoor, peer
from bench.answer import Answer, EngineError
from bench.compare import difference
from bench.dataset import NAMESPACE
from bench.engine import Engine, Setup
from bench.measure import Measurement

_TABLE = "nation"
_SQL = "SELECT n_nationkey, n_name FROM {table} WHERE n_nationkey = 7"
_EXPECTED = Answer(["n_nationkey", "n_name"], [(7, "GERMANY")], 0)
_RUNS = 9


def measure_startup(setup: Setup, engines: Mapping[str, Engine]) -> dict[str, Measurement]:
    """Covers Lakemoor and DuckDB 1.5, as far as they are among `engines`."""
    with ExitStack() as stack:
        starters: dict[str, Callable[[], Answer]] = {}
        ours = engines.get(lakemoor.NAME)
        if isinstance(ours, lakemoor.Lakemoor):
            home = stack.enter_context(ours.scratch_home())
            starters[lakemoor.NAME] = lambda: ours.start_and_run(home, _SQL.format(table=f"lake.{NAMESPACE}.{_TABLE}"))
        if peer.DUCKDB_1 in engines:
            starters[peer.DUCKDB_1] = lambda: peer.start_and_run_duckdb(setup, _TABLE, _SQL)

        measurements = {name: Measurement() for name in starters}
        for run in range(_RUNS + 1):
            for name, starter in starters.items():
                measurement = measurements[name]
                if measurement.failure:
                    continue
                try:
                    answer = starter()
                except EngineError as error:
                    measurement.failure = str(error)
                    continue
                measurement.failure = difference(answer, _EXPECTED)
                # Run 0 brings the program into the OS cache.
                if run > 0:
                    measurement.first_runs.append(answer.seconds)
        return measurements

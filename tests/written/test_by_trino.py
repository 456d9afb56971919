"""Tables and views that Trino writes read as Trino reads them."""

import pytest

from tests.support.answers import Answer
from tests.support.engines import TRINO
from tests.support.lakemoor import Lakemoor, first_column
from tests.written.checks import Fails, Refused, assert_same_table, assert_view, attach
from tests.written.schemas import BY_TRINO
from tests.written.trino_tables import IDS_BY_VERSION

Written = dict[str, dict[str, Answer]]

EXCEPTIONS = {
    "decimal_division": Refused("division of decimals"),
    "average_of_decimals": Refused("avg of decimals"),
    "regexp_replace": Refused("regexp_replace"),
    "extract_weekday": Refused("DOW"),
    "extract_second": Refused("SECOND"),
    "root_of_a_negative": Fails("square root"),
    "double_to_text": Refused("as text"),
    "timestamp_to_text": Refused("as text"),
    "distinct_values": Fails("cannot be parsed"),  # Trino stores VALUES without its brackets
    "try": Refused("try"),
    "lambda": Refused("->"),
    "unnested": Refused("UNNEST"),
}
"""Every other view must give the engine's answer."""


@pytest.fixture(scope="module")
def written(tmp_path_factory: pytest.TempPathFactory) -> Written:
    return TRINO.write(BY_TRINO, tmp_path_factory.mktemp("trino"))


@pytest.mark.parametrize("store, name", [(store, name) for store in ("s3", "hdfs") for name in BY_TRINO[store].scripts])
def test_a_table(lakemoor: Lakemoor, written: Written, store: str, name: str) -> None:
    assert_same_table(lakemoor, name, written[store][name])


@pytest.mark.parametrize("name", BY_TRINO["views"].scripts)
def test_a_view(lakemoor: Lakemoor, written: Written, name: str) -> None:
    assert_view(lakemoor, name, written["views"][name], EXCEPTIONS.get(name))


def test_every_version_of_a_delta_table(lakemoor: Lakemoor, written: Written) -> None:
    table = f"c.{written['s3']['delta_changes'].schema}.delta_changes"
    queries = (
        f"SELECT id FROM {table} FOR VERSION AS OF {number} ORDER BY id" for number in range(len(IDS_BY_VERSION))
    )
    _, *results = lakemoor.run(attach(), *queries).succeeded().results
    assert list(map(first_column, results)) == IDS_BY_VERSION


@pytest.mark.parametrize(
    "name, column, zoned",
    [("parquet", "moment", False), ("delta_types", "moment", False), ("delta_zoned", "instant", True)],
)
def test_which_timestamps_have_a_zone(
    lakemoor: Lakemoor, written: Written, name: str, column: str, zoned: bool
) -> None:
    found = lakemoor.arrow(attach(), f"SELECT {column} FROM c.{written['s3'][name].schema}.{name}")
    assert bool(found[column].type.tz) == zoned


@pytest.mark.parametrize(
    "name, reason",
    [
        ("as_sequencefile", "SequenceFile"),
        ("as_rcbinary", "Columnar"),
        ("as_rctext", "Columnar"),
        ("bare_nan", "NaN"),
        ("short_year", "1-01-01"),
    ],
)
def test_what_we_do_not_read(lakemoor: Lakemoor, written: Written, name: str, reason: str) -> None:
    lakemoor.run(attach(), f"SELECT * FROM c.{written['unreadable'][name].schema}.{name}").failed(name, reason)

"""Tables and views that Spark writes read as Spark reads them."""

import pytest

from tests.support.answers import Answer
from tests.support.engines import SPARK
from tests.support.lakemoor import Lakemoor
from tests.written.checks import Fails, Refused, assert_same_table, assert_view
from tests.written.schemas import BY_SPARK

Written = dict[str, dict[str, Answer]]

EXCEPTIONS = {
    "decimal_division": Refused("division of decimals"),
    "average_of_decimals": Refused("avg of decimals"),
    "regexp_replace": Refused("regexp_replace"),
    "extract_weekday": Refused("DOW"),
    "extract_second": Refused("SECOND"),
    "root_of_a_negative": Fails("square root"),
    **{name: Refused("VARCHAR") for name in ("integer_to_text", "double_to_text", "timestamp_to_text")},
    "text_to_shorter_text": Refused("VARCHAR"),
    "cardinality": Refused("cardinality"),
    "lenient_cardinality": Refused("cardinality"),
    "size": Refused("size"),
    "like_with_a_backslash": Refused("LIKE"),
    "adjacent_literals": Refused("'it''s'"),
    "in_another_zone": Refused("Asia/Tokyo"),
    "quotes_as_names": Refused("doubleQuotedIdentifiers"),
    "lateral_view": Refused("explode"),
    "lenient_overflow": Fails("overflow"),
    "lenient_bad_text_to_integer": Fails("cast"),
    "lenient_narrowing": Fails("SMALLINT"),
}
"""Every other view must give the engine's answer."""


@pytest.fixture(scope="module")
def written(tmp_path_factory: pytest.TempPathFactory) -> Written:
    return SPARK.write(BY_SPARK, tmp_path_factory.mktemp("spark"))


@pytest.mark.parametrize("store, name", [(store, name) for store in ("s3", "hdfs") for name in BY_SPARK[store].scripts])
def test_a_table(lakemoor: Lakemoor, written: Written, store: str, name: str) -> None:
    assert_same_table(lakemoor, name, written[store][name])


@pytest.mark.parametrize("name", BY_SPARK["views"].scripts)
def test_a_view(lakemoor: Lakemoor, written: Written, name: str) -> None:
    assert_view(lakemoor, name, written["views"][name], EXCEPTIONS.get(name))

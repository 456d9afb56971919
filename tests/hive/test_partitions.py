"""Partitions in Glue and Hive Metastore: which are fetched, and that none which matches is lost."""

from decimal import Decimal
from pathlib import Path

import pytest
from hive_metastore import ttypes

from tests.support.fake_glue import refuse
from tests.support.fake_hms import throw
from tests.support.hive_catalogs import CrowdedHms, HiveGlue, HiveHms, Metastore, metastore_of
from tests.support.hive_tables import AVRO, DEFAULT_PARTITION, JSON, ORC, PARQUET, TEXT, Storage, encode, put
from tests.support.lakemoor import Lakemoor, first_column


def partitioned(metastore: Metastore, folder: Path, keys: str, *values: str | tuple[str, ...]) -> None:
    """The table `t`. Each partition holds one row, whose id is its place in `values`."""
    metastore.add_table("t", Storage(folder), keys)
    folders = [put(folder / str(number) / "a", f"{number}\n").parent for number in range(len(values))]
    tuples = [(each,) if isinstance(each, str) else each for each in values]
    metastore.add_partitions("t", dict(zip(tuples, map(Storage, folders), strict=True)))


def matches(lakemoor: Lakemoor, metastore: Metastore, *filters: str) -> dict[str, list[int]]:
    queries = [f"SELECT id FROM t WHERE {each} ORDER BY id" for each in filters]
    results = lakemoor.run(metastore.use, *queries).succeeded().results[-len(filters) :]
    return dict(zip(filters, map(first_column, results), strict=True))


FILTERS = {
    "integers": (
        "k int",
        ["1", "01", "10", "9", "-1", DEFAULT_PARTITION],
        {
            "k = 1": [0, 1],
            "k IN (1, 9)": [0, 1, 3],
            "k > 2": [2, 3],
            "k <> 1": [2, 3, 4],
            "k IS NULL": [5],
            "k IS NULL OR k < 0": [4, 5],
            "k % 2 = 0": [2],
            "k = 1.5": [],
            "k = 1 OR id = 2": [0, 1, 2],
        },
    ),
    "strings": (
        "k string",
        ["it's", "a/b=c%2F", "a.*", "abc", "ABC", "a_c", "(", DEFAULT_PARTITION],
        {
            "k = 'it''s'": [0],
            "k = 'a/b=c%2F'": [1],
            "k = 'a.*'": [2],
            "k = 'ABC'": [4],
            "k = '('": [6],
            "k = ''": [],
            f"k = '{DEFAULT_PARTITION}'": [],
            "k IN ('abc', 'it''s')": [0, 3],
            "k LIKE 'a_c'": [3, 5],
            "lower(k) = 'abc'": [3, 4],
            "k < 'a'": [4, 6],
            "k NOT IN ('abc', 'ABC', '(')": [0, 1, 2, 5],
            "k IS NULL": [7],
            "k IS NULL OR k = 'abc'": [3, 7],
            "k IS DISTINCT FROM 'abc' AND id > 5": [6, 7],
        },
    ),
    "other types": (
        "day date, price decimal(5,2), flag boolean, moment timestamp",
        [
            ("2026-01-02", "1.5", "TRUE", "2026-01-02 03:04:05.0"),
            ("2026-01-10", "1.50", "false", "2026-01-02 03:04:06"),
        ],
        {
            "day = DATE '2026-01-02'": [0],
            "day > '2026-01-02'": [1],
            "price = 1.5": [0, 1],
            "flag": [0],
            "flag = false": [1],
            "moment = TIMESTAMP '2026-01-02 03:04:05'": [0],
        },
    ),
    "keywords": (
        "key string, order string, plain string",
        [("a", "x", "p"), ("b", "x", "p"), ("a", "y", "q")],
        {"\"key\" = 'a'": [0, 2], "\"order\" = 'x' AND plain = 'p'": [0, 1], "plain = 'q' OR \"key\" = 'b'": [1, 2]},
    ),
}


@pytest.mark.parametrize("case", FILTERS)
def test_filters_keep_every_matching_partition(
    lakemoor: Lakemoor, metastore: Metastore, folder: Path, case: str
) -> None:
    keys, values, expected = FILTERS[case]
    partitioned(metastore, folder, keys, *values)
    assert matches(lakemoor, metastore, *expected) == expected


@pytest.mark.parametrize("where", ["b = 'y' AND a = '2'", "a > '1' AND b IN ('y', 'z')"])
def test_only_matching_partitions_are_fetched(
    lakemoor: Lakemoor, metastore: Metastore, folder: Path, where: str
) -> None:
    partitioned(metastore, folder, "a string, b string", ("1", "x"), ("1", "y"), ("2", "x"), ("2", "y"))
    assert matches(lakemoor, metastore, where) == {where: [3]}
    assert len(metastore.fetched) == 1


def test_describing_a_table_fetches_no_partition(lakemoor: Lakemoor, metastore: Metastore, folder: Path) -> None:
    partitioned(metastore, folder, "k date", "2026-01-01")
    columns = "SELECT column_name FROM information_schema.columns WHERE table_name = 't' ORDER BY ordinal_position"
    assert lakemoor.column(metastore.use, "DESCRIBE t") == lakemoor.column(metastore.use, columns) == ["id", "k"]
    assert metastore.fetched == []


def test_each_partition_has_its_own_format_and_columns(lakemoor: Lakemoor, metastore: Metastore, folder: Path) -> None:
    partitions = {}
    for number, (kind, layout) in enumerate({"parquet": PARQUET, "orc": ORC, "avro": AVRO, "json": JSON}.items()):
        partitions[kind,] = Storage(put(folder / kind / "a", encode(kind, number)).parent, "id bigint", layout)
    partitions["narrow",] = Storage(put(folder / "narrow" / "a", "4,not a column\n").parent, "id int")
    partitions["wide",] = Storage(put(folder / "wide" / "a", "5\x011.5\n").parent, "id int, price decimal(2,1)", TEXT)
    partitions["loose",] = Storage(put(folder / "loose" / "a", "6,2.5\n").parent, "id bigint")
    metastore.add_table("t", Storage(folder / "unused", "id bigint, price decimal(9,2)", PARQUET), "k string")
    metastore.add_partitions("t", partitions)
    assert lakemoor.rows(metastore.use, "SELECT * FROM t ORDER BY id") == [
        {"id": number, "price": Decimal("1.5") if k == "wide" else None, "k": k}
        for number, (k,) in enumerate(partitions)
    ]


def test_the_next_statement_sees_a_new_partition(lakemoor: Lakemoor, metastore: Metastore, folder: Path) -> None:
    partitioned(metastore, folder, "k string", "a")
    with lakemoor.session(*metastore.use.split("; ")) as session:
        assert session.rows("SELECT * FROM t") == [{"id": 0, "k": "a"}]
        metastore.add_partitions("t", {("same_files",): Storage(folder / "0")})
        assert session.rows("SELECT * FROM t ORDER BY k") == [{"id": 0, "k": "a"}, {"id": 0, "k": "same_files"}]


@pytest.mark.parametrize("kind", ["glue", "hms"])
def test_50_000_partitions(lakemoor: Lakemoor, tmp_path: Path, folder: Path, kind: str) -> None:
    filled = [0, 999, 1000, 32_767, 32_768, 49_999]
    for number in filled:
        put(folder / str(number) / "a", f"{number}\n")
    with metastore_of(kind, tmp_path, CrowdedHms) as metastore:
        metastore.add_table("t", Storage(folder), "k string")
        metastore.add_partitions("t", {(f"p{number}",): Storage(folder / str(number)) for number in range(50_000)})
        assert lakemoor.column(metastore.use, "SELECT id FROM t WHERE k = 'p32768'") == [32_768]
        assert len(metastore.fetched) == 1
        assert len(metastore.calls) <= 10
        assert lakemoor.column(metastore.use, "SELECT id FROM t ORDER BY id") == filled
        assert len(set(metastore.fetched)) == 50_000
        assert len(metastore.fetched) <= 51_001  # a long listing in Glue starts again, in segments
        assert 50 <= len(metastore.calls) <= 550


def test_glue_pages_are_followed_past_empty_ones(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    partitioned(glue, folder, "k string", *"abcdefghijklmnopqrstuvw")
    glue.paged = True
    assert matches(lakemoor, glue, "k > 'a'") == {"k > 'a'": list(range(1, 23))}


def test_glue_is_sent_only_what_fits(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    values = [f"{number:0200}" for number in range(15)]
    partitioned(glue, folder, "a string, b string", (values[0], "x"), (values[-1], "x"), ("other", "x"), ("other", "y"))
    where = f"a IN {tuple(values)} AND b = 'x'"
    assert matches(lakemoor, glue, where) == {where: [0, 1]}
    assert ("other", "y") not in glue.fetched
    assert max(map(len, glue.expressions())) <= 2048


def test_glue_is_asked_again_when_it_throttles(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    partitioned(glue, folder, "k string", "a", "b")
    glue.intercept("GetPartitions", refuse("ThrottlingException", "Rate exceeded"), times=2)
    assert lakemoor.column(glue.use, "SELECT id FROM t ORDER BY id") == [0, 1]


def test_glue_gets_the_catalog_id(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    partitioned(glue, folder, "k string", "a")
    assert lakemoor.column(glue.attach("CATALOG_ID '111111111111'"), "SELECT id FROM glue.s.t") == [0]
    assert {call.body["CatalogId"] for call in glue.received("GetPartitions")} == {"111111111111"}


def test_a_link_takes_its_targets_partitions(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    partitioned(glue, folder, "k string", "a")
    glue.put_table(
        "s", {"Name": "link", "TargetTable": {"CatalogId": "111111111111", "DatabaseName": "s", "Name": "t"}}
    )
    assert lakemoor.rows(glue.use, "SELECT * FROM link") == [{"id": 0, "k": "a"}]


def test_a_refusal_is_not_an_empty_table(lakemoor: Lakemoor, metastore: Metastore, folder: Path) -> None:
    partitioned(metastore, folder, "k string", "a")
    if isinstance(metastore, HiveHms):
        metastore.intercept("get_partitions_by_names", throw(ttypes.MetaException("not for you")))
    else:
        metastore.intercept("GetPartitions", refuse("AccessDeniedException", "not for you"))
    lakemoor.run(metastore.use, "SELECT count(*) FROM t").failed("not for you")

"""Views that Spark and Trino create. Most hold one expression whose meaning differs between dialects."""

from tests.support.engines import Script
from tests.written.values import Columns, Dialect

COLUMNS: Columns = {
    "a int": ["7", "-7", "2147483647", "0"],
    "b int": ["2", "2", "-3", "5", "1"],
    "zero int": ["0", "0", "0", "0"],
    "wide double": ["2.5", "-2.5", "3.5", "0.49"],
    "price decimal(9,2)": ["10.50", "-2.55", "0.05", "1"],
    "word string": ["Hello World", " ünï ", "", "a_b%c\\d"],
    "digits string": ["12", "-3", "007", "4"],
    "odd string": ["1.9", "x", " 5 ", ""],
    "day date": ["2024-01-31", "2024-02-29", "2023-01-01", "2024-12-30"],
    "moment timestamp": ["2024-01-31 23:59:59.5", "2024-03-01 00:00:00", "1969-12-31 12:00:00"],
    "items array<int>": [["10", "20", "30"], ["1", None], ["5", "6"]],
    "lookup map<string,int>": [{"k": "1"}, {"k": None, "j": "2"}, {"k": "3"}],
    "point struct<x:int,y:int>": [("1", "2")],
}
NAMES = "SELECT * FROM (VALUES (0, 'zero'), (1, 'one'), (1, 'uno'), (9, 'nine'), (NULL, 'nil')) v(id, name)"

EXPRESSIONS = {
    "arithmetic": "b * 2 + id - 1",
    "integer_division": "a / b",
    "integer_division_by_zero": "a / zero",
    "float_division": "wide / b",
    "float_division_by_zero": "wide / zero",
    "decimal_division": "price / b",
    "decimal_product": "price * price + 0.5",
    "remainder": "a % b",
    "remainder_by_zero": "a % zero",
    "overflow": "a + b + 10",
    "first_index": "items[1]",
    "index_zero": "items[0]",
    "index_past_the_end": "items[5]",
    "element_at": "element_at(items, 1)",
    "element_past_the_end": "element_at(items, 5)",
    "element_from_the_end": "element_at(items, -1)",
    "cardinality": "cardinality(items)",
    "map_key": "lookup['k']",
    "missing_map_key": "lookup['none']",
    "struct_field": "point.y",
    "double_quotes": '"word"',
    "backslash_in_a_literal": r"'a\tb\\c'",
    "like_a_pattern": "word LIKE 'H_llo%'",
    "like_with_a_backslash": r"word LIKE '%c\\d'",
    "like_with_an_escape": "word LIKE 'a#_b#%%' ESCAPE '#'",
    "double_to_integer": "CAST(wide AS integer)",
    "decimal_to_integer": "CAST(price AS integer)",
    "double_to_decimal": "CAST(wide AS decimal(5,0))",
    "to_bare_decimal": "CAST(price AS decimal)",
    "text_to_integer": "CAST(digits AS integer)",
    "bad_text_to_integer": "CAST(odd AS integer)",
    "try_cast": "TRY_CAST(odd AS integer)",
    "narrowing": "CAST(a AS smallint)",
    "integer_to_text": "CAST(a AS varchar(20))",
    "double_to_text": "CAST(wide * 1e7 AS varchar(20))",
    "timestamp_to_text": "CAST(moment AS varchar(30))",
    "text_to_shorter_text": "CAST(word AS varchar(3))",
    "timestamp_to_date": "CAST(moment AS date)",
    "concat": "concat(word, digits, 'x')",
    "concat_operator": "word || 'x'",
    "concat_ws": "concat_ws('-', word, 'x')",
    "greatest": "greatest(a, b)",
    "least": "least(a, b)",
    "conditionals": "CASE WHEN a > 0 THEN coalesce(nullif(b, 2), -1) WHEN a IS NULL THEN 0 ELSE if(b > 2, 1, 2) END",
    "predicates": "a BETWEEN 0 AND 7 OR b NOT IN (2, NULL)",
    "distinct_from": "a IS DISTINCT FROM b",
    "text_functions": "upper(trim(word)) || lower(replace(word, 'l', 'L'))",
    "length": "length(word)",
    "substring": "substr(word, 2, 3)",
    "substring_from_zero": "substr(word, 0, 3)",
    "substring_from_the_end": "substr(word, -4, 2)",
    "padding": "lpad(digits, 2, '0')",
    "split": "split(word, '.')",
    "regexp_replace": "regexp_replace(word, '(l)', '<$1>')",
    "regexp_extract": "regexp_extract(word, 'W(o)r')",
    "round_double": "round(wide)",
    "round_decimal": "round(price, 1)",
    "floor_and_ceiling": "floor(wide) + ceil(wide) + abs(b)",
    "logarithm_of_a_negative": "ln(wide)",
    "root_of_a_negative": "sqrt(wide)",
    "date_parts": "year(day) * 10000 + month(day) * 100 + day(day)",
    "extract_year": "extract(YEAR FROM day)",
    "extract_weekday": "extract(DOW FROM day)",
    "extract_second": "extract(SECOND FROM moment)",
    "date_literal": "day >= DATE '2024-02-01'",
    "timestamp_literal": "moment < TIMESTAMP '2024-02-01 00:00:00'",
    "plus_days": "day + INTERVAL '1' DAY",
    "plus_a_month": "day + INTERVAL '1' MONTH",
    "truncated_date": "date_trunc('month', day)",
    "truncated_timestamp": "date_trunc('week', moment)",
    "rank_ascending": "rank() OVER (ORDER BY a)",
    "rank_descending": "rank() OVER (ORDER BY a DESC)",
    "rank_nulls_first": "rank() OVER (ORDER BY a DESC NULLS FIRST)",
    "running_sum": "sum(b) OVER (ORDER BY a)",
    "moving_sum": "sum(b) OVER (PARTITION BY zero ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)",
    "lag": "lag(a, 1, -1) OVER (ORDER BY id)",
}
QUERIES = {
    "star": "SELECT * FROM n",
    "nulls_ascending": "SELECT a FROM n ORDER BY a LIMIT 2",
    "nulls_descending": "SELECT a FROM n ORDER BY a DESC LIMIT 2",
    "aggregates": "SELECT zero, count(*) c, count(DISTINCT b) d, sum(a) s, min(word) w, sum(price) p FROM n GROUP BY 1",
    "average": "SELECT avg(b) x FROM n HAVING count(*) > 1",
    "average_of_decimals": "SELECT avg(price) x FROM n",
    "division_of_aggregates": "SELECT sum(b) / count(*) x FROM n",
    "division_in_a_filter": "SELECT id FROM n WHERE a / b = 3",
    "subtotals": "SELECT zero, b, count(*) c FROM n GROUP BY ROLLUP (zero, b)",
    "joins": "SELECT n.id, m.name, o.name other FROM n LEFT JOIN m ON n.id = m.id JOIN <s>.m o ON o.id = n.b - 1",
    "full_join_using": "SELECT id, b, name FROM n FULL JOIN m USING (id)",
    "subqueries": "SELECT id, (SELECT max(id) FROM m) x FROM n WHERE EXISTS (SELECT 1 FROM m WHERE m.id = n.id)",
    "not_in_with_null": "SELECT id FROM n WHERE id NOT IN (SELECT id FROM m)",
    "cte_hides_a_table": "WITH m AS (SELECT id + 1 id FROM m), o AS (SELECT id FROM m) SELECT id FROM o",
    "cte_has_a_scope": "SELECT x.id, m.name FROM (WITH m AS (SELECT 9 id) SELECT id FROM m) x JOIN m ON x.id = m.id",
    "set_operations": "SELECT id FROM n UNION SELECT id FROM m INTERSECT SELECT b FROM n",
    "distinct_values": "SELECT DISTINCT x FROM (VALUES (1), (1), (2)) v(x)",
    "comments": "SELECT id -- a / 0\n FROM /* m */ n",
    "capitals": "SELECT N.ID, Word FROM N",
}


def view(query: str, *settings: str) -> Script:
    return [*settings, f"CREATE VIEW <t> AS {query}", "SELECT * FROM <t>"]


def of_expressions(expressions: dict[str, str], *settings: str) -> dict[str, Script]:
    return {name: view(f"SELECT id, {each} AS x FROM n", *settings) for name, each in expressions.items()}


SHARED = {
    **of_expressions(EXPRESSIONS),
    **{name: view(query) for name, query in QUERIES.items()},
    "nested": ["CREATE VIEW <t>_inner AS SELECT id, a / b x FROM n", *view("SELECT id, x / 2 y FROM <t>_inner")],
}

SPARK_FIRST = [
    f"CREATE TABLE n USING parquet AS {Dialect(trino=False).select(COLUMNS)}",
    f"CREATE TABLE m USING orc AS {NAMES}",
]
_LENIENT = [
    *("integer_division_by_zero", "remainder_by_zero", "overflow", "index_past_the_end", "cardinality"),
    *("bad_text_to_integer", "narrowing", "integer_division"),
]
SPARK_VIEWS = {
    **SHARED,
    **of_expressions(
        {
            "div": "a div b",
            "div_by_zero": "a div zero",
            "null_safe_equality": "a <=> b",
            "backquotes": "`word`",
            "adjacent_literals": "'it''s'",
            "to_string": "CAST(price AS string)",
            "text_beside_a_number": "digits > 5",
            "size": "size(items)",
            "nvl": "nvl(a, 0)",
            "date_add": "date_add(day, 1)",
            "datediff": "datediff(day, DATE '2024-01-01')",
            "weekday": "dayofweek(day)",
            "date_format": "date_format(moment, 'yyyy-MM-dd HH:mm')",
        }
    ),
    **of_expressions({f"lenient_{name}": EXPRESSIONS[name] for name in _LENIENT}, "SET spark.sql.ansi.enabled=false"),
    "in_another_zone": view("SELECT id, hour(moment) x FROM n", "SET TIME ZONE 'Asia/Tokyo'"),
    "quotes_as_names": view('SELECT "word" FROM n', "SET spark.sql.ansi.doubleQuotedIdentifiers=true"),
    "column_list": ["CREATE VIEW <t> (`First One`, Second) AS SELECT b, a FROM n", "SELECT * FROM <t>"],
    "catalog_in_the_text": view("SELECT id FROM spark_catalog.<s>.m"),
    "semi_join": view("SELECT id FROM n LEFT SEMI JOIN m USING (id)"),
    "lateral_view": view("SELECT id, item FROM n LATERAL VIEW explode(items) e AS item"),
    "star_of_a_grown_table": [
        "CREATE TABLE <t>_base USING parquet AS SELECT 1 id",
        "CREATE VIEW <t> AS SELECT * FROM <t>_base",
        "ALTER TABLE <t>_base ADD COLUMNS (later int)",
        "SELECT * FROM <t>",
    ],
    "made_from_another_schema": [
        "CREATE SCHEMA <s>_other LOCATION '<root>_other'",
        "USE <s>_other",
        "CREATE TABLE m USING parquet AS SELECT 42 id",
        "CREATE VIEW <s>.<t> AS SELECT id FROM m",
        "SELECT * FROM <s>.<t>",
    ],
}

TRINO_FIRST = [f"CREATE TABLE n AS {Dialect(trino=True).select(COLUMNS)}", f"CREATE TABLE m AS {NAMES}"]
TRINO_VIEWS = {
    **SHARED,
    **of_expressions(
        {
            "element_past_the_end": "element_at(items, 5)",
            "to_varchar": "CAST(price AS varchar)",
            "strpos": "strpos(word, 'l')",
            "date_add": "date_add('month', 1, day)",
            "date_diff": "date_diff('month', day, DATE '2024-03-30')",
            "date_diff_in_days": "date_diff('day', moment, TIMESTAMP '2024-02-01 00:00:00')",
            "weekday": "day_of_week(day)",
            "date_format": "date_format(moment, '%Y-%m-%d %H:%i')",
            "try": "try(a / zero)",
            "json": """json_extract_scalar('{"k": [1, 2]}', '$.k[1]')""",
            "lambda": "transform(items, x -> x / 4)",
        }
    ),
    "quoted_names": view('SELECT "ID" AS "First One", "n"."word" FROM "N"'),
    "catalog_in_the_text": view("SELECT id FROM hive.<s>.m"),
    "unnested": view("SELECT id, item FROM n CROSS JOIN UNNEST(items) AS e(item)"),
    "over_three_formats": [
        "CREATE TABLE delta.<s>.<t>_delta AS SELECT 1 id, 'delta' d",
        "CREATE TABLE iceberg.<s>.<t>_iceberg AS SELECT 1 id, 'iceberg' i",
        *view("SELECT * FROM m JOIN delta.<s>.<t>_delta USING (id) JOIN iceberg.<s>.<t>_iceberg USING (id)"),
    ],
    "made_by_the_iceberg_connector": [
        "USE iceberg.<s>",
        "CREATE TABLE <t>_base AS SELECT 7 id",
        *view("SELECT id / 2 x FROM <t>_base"),
    ],
    "made_from_another_schema": [
        "CREATE SCHEMA <s>_other WITH (location = '<root>_other')",
        "USE <s>_other",
        "CREATE TABLE m AS SELECT 42 id",
        "CREATE VIEW <s>.<t> AS SELECT id FROM m",
        "SELECT * FROM <s>.<t>",
    ],
}

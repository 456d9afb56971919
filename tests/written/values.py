"""Columns of awkward values, spelled for Spark or for Trino."""

import re
from dataclasses import dataclass

Columns = dict[str, list[object]]
"""By name and Hive type. A value is text to cast, bytes, `None`, a list, a dict for a map or a tuple for a struct."""

PRIMITIVES: Columns = {
    "flag boolean": ["true", "false"],
    "tiny tinyint": ["-128", "127"],
    "small smallint": ["-32768", "32767"],
    "number int": ["-2147483648", "2147483647", "0"],
    "big bigint": ["-9223372036854775808", "9223372036854775807"],
    "single float": ["1.1", "-3.4e38", "NaN"],
    "wide double": ["0.1", "-1.7e308", "Infinity", "4.9e-324"],
    "price decimal(9,2)": ["9999999.99", "-0.01", "0", "1.50"],
    "medium decimal(18,4)": ["-99999999999999.9999", "1"],
    "huge decimal(38,10)": ["9999999999999999999999999999.9999999999", "-0.0000000001", "100"],
    "word string": ["plain", "", "ünï ✓ 😀", ' a,"b" ', "NULL"],
    "short varchar(5)": ["abcde", "a "],
    "code char(4)": ["ab", "abcd", " a"],
    "raw binary": [b"\x00\xff\n", b"abc"],
    "day date": ["2026-02-28", "1969-12-31", "1970-01-01"],
    "moment timestamp": ["2026-03-29 02:30:00.123456", "1969-12-31 23:59:58.5", "1970-01-01 00:00:00"],
}
NESTED: Columns = {
    "items array<int>": [["1", None, "3"], []],
    "grid array<array<string>>": [[["a", "b"], ["c"]]],
    "lookup map<string,decimal(5,2)>": [{"a": "1.25", "b": None}, {}],
    "point struct<x:int,label:string>": [("1", "one"), (None, "none")],
    "events array<struct<seen:timestamp,due:date,tags:map<int,array<string>>>>": [
        [("2026-01-02 03:04:05.678", "2026-01-02", {"7": ["x", "y"]})]
    ],
}
LATE: Columns = {
    "late_day date": ["2262-04-12", "9999-12-31"],
    "late_moment timestamp": ["2262-04-12 00:00:00.001", "9999-12-31 23:59:59.999"],
}
EARLY: Columns = {
    "early_day date": ["0001-01-01", "1000-03-01", "1582-10-04", "1582-10-15", "1677-09-20"],
    "early_moment timestamp": ["0001-01-02 00:00:00", "1000-03-01 12:00:00.001", "1582-10-04 23:59:59", "1677-09-20"],
    "early_inside array<struct<due:date,seen:timestamp>>": [[("1200-01-01", "1200-01-01 01:02:03")]],
}
EVERYTHING = PRIMITIVES | NESTED | LATE | EARLY
STRINGS: Columns = {
    "a string": ["plain", "a,b", 'say "hi"', " padded ", "back\\slash"],
    "b string": ["", "ünï", "it's"],
}
AWKWARD = ["a b", "a+b", "a/b", "a=b", "100%", "%2F", "a:b#c?", "it's", "[x]{y}^*", "a\\b", "A B", "a.b", "_x", "null"]
TYPED_KEYS: Columns = {
    "day date": ["2026-01-31", "1500-01-01", "9999-12-31"],
    "number int": ["-1", "10", "9"],
    "price decimal(5,2)": ["1.50", "-0.01", "100"],
    "flag boolean": ["true", "false"],
    "moment timestamp": ["2026-01-02 03:04:05.678", "1969-12-31 00:00:00"],
}


def without(columns: Columns, *names: str) -> Columns:
    return {column: values for column, values in columns.items() if column.split()[0] not in names}


@dataclass(frozen=True)
class Dialect:
    trino: bool

    def select(self, columns: Columns) -> str:
        """The column `id` and then these, padded with NULLs so that the last row holds nothing else."""
        height = max(map(len, columns.values())) + 1
        kinds = [self.type(column.partition(" ")[2]) for column in columns]
        padded = [[*values, *[None] * (height - len(values))] for values in columns.values()]
        rows = (
            f"({number}, {', '.join(map(self._cast, row, kinds))})"
            for number, row in enumerate(zip(*padded, strict=True))
        )
        return f"SELECT * FROM (VALUES {', '.join(rows)}) AS v(id, {', '.join(each.split()[0] for each in columns)})"

    def type(self, hive: str) -> str:
        if not self.trino:
            return hive
        names = {"string": "varchar", "float": "real", "binary": "varbinary", "struct": "row"}
        names |= {"timestamp": "timestamp(6)", "<": "(", ">": ")", ":": " "}
        return re.sub(r"\w+|.", lambda word: names.get(word[0], word[0]), hive)

    def _cast(self, value: object, kind: str) -> str:
        return f"CAST({self._literal(value)} AS {kind})"

    def _literal(self, value: object) -> str:
        match value:
            case None:
                return "NULL"
            case bytes():
                return f"X'{value.hex()}'"
            case str():
                escaped = value.replace("'", "''") if self.trino else re.sub(r"['\\]", r"\\\g<0>", value)
                return f"'{escaped}'"
            case dict() if self.trino:
                return f"map({self._literal(list(value))}, {self._literal(list(value.values()))})"
            case dict():
                return f"map({', '.join(self._literal(each) for pair in value.items() for each in pair)})"
        inner = ", ".join(map(self._literal, value))
        if isinstance(value, tuple):
            return f"ROW({inner})" if self.trino else f"struct({inner})"
        return f"ARRAY[{inner}]" if self.trino else f"array({inner})"


def declare(columns: Columns) -> str:
    """In Hive's DDL."""
    return ", ".join(columns)

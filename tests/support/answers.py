"""What Spark or Trino answered, as Arrow. A type is a list: Trino's name for it, and then its arguments."""

from base64 import b64decode
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

_PRIMITIVES = {
    "boolean": (pa.bool_(), bool),
    "tinyint": (pa.int8(), int),
    "smallint": (pa.int16(), int),
    "integer": (pa.int32(), int),
    "bigint": (pa.int64(), int),
    "real": (pa.float32(), float),
    "double": (pa.float64(), float),
    "varchar": (pa.string(), str),
    "char": (pa.string(), lambda text: text.rstrip(" ")),  # they pad, and we trim
    "varbinary": (pa.binary(), b64decode),
    "date": (pa.date32(), date.fromisoformat),
    "timestamp": (pa.timestamp("us"), lambda text: datetime.fromisoformat(text.removesuffix(" UTC"))),
    "decimal": (None, Decimal),
}


@dataclass(frozen=True)
class Answer:
    schema: str
    """Where the script ran."""
    reply: dict[str, Any]

    @property
    def error(self) -> str | None:
        return self.reply.get("error")

    @property
    def table(self) -> pa.Table:
        assert not self.error, self.error
        kind = self.reply["type"]
        return plain(pa.Table.from_pylist([_value(row, kind) for row in self.reply["rows"]], pa.schema(_arrow(kind))))


def plain(table: pa.Table) -> pa.Table:
    """In the types of `Answer.table`: one layout for each, maps in order, and timestamps as UTC without a zone."""
    return pa.Table.from_pylist(_sort_maps(table.to_pylist()), pa.schema(_plain(pa.struct(table.schema))))


def _sort_maps(value: object) -> object:
    if isinstance(value, dict):
        return {name: _sort_maps(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        items = type(value)(map(_sort_maps, value))
        return sorted(items, key=lambda entry: entry[0]) if items and isinstance(items[0], tuple) else items
    return value


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _plain(field.type) for field in kind})
    if pa.types.is_map(kind):
        return pa.map_(_plain(kind.key_type), _plain(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp(kind.unit)
    strings = dict.fromkeys([pa.string_view(), pa.large_string()], pa.string())
    return (strings | dict.fromkeys([pa.binary_view(), pa.large_binary()], pa.binary())).get(kind, kind)


def _arrow(kind: list[Any]) -> pa.DataType:
    match kind:
        case ["struct", fields]:
            return pa.struct({name: _arrow(field) for name, field in fields.items()})
        case ["array", item]:
            return pa.list_(_arrow(item))
        case ["map", key, item]:
            return pa.map_(_arrow(key), _arrow(item))
        case ["decimal", precision, scale]:
            return pa.decimal128(precision, scale)
    return _PRIMITIVES[kind[0]][0]


def _value(value: object, kind: list[Any]) -> object:
    if value is None:
        return None
    match kind:
        case ["struct", fields]:
            values = value.values() if isinstance(value, dict) else value
            return {name: _value(each, field) for (name, field), each in zip(fields.items(), values, strict=True)}
        case ["array", item]:
            return [_value(each, item) for each in value]
        case ["map", key, item]:
            return [(_value(name, key), _value(each, item)) for name, each in value.items()]
    return _PRIMITIVES[kind[0]][1](value)

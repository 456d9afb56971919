"""Random Parquet files, with values at the edges of each width and the options of two writers."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

from bench.peers.duckdb_connection import connect

_DAYS = (-719_162, 2_932_896)  # the years 1 to 9999
_PREFIXES = ["", "é", "longer than twelve bytes "]
_SPANS = [0, 1, 6, 1000, *(2**bits + off for bits in (8, 16, 32) for off in (-2, -1, 0, 1)), 2**63, 2**64, 2**128]


@dataclass(frozen=True)
class Kind:
    """Its values are made from whole numbers within `limits`."""

    type: pa.DataType
    sql: str
    limits: tuple[int, int]

    def array(self, numbers: list[int | None]) -> pa.Array:
        if self.type == pa.string():
            return pa.array([n if n is None else _PREFIXES[n % 3] + str(n or "") for n in numbers], self.type)
        if pa.types.is_decimal(self.type):
            return pa.array(numbers, pa.decimal128(self.type.precision, 0)).view(self.type)
        return pa.array(numbers, self.type)


def _decimal(digits: int, scale: int) -> Kind:
    return Kind(pa.decimal128(digits, scale), f"DECIMAL({digits}, {scale})", (1 - 10**digits, 10**digits - 1))


def _timestamp(unit: str, per_second: int, zone: str | None = None) -> Kind:
    limits = (_DAYS[0] * 86_400 * per_second, (_DAYS[1] + 1) * 86_400 * per_second - 1)
    return Kind(pa.timestamp(unit, zone), "TIMESTAMPTZ" if zone else "TIMESTAMP", limits)


KINDS = {
    **{f"i{n}": Kind(pa.type_for_alias(f"int{n}"), "BIGINT", (-(2**n) // 2, 2**n // 2 - 1)) for n in (8, 16, 32, 64)},
    **{f"u{n}": Kind(pa.type_for_alias(f"uint{n}"), "BIGINT", (0, 2**n - 1)) for n in (8, 16, 32)},
    "u64": Kind(pa.uint64(), "DECIMAL(20, 0)", (0, 2**64 - 1)),
    **{f"d{digits}": _decimal(digits, digits // 4) for digits in (2, 4, 9, 12, 18, 19, 25, 38)},
    "dated": Kind(pa.date32(), "DATE", _DAYS),
    "millis": _timestamp("ms", 10**3),
    "micros": _timestamp("us", 10**6),
    "zoned": _timestamp("us", 10**6, "UTC"),
    "nanos": Kind(pa.timestamp("ns"), "TIMESTAMP_NS", (-92 * 10**17, 92 * 10**17)),
    "words": Kind(pa.string(), "VARCHAR", (0, 10**6)),
}


def table(random: Random, rows: int, names: list[str]) -> pa.Table:
    """The column `id` numbers the rows."""
    columns = {name: KINDS[name].array(_with_nulls(random, _numbers(random, KINDS[name], rows))) for name in names}
    columns = {"id": pa.array(range(rows), pa.int64())} | columns
    fields = [pa.field(name, each.type, each.null_count > 0 or random.random() < 0.5) for name, each in columns.items()]
    return pa.table(columns, pa.schema(fields))


def _numbers(random: Random, kind: Kind, rows: int) -> list[int]:
    least, most = kind.limits
    span = min(random.choice(_SPANS), most - least)
    low = max(least, min(most - span, random.choice([least, most, 0, -span // 2, -span - 1, 2**31 - 3, 2**63 - 3])))
    count = random.choice([1, 5, 254, 255, 256, 2000, rows, rows])
    pool = [low, low + span, *(low + random.randint(0, span) for _ in range(count))]
    numbers = _runs(random, pool, rows) if random.random() < 0.25 else random.choices(pool, k=rows)
    # The last keeps a dictionary small at first, and then overflows it.
    return random.choice([numbers, numbers, sorted(numbers), [low] * (rows // 2) + numbers[rows // 2 :]])


def _with_nulls(random: Random, numbers: list[int]) -> list[int | None]:
    rows = len(numbers)
    share = random.choice([0, 0, 0, 0.001, 0.1, 0.5, 0.99, 1, "runs", "runs"])
    gaps = _runs(random, [True, False], rows) if share == "runs" else [random.random() < share for _ in numbers]
    return [None if gap else number for gap, number in zip(gaps, numbers, strict=True)]


def _runs(random: Random, pool: list[int], rows: int) -> list[int]:
    values = []
    while len(values) < rows:
        values += [random.choice(pool)] * random.choice([1, 7, 8, 9, 64, 505, rows // 5])
    return values[:rows]


def write_with_pyarrow(random: Random, rows: pa.Table, file: Path, **fixed: object) -> None:
    as_integers = random.random() < 0.6
    encodings = {}
    for field in rows.schema:
        others = ["PLAIN", "DELTA_BINARY_PACKED", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
        if field.type == pa.string():
            others = ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]
        elif pa.types.is_decimal(field.type) and not (as_integers and field.type.precision <= 18):
            others = ["PLAIN", "PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]
        if random.random() < (0.2 if field.type == pa.string() else 0.5):
            encodings[field.name] = random.choice(others)
    options = {
        "use_dictionary": [name for name in rows.column_names if name not in encodings],
        "column_encoding": encodings,
        "store_decimal_as_integer": as_integers,
        "data_page_version": random.choice(["1.0", "2.0"]),
        "dictionary_pagesize_limit": random.choice([300, 5000, 2**20, 2**20]),
        "data_page_size": random.choice([1, 500, 2**20]),
        "write_batch_size": random.choice([13, 100, 1024]),
        "max_rows_per_page": random.choice([20_000, 2**20]),
        "row_group_size": random.choice([len(rows), len(rows), len(rows) * 19 // 20 + 1]),
        "write_statistics": random.random() < 0.7,
        "write_page_index": random.random() < 0.5,
        "compression": random.choice(["none", "snappy", "zstd", "gzip", "lz4", "brotli"]),
        "store_schema": random.random() < 0.5,
    } | fixed
    print(options)
    pq.write_table(rows, file, **options)


def write_with_duckdb(random: Random, rows: pa.Table, file: Path) -> None:
    options = {
        "PARQUET_VERSION": random.choice(["V1", "V2"]),
        "COMPRESSION": random.choice(["uncompressed", "snappy", "zstd", "gzip", "lz4_raw"]),
        "DICTIONARY_SIZE_LIMIT": random.choice([0, 100, 100_000]),
        "ROW_GROUP_SIZE": random.choice([2048, 10**6]) if len(rows) < 100_000 else 10**6,
    }
    print(options)
    with connect(1, iceberg=False) as duckdb:
        duckdb.register("source", rows)
        duckdb.execute(f"COPY source TO '{file}' ({', '.join(f'{name} {value}' for name, value in options.items())})")

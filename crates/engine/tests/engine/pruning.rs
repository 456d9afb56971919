//! Pruning never changes a result: random filters, on every type under every transform that it takes.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::lake::Lake;

const FILTERS_PER_TABLE: usize = 16;
const TIME_TRANSFORMS: &[&str] = &["c", "bucket(3, c)", "year(c)", "month(c)", "day(c)", "hour(c)"];
const NUMBER_TRANSFORMS: &[&str] = &["c", "bucket(3, c)", "truncate(10, c)"];
const TIMESTAMPS: &[&str] = &[
    "1968-06-01 00:00:00",
    "1969-12-31 23:00:00",
    "1969-12-31 23:59:59.999999",
    "1970-01-01 00:00:00",
    "1970-01-01 00:59:59.999999",
    "2023-12-31 23:59:59.999999",
    "2024-01-01 00:00:00",
    "2024-02-29 12:00:00",
    "2024-03-01 00:00:00",
];

/// Tries `values`, which lie at the edges of the transforms, in a table for each transform and in one without.
fn check(seed: u64, data_type: &str, transforms: &[&str], values: &[&str]) {
    let (lake, mut random) = (Lake::new(), StdRng::seed_from_u64(seed));
    lake.run("SET TIME ZONE 'Asia/Kolkata'");
    let literal = |random: &mut StdRng| match values.get(random.random_range(0..=values.len())) {
        Some(value) if data_type.starts_with("FIXED") => format!("CAST(CAST('{value}' AS BLOB) AS {data_type})"),
        Some(value) => format!("CAST('{value}' AS {data_type})"),
        None => format!("CAST(NULL AS {data_type})"),
    };
    for (table, transform) in transforms.iter().chain(&["void(c)"]).enumerate() {
        lake.run(&format!(
            "CREATE TABLE t{table} (id INT, c {data_type}) PARTITIONED BY ({transform}) WITH ('format-version' = '3',
             'write.parquet.row-group-limit' = '4', 'write.parquet.page-row-limit' = '2', 'write.metadata.metrics.default' = '{}')",
            // Without column bounds, it is the partition values that prune.
            if transform.starts_with("void") || random.random() { "truncate(16)" } else { "none" }
        ));
        for (insert, rows) in [1, 2, 3, 12].into_iter().enumerate() {
            let rows: Vec<_> =
                (0..rows).map(|row| format!("({}, {})", insert * 100 + row, literal(&mut random))).collect();
            lake.run(&format!("INSERT INTO t{table} VALUES {}", rows.join(", ")));
        }
        let mut read = [0, 0];
        for round in 0..FILTERS_PER_TABLE {
            let filter = if round == 0 {
                format!("c = {}", literal(&mut random))
            } else {
                filter(&mut random, &literal, data_type == "VARCHAR", 2)
            };
            let [pruned, whole] = [true, false].map(|pruning| {
                lake.run(&format!("SET pruning = {pruning}"));
                let rows = lake.run(&format!("SELECT id, c FROM t{table} WHERE {filter} ORDER BY id"));
                read[usize::from(pruning)] += lake.last_query(["rows_read"])[0];
                rows
            });
            assert_eq!(pruned, whole, "{data_type}, {transform}: {filter}");
        }
        assert!(read[1] < read[0], "{data_type}, {transform}: nothing was pruned");
    }
}

fn filter(random: &mut StdRng, literal: &impl Fn(&mut StdRng) -> String, is_text: bool, depth: usize) -> String {
    let not = if random.random_ratio(1, 4) { "NOT " } else { "" };
    match random.random_range(0..if depth > 0 { 11 } else { 8 }) {
        0 => format!("c IS {not}NULL"),
        1 => format!("c {not}IN ({}, {}, {}, {})", literal(random), literal(random), literal(random), literal(random)),
        2 => format!("c {not}BETWEEN {} AND {}", literal(random), literal(random)),
        3 => format!("c IS {not}DISTINCT FROM {}", literal(random)),
        4 if is_text => format!("c {not}LIKE {} || '%'", literal(random)),
        4..8 => format!("c {} {}", ["=", "<>", "<", "<=", ">", ">="].choose(random).unwrap(), literal(random)),
        _ => {
            let (left, right) =
                (filter(random, literal, is_text, depth - 1), filter(random, literal, is_text, depth - 1));
            format!("{not}({left} {} {right})", ["AND", "OR"].choose(random).unwrap())
        }
    }
}

#[test]
fn integers_and_decimals() {
    check(1, "INT", NUMBER_TRANSFORMS, &["-2147483648", "-11", "-10", "-1", "0", "9", "10", "2147483647"]);
    check(
        2,
        "BIGINT",
        NUMBER_TRANSFORMS,
        &["-9223372036854775808", "-10", "-1", "0", "9", "10", "9223372036854775807"],
    );
    check(
        3,
        "DECIMAL(9,2)",
        NUMBER_TRANSFORMS,
        &["-1.29", "-0.11", "-0.10", "0", "0.09", "0.10", "1.28", "9999999.99"],
    );
    check(
        4,
        "DECIMAL(38,0)",
        NUMBER_TRANSFORMS,
        &["-99999999999999999999999999999999999990", "-1", "0", "255", "99999999999999999999999999999999999999"],
    );
}

#[test]
fn floats_and_booleans() {
    let floats = ["-inf", "-1.5", "-0.0", "0.0", "1.5", "inf", "NaN"];
    check(5, "FLOAT", &["c"], &floats);
    check(6, "DOUBLE", &["c"], &floats);
    check(7, "BOOLEAN", &["c"], &["true", "false"]);
}

#[test]
fn dates_and_times() {
    check(
        8,
        "DATE",
        &TIME_TRANSFORMS[..5],
        &["0001-01-01", "1969-12-01", "1969-12-31", "1970-01-01", "2024-02-29", "2024-03-01", "9999-12-31"],
    );
    check(9, "TIME", &TIME_TRANSFORMS[..2], &["00:00:00", "00:00:00.000001", "12:00:00", "23:59:59.999999"]);
}

#[test]
fn timestamps() {
    check(10, "TIMESTAMP", TIME_TRANSFORMS, TIMESTAMPS);
    check(11, "TIMESTAMPTZ", TIME_TRANSFORMS, TIMESTAMPS);
}

#[test]
fn nanosecond_timestamps() {
    check(12, "TIMESTAMP_NS", TIME_TRANSFORMS, TIMESTAMPS);
    check(13, "TIMESTAMPTZ_NS", TIME_TRANSFORMS, TIMESTAMPS);
}

#[test]
fn text_and_bytes() {
    let texts = [
        "",
        "a",
        "ab",
        "abc",
        "ac",
        "a\u{10ffff}z",
        "é",
        "日本語",
        "longer than any bound: 1",
        "longer than any bound: 2",
    ];
    let transforms = ["c", "bucket(3, c)", "truncate(2, c)"];
    check(14, "VARCHAR", &transforms, &texts);
    check(15, "BLOB", &transforms, &texts);
    check(16, "FIXED(2)", &transforms[..2], &["aa", "ab", "zz", "é"]);
    let uuids = [
        "00000000-0000-0000-0000-000000000000",
        "7fffffff-0000-0000-0000-000000000001",
        "F79C3E09-677C-4BBD-A479-3F349CB785E7",
    ];
    check(17, "UUID", &transforms[..2], &uuids);
}

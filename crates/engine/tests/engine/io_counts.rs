//! Guards speed by counting the requests, files and rows of typical statements.

use crate::lake::Lake;

const DAYS: u64 = 30;

/// One file for each day, in three manifests. Ids rise with the days, a hundred to each.
fn events() -> Lake {
    let mut lake = Lake::new();
    lake.run("CREATE TABLE events (id BIGINT, day DATE, note VARCHAR) PARTITIONED BY (day)");
    for start in [0, 1000, 2000] {
        lake.run(&format!("INSERT INTO events SELECT i, DATE '2026-01-01' + CAST(i // 100 AS INT), 'n' || i FROM range({start}, {start} + 1000) r (i)"));
    }
    lake.restart();
    lake
}

fn requests_and_files(lake: &Lake, sql: &str) -> [u64; 2] {
    lake.run(sql);
    lake.last_query(["storage_requests", "files_read"])
}

/// A counter of the first scan of `table` in the plan.
fn scan_metric(lake: &Lake, sql: &str, table: &str, metric: &str) -> String {
    let plan = lake.run(&format!("EXPLAIN ANALYZE {sql}")).concat().concat();
    let scan = plan.lines().find(|line| line.contains(&format!("table=home.default.{table},"))).unwrap();
    scan.split_once(&format!(" {metric}=")).unwrap().1.split([',', ']']).next().unwrap().to_owned()
}

#[test]
fn a_partition_filter_reads_one_manifest_and_one_file_and_then_nothing() {
    let (lake, sql) = (events(), "SELECT note FROM events WHERE day = DATE '2026-01-05'");
    assert_eq!(requests_and_files(&lake, sql), [3, 1]);
    assert_eq!(requests_and_files(&lake, sql), [0, 1]);
}

#[test]
fn column_bounds_find_one_file_and_count_needs_none() {
    let lake = events();
    assert_eq!(requests_and_files(&lake, "SELECT count(*) FROM events"), [1, 0]);
    assert_eq!(requests_and_files(&lake, "SELECT * FROM events WHERE id = 1234"), [4, 1]);
    assert_eq!(requests_and_files(&lake, "SELECT sum(length(note)) FROM events"), [DAYS - 1, DAYS]);
}

#[test]
fn browsing_reads_no_manifest() {
    let lake = events();
    for sql in [
        "SHOW TABLES",
        "DESCRIBE events",
        "SELECT * FROM information_schema.columns",
        "SELECT * FROM \"events$snapshots\"",
    ] {
        assert_eq!(requests_and_files(&lake, sql), [0, 0], "{sql}");
    }
}

#[test]
fn an_insert_writes_three_files_and_reads_the_last_manifest_list() {
    assert_eq!(requests_and_files(&events(), "INSERT INTO events VALUES (1, DATE '2026-01-01', 'x')"), [5, 0]);
}

#[test]
fn a_limit_and_a_top_k_stop_early() {
    let lake = events();
    for sql in ["SELECT * FROM events LIMIT 5", "SELECT * FROM events ORDER BY id LIMIT 5"] {
        let [_, files] = requests_and_files(&lake, sql);
        assert!((1..=4).contains(&files), "{sql} read {files} files");
    }
}

#[test]
fn a_join_prunes_the_files_and_rows_of_its_other_side() {
    let lake = events();
    lake.run("CREATE TABLE wanted AS SELECT * FROM (VALUES (1210), (1220)) v (id)");
    let sql = "SELECT note FROM events JOIN wanted USING (id)";
    assert_eq!(scan_metric(&lake, sql, "events", "files_pruned_at_run_time"), "29");
    assert_eq!(scan_metric(&lake, sql, "events", "rows_removed_by_runtime_filters"), "98");
}

#[test]
fn row_groups_and_pages_are_pruned() {
    let lake = Lake::new();
    lake.run("CREATE TABLE t WITH ('write.parquet.row-group-limit' = '400', 'write.parquet.page-row-limit' = '100') AS SELECT * FROM range(2000) r (i)");
    let sql = "SELECT * FROM t WHERE i = 950";
    assert_eq!(scan_metric(&lake, sql, "t", "row_groups_pruned"), "4");
    assert_eq!(scan_metric(&lake, sql, "t", "rows_pruned_by_pages"), "300");
    assert_eq!(scan_metric(&lake, sql, "t", "rows_removed_by_filter"), "99");
}

#[test]
fn a_bucket_is_found_by_its_hash() {
    let lake = Lake::new();
    lake.run("CREATE TABLE t PARTITIONED BY (bucket(8, i)) AS SELECT * FROM range(1000) r (i)");
    assert_eq!(requests_and_files(&lake, "SELECT * FROM t WHERE i = 500")[1], 1);
}

#[test]
fn the_second_read_of_a_column_needs_no_request() {
    let (lake, sql) = (events(), "SELECT max(note) FROM events WHERE id % 2 = 0");
    assert_eq!([sql; 3].map(|sql| requests_and_files(&lake, sql)[0]), [4 + DAYS, 0, 0]);
    assert_eq!(scan_metric(&lake, sql, "events", "columns_from_cache"), (2 * DAYS).to_string());
    assert_eq!(lake.run("SELECT entries FROM system.caches WHERE name = 'columns'"), [[(2 * DAYS).to_string()]]);
    lake.run("SET column_cache = false");
    assert_eq!(requests_and_files(&lake, sql)[0], DAYS);
}

#[test]
fn join_keys_reach_a_scan_through_another_join_and_an_aggregate() {
    let lake = events();
    lake.run("CREATE TABLE wanted AS SELECT * FROM (VALUES (1210), (1220)) v (id)");
    lake.run("CREATE TABLE ids AS SELECT id FROM events");
    let sql = "SELECT n FROM ids LEFT JOIN wanted w USING (id) JOIN (SELECT id, count(*) n FROM events GROUP BY id) USING (id) \
               WHERE ids.id IN (SELECT id FROM wanted)";
    assert_eq!(scan_metric(&lake, sql, "events", "files_pruned_at_run_time"), "29");
    assert_eq!(scan_metric(&lake, sql, "events", "rows_removed_by_runtime_filters"), "98");
}

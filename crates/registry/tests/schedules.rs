//! Schedules, on a clock that the test turns.
#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use lakemoor_registry::{Config, Registry, RegistryOptions, Run, RunStatus};
use lakemoor_storage::MetadataCache;

/// With one catalog, `c`, which is in the folder `lake`.
fn server(home: &Path, cron: &str, zone: &str) -> Arc<Registry> {
    let toml =
        format!("[catalogs.c]\ntype = 'sqlite'\npath = 'lake'\nrefresh = {{ cron = '{cron}', time_zone = '{zone}' }}");
    let options = RegistryOptions {
        home: home.to_owned(),
        configured: Config::parse(&home.join("lakemoor.toml"), &toml).unwrap().catalogs,
        secrets: Vec::new(),
        cache: MetadataCache::new(1 << 20),
        describe: |_| Box::pin(async { Ok(Vec::new()) }),
        is_server: true,
    };
    Registry::open(options).unwrap()
}

/// Returns all runs, once none is running.
fn tick(registry: &Registry, now: DateTime<Utc>) -> Vec<Run> {
    registry.start_due_refreshes(now);
    loop {
        let runs = registry.find("c").unwrap().runs().unwrap();
        if runs.iter().all(|run| run.status != RunStatus::Running) {
            return runs;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn time(text: &str) -> DateTime<Utc> {
    format!("{text}:00Z").parse().unwrap()
}

/// The runs after the first one, as days and times in UTC, while the clock moves a minute at a time.
fn runs_during(cron: &str, zone: &str, start: &str, hours: i64) -> Vec<String> {
    let home = tempfile::tempdir().unwrap();
    let registry = server(home.path(), cron, zone);
    let runs = (0..=hours * 60).fold(Vec::new(), |_, minute| tick(&registry, time(start) + TimeDelta::minutes(minute)));
    runs.iter().rev().skip(1).map(|run| run.started_at.format("%d %H:%M").to_string()).collect()
}

// In 2090, Berlin's clocks change on 26 March and 29 October at 01:00 UTC, and New York's go back on 5 November at 06:00.

#[test]
fn a_skipped_time_of_day_runs_as_the_gap_ends() {
    let runs = runs_during("30 2 * * *", "Europe/Berlin", "2090-03-25T00:00", 72);
    assert_eq!(runs, ["25 01:30", "26 01:00", "27 00:30"]);
}

#[test]
fn a_repeated_time_of_day_runs_once() {
    let runs = runs_during("30 2 * * *", "Europe/Berlin", "2090-10-28T00:00", 72);
    assert_eq!(runs, ["28 00:30", "29 00:30", "30 01:30"]);
    let runs = runs_during("0 1,13 * * *", "America/New_York", "2090-11-05T00:00", 24);
    assert_eq!(runs, ["05 05:00", "05 18:00"]);
}

#[test]
fn intervals_keep_their_length_when_clocks_change() {
    assert_eq!(runs_during("@hourly", "Europe/Berlin", "2090-03-25T23:30", 3), ["26 00:00", "26 01:00", "26 02:00"]);
    assert_eq!(runs_during("@hourly", "Europe/Berlin", "2090-10-28T23:30", 3), ["29 00:00", "29 01:00", "29 02:00"]);
    let runs = runs_during("*/15 * * * *", "Europe/Berlin", "2090-10-29T00:30", 1);
    assert_eq!(runs, ["29 00:45", "29 01:00", "29 01:15", "29 01:30"]);
}

#[test]
fn a_weekly_run_keeps_its_local_time() {
    assert_eq!(runs_during("0 6 * * MON", "Europe/Berlin", "2090-03-19T00:00", 9 * 24), ["20 05:00", "27 04:00"]);
}

#[test]
fn a_failed_run_is_tried_again_at_every_interval() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("lake"), "not a catalog, and long enough to be read as a database's header")
        .unwrap();
    let (registry, start) = (server(home.path(), "@hourly", "UTC"), time("2090-01-01T00:00"));
    let failures = (0..6 * 60).fold(Vec::new(), |_, minute| tick(&registry, start + TimeDelta::minutes(minute)));
    assert_eq!(failures.iter().map(|run| run.status).collect::<Vec<_>>(), [RunStatus::Failed; 6]);
    std::fs::remove_file(home.path().join("lake")).unwrap();
    assert_eq!(tick(&registry, start + TimeDelta::hours(6))[0].status, RunStatus::Succeeded);
}

#[test]
fn a_restart_makes_one_run_for_all_that_were_missed() {
    let home = tempfile::tempdir().unwrap();
    let (first, start) = (server(home.path(), "@daily", "UTC"), Utc::now());
    assert_eq!(tick(&first, start).len(), 1);
    drop(first);
    // The run's task lets go of the state a moment after the run has ended.
    let restarted = loop {
        let registry = server(home.path(), "@daily", "UTC");
        if !registry.find("c").unwrap().runs().unwrap().is_empty() {
            break registry;
        }
    };
    assert_eq!(tick(&restarted, start).len(), 1);
    let later = start + TimeDelta::days(30);
    assert_eq!([later; 3].map(|now| tick(&restarted, now).len()), [2; 3]);
}

//! What `/metrics` shows.

use std::time::Duration;

use lakemoor_core::{Error, ErrorKind, Result};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Protocol;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    statements: Family<Labels<2>, Counter>,
    seconds: Histogram,
    pub running: Level,
    pub queued: Level,
    sessions: Gauge,
    connections: Family<Labels<1>, Gauge>,
    pub failed_logins: Counter,
}

/// How many of something there are now.
#[derive(Default)]
pub struct Level(Gauge);

/// One of them, until it is dropped.
pub struct Counted(Gauge);

impl Level {
    pub fn count(&self) -> Counted {
        self.0.inc();
        Counted(self.0.clone())
    }

    pub fn get(&self) -> usize {
        self.0.get() as usize
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let (statements, running, queued, sessions, connections, failed_logins) = Default::default();
        let (registry, seconds) =
            (Registry::with_prefix("lakemoor"), Histogram::new(exponential_buckets(0.001, 4.0, 12)));
        let mut all = Self { registry, statements, seconds, running, queued, sessions, connections, failed_logins };
        let registry = &mut all.registry;
        registry.register("statements", "Statements that have ended", all.statements.clone());
        registry.register("statement_seconds", "How long they took, with their wait", all.seconds.clone());
        registry.register("statements_running", "Statements that run now", all.running.0.clone());
        registry.register("statements_queued", "Statements that wait for their turn", all.queued.0.clone());
        registry.register("sessions", "Open sessions", all.sessions.clone());
        registry.register("connections", "Open connections", all.connections.clone());
        registry.register("failed_logins", "Logins that were refused", all.failed_logins.clone());
        all
    }
}

impl Metrics {
    pub fn connections(&self, protocol: Protocol) -> Level {
        Level(self.connections.get_or_create(&[("protocol", protocol.name())]).clone())
    }

    pub fn statement_ended(&self, protocol: Protocol, error: Option<&Error>, took: Duration) {
        let outcome = match error.map(|error| error.kind) {
            None => "finished",
            Some(ErrorKind::Cancelled) => "cancelled",
            Some(_) => "failed",
        };
        self.statements.get_or_create(&[("protocol", protocol.name()), ("outcome", outcome)]).inc();
        self.seconds.observe(took.as_secs_f64());
    }

    pub fn text(&self, sessions: usize) -> Result<String> {
        self.sessions.set(sessions as i64);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map_err(Error::internal)?;
        Ok(text)
    }
}

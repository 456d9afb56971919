//! When a catalog is refreshed, and for how long its snapshot stands in for it.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use lakemoor_core::options::OptionType::{self, List, Text};
use lakemoor_core::options::{OptionSpec, Options, option};
use lakemoor_core::{Error, Result};
use serde::Serialize;
use utoipa::ToSchema;

const MAX_CRON_BYTES: usize = 512;
const INTERVALS_OF_AN_OUTAGE: usize = 2;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Schedule {
    /// Minute, hour, day, month and weekday, with an optional second in front.
    cron: String,
    /// An IANA name.
    #[schema(required = false, default = "UTC")]
    time_zone: &'static str,
    /// Only these are refreshed.
    pub schemas: Option<Vec<String>>,
    /// How old a snapshot may be to serve rows in an outage: by default two intervals, and with 0 it never does.
    #[serde(serialize_with = "in_words")]
    #[schema(value_type = Option<String>)]
    max_snapshot_age: Option<Duration>,
    #[serde(skip)]
    pattern: Cron,
    #[serde(skip)]
    zone: Tz,
}

fn in_words<S: serde::Serializer>(age: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    let words = |age: Duration| if age.is_zero() { "0".into() } else { humantime::format_duration(age).to_string() };
    age.map(words).serialize(serializer)
}

impl Schedule {
    pub(crate) const OPTIONS: &[OptionSpec] = &[
        option("cron", Text),
        option("time_zone", Text),
        option("schemas", List),
        option("max_snapshot_age", OptionType::Duration),
    ];

    pub(crate) fn new(options: &Options) -> Result<Self> {
        let invalid = |cause: &str| {
            Error::invalid(format!("option \"cron\" {cause}"))
                .hint("It is minute, hour, day, month and weekday, as in \"0 6 * * MON-FRI\" or \"*/15 * * * *\".")
        };
        let cron = options.text("cron").map(str::trim).ok_or_else(|| invalid("is missing"))?;
        if cron.len() > MAX_CRON_BYTES {
            return Err(invalid(&format!("is longer than {MAX_CRON_BYTES} bytes")));
        }
        // As in Vixie cron, a list of hours names times of day, each of which comes once when clocks change.
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let pattern = parser.parse(cron).map_err(|error| invalid(&format!("is not valid: {cron:?} ({error})")))?;
        let name = options.text("time_zone").unwrap_or("UTC").trim();
        let zone = TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::invalid("option \"time_zone\" names no time zone")
                .suggest(name, TZ_VARIANTS.map(Tz::name))
                .hint("Give an IANA name, such as Europe/Berlin.")
        })?;
        let schedule = Self {
            cron: cron.to_owned(),
            time_zone: zone.name(),
            schemas: options.list("schemas").filter(|schemas| !schemas.is_empty()).map(<[_]>::to_vec),
            max_snapshot_age: options.duration("max_snapshot_age"),
            pattern,
            zone,
        };
        schedule.next_after(Utc::now()).map(|_| schedule).ok_or_else(|| invalid("names a day that never comes"))
    }

    pub fn next_after(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let time = time.with_nanosecond(0)?.with_timezone(&self.zone);
        self.pattern.find_next_occurrence(&time, false).ok().map(|next| next.to_utc())
    }

    pub fn times_after(&self, time: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
        std::iter::successors(self.next_after(time), |last| self.next_after(*last))
    }

    pub(crate) fn bridges_outages(&self) -> bool {
        self.max_snapshot_age != Some(Duration::ZERO)
    }

    /// When a snapshot stops serving rows.
    pub(crate) fn end_of_use(&self, taken_at: DateTime<Utc>) -> DateTime<Utc> {
        match self.max_snapshot_age {
            None => self.times_after(taken_at).nth(INTERVALS_OF_AN_OUTAGE - 1).unwrap_or(taken_at),
            Some(age) => TimeDelta::from_std(age)
                .ok()
                .and_then(|age| taken_at.checked_add_signed(age))
                .unwrap_or(DateTime::<Utc>::MAX_UTC),
        }
    }
}

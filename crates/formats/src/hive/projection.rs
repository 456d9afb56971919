//! Athena's partition projection: the partitions follow from the table's parameters, and the catalog has none.

use arrow::datatypes::DataType;
use chrono::{Datelike, Months, NaiveDateTime, TimeDelta, Timelike, Utc};
use itertools::Itertools;
use lakemoor_catalog::{Descriptor, HiveTable, KeyTest, Partition, PartitionFilter};
use lakemoor_core::{Error, Result, time_patterns};
use lakemoor_storage::join;

use super::partitions::Filter;

const MAX_VALUES: usize = 2_000_000;
const MAX_PARTITIONS: usize = 200_000;

pub struct Projection<'a> {
    pub table: &'a HiveTable,
    pub whole: Descriptor,
    pub filter: &'a Filter<'a>,
}

/// A key's value, and how it stands in a path.
type Projected = (String, String);

fn too_many(what: &str, limit: usize) -> Error {
    Error::invalid(format!("its partition projection has over {limit} {what}")).hint("Filter on the partition keys.")
}

fn add(time: NaiveDateTime, count: i64, unit: &str) -> Option<NaiveDateTime> {
    let months = |each: i64| match u32::try_from(count.checked_mul(each)?.unsigned_abs()).ok().map(Months::new)? {
        months if count < 0 => time.checked_sub_months(months),
        months => time.checked_add_months(months),
    };
    let millis = match unit.trim().to_uppercase().trim_end_matches('S') {
        "YEAR" => return months(12),
        "MONTH" => return months(1),
        "WEEK" => 604_800_000,
        "DAY" => 86_400_000,
        "HOUR" => 3_600_000,
        "MINUTE" => 60_000,
        "SECOND" => 1000,
        "MILLI" | "MILLISECOND" => 1,
        _ => return None,
    };
    time.checked_add_signed(TimeDelta::try_milliseconds(count.checked_mul(millis)?)?)
}

impl Projection<'_> {
    pub fn partitions(&self) -> Result<Vec<Partition>> {
        let by_key: Vec<_> = (0..self.filter.keys.len()).map(|key| self.matching_values(key)).try_collect()?;
        if by_key.iter().map(Vec::len).fold(1, usize::saturating_mul) > MAX_PARTITIONS {
            return Err(too_many("partitions that the query may read", MAX_PARTITIONS));
        }
        let all = by_key.iter().multi_cartesian_product().collect_vec();
        let values = all.iter().map(|row| row.iter().map(|(value, _)| value.clone()).collect_vec()).collect_vec();
        let kept = self.filter.keep(&values)?.into_iter().zip(all.iter().zip(values)).filter(|(keep, _)| *keep);
        let partition = |(_, (row, values)): (bool, (&Vec<&Projected>, _))| {
            Ok(Partition { values, descriptor: Descriptor { location: self.location(row)?, ..self.whole.clone() } })
        };
        kept.map(partition).collect()
    }

    fn location(&self, row: &[&Projected]) -> Result<String> {
        let mut steps = self.filter.keys.iter().map(|key| key.field.name()).zip(row.iter().map(|(_, step)| step));
        let Some(template) = self.table.parameter("storage.location.template") else {
            return Ok(
                steps.fold(self.whole.location.clone(), |folder, (key, step)| join(&folder, &format!("{key}={step}")))
            );
        };
        steps.try_fold(template.to_owned(), |location, (key, step)| match format!("${{{key}}}") {
            placeholder if template.contains(&placeholder) => Ok(location.replace(&placeholder, step)),
            placeholder => Err(Error::corrupt(format!("its storage.location.template lacks {placeholder}"))),
        })
    }

    fn matching_values(&self, key: usize) -> Result<Vec<Projected>> {
        let name = self.filter.keys[key].field.name();
        let invalid = || Error::corrupt(format!("its partition projection for \"{name}\" is incomplete or not valid"));
        let values = self.values(key)?.ok_or_else(invalid)?.take(MAX_VALUES + 1).collect_vec();
        if values.len() > MAX_VALUES {
            return Err(too_many(&format!("values for \"{name}\""), MAX_VALUES));
        }
        let rows = values.iter().map(|(value, _)| vec![value.clone()]).collect_vec();
        let keep = self.filter.keep_by(&self.filter.keys[key..=key], &rows)?;
        Ok(values.into_iter().zip(keep).filter_map(|(value, keep)| keep.then_some(value)).unique().collect())
    }

    fn setting(&self, key: usize, part: &str) -> Option<&str> {
        self.table.parameter(&format!("projection.{}.{part}", self.filter.keys[key].field.name()))
    }

    /// The values that the query spells out for the key.
    fn asked(&self, key: usize) -> Option<&Vec<String>> {
        self.filter.conditions().iter().filter(|condition| condition.key == key).find_map(|condition| match &condition
            .test
        {
            KeyTest::In(values) => Some(values),
            KeyTest::Compare(..) => None,
        })
    }

    fn values(&self, key: usize) -> Result<Option<Box<dyn Iterator<Item = Projected> + '_>>> {
        let as_it_is = |value: &str| (value.to_owned(), value.to_owned());
        Ok(match self.setting(key, "type").unwrap_or_default().to_lowercase().as_str() {
            "enum" => self.setting(key, "values").map(|values| Box::new(values.split(',').map(as_it_is)) as _),
            "integer" => self.integers(key),
            "date" => self.dates(key, time_patterns::from_java(self.setting(key, "format").unwrap_or_default())?),
            "injected" => {
                let name = self.filter.keys[key].field.name();
                let missing = || {
                    Error::invalid(format!("its key \"{name}\" is injected, so the query must give its value"))
                        .hint(format!("Add WHERE {name} = '...'."))
                };
                // A value is one step of the path, and must not lead to another folder.
                let values = self
                    .asked(key)
                    .ok_or_else(missing)?
                    .iter()
                    .filter(|value| !value.split('/').any(|step| step.trim_matches('.').is_empty()));
                Some(Box::new(values.map(move |value| as_it_is(value))))
            }
            _ => None,
        })
    }

    fn integers(&self, key: usize) -> Option<Box<dyn Iterator<Item = Projected> + '_>> {
        let number = |text: &str| text.trim().parse::<i64>().ok();
        let (first, last) =
            self.setting(key, "range")?.split_once(',').and_then(|(first, last)| number(first).zip(number(last)))?;
        let step = self.setting(key, "interval").map_or(Some(1), number).filter(|step| *step > 0)?;
        let width =
            usize::try_from(self.setting(key, "digits").map_or(Some(0), number)?).ok().filter(|width| *width <= 64)?;
        let spelled = move |number: i64| (format!("{number:0width$}"), format!("{number:0width$}"));
        let is_member = move |number: &i64| {
            (first..=last).contains(number) && number.abs_diff(first).is_multiple_of(step.unsigned_abs())
        };
        Some(match self.asked(key) {
            Some(values) => {
                Box::new(values.iter().filter_map(move |value| number(value)).filter(is_member).map(spelled))
            }
            None => Box::new((first..=last).step_by(step as usize).map(spelled)),
        })
    }

    fn dates(&self, key: usize, pattern: String) -> Option<Box<dyn Iterator<Item = Projected> + '_>> {
        let bound = |text: &str| {
            let Some(offset) = text.to_uppercase().replace(' ', "").strip_prefix("NOW").map(str::to_owned) else {
                return time_patterns::parse(text.trim(), &pattern);
            };
            let (count, unit) = offset.split_at(offset.find(char::is_alphabetic).unwrap_or(offset.len()));
            let now = Utc::now().naive_utc().with_nanosecond(0)?;
            let time = if offset.is_empty() { now } else { add(now, count.parse().ok()?, unit)? };
            // Down to the precision of the pattern, where that can be told from its text.
            let whole = time_patterns::parse(&time.and_utc().format(&pattern).to_string(), &pattern);
            Some(whole.filter(|whole| whole.year() == time.year()).unwrap_or(time))
        };
        let (first, last) =
            self.setting(key, "range")?.split_once(',').and_then(|(first, last)| bound(first).zip(bound(last)))?;
        let has = |letters: &str| {
            pattern.split('%').skip(1).any(|part| part.trim_start_matches('-').starts_with(|c| letters.contains(c)))
        };
        let finest =
            [("S", "SECONDS"), ("M", "MINUTES"), ("HI", "HOURS"), ("dj", "DAYS"), ("mbB", "MONTHS"), ("Yy", "YEARS")];
        let unit = self
            .setting(key, "interval.unit")
            .or(finest.into_iter().find(|(letters, _)| has(letters)).map(|(_, unit)| unit))?;
        let step = self
            .setting(key, "interval")
            .map_or(Some(1), |step| step.trim().parse::<i64>().ok())
            .filter(|step| *step > 0)?;
        add(first, step, unit)?;
        let times =
            (0..).map_while(move |count: i64| add(first, count.checked_mul(step)?, unit).filter(|time| *time <= last));
        let kind = self.filter.keys[key].data_type();
        Some(Box::new(times.map(move |time| {
            let step = time.and_utc().format(&pattern).to_string();
            match kind {
                DataType::Date32 => (time.date().to_string(), step),
                DataType::Timestamp(..) => (time.to_string(), step),
                _ => (step.clone(), step),
            }
        })))
    }
}

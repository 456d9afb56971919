use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use lakemoor_core::{ErrorKind, Result};
use serde_json::{Value, json};

use super::api::{GlueApi, Place};
use super::descriptor;
use crate::{HiveColumn, HiveTable, KeyCondition, KeyTest, Partition, PartitionFilter, Partitions};

const MAX_EXPRESSION_CHARS: usize = 2048;
const PAGE: usize = 1000;
const SEGMENTS: usize = 10;
/// Glue may compare the stored text, where `01` stands for 1.
const PADDED_WIDTHS: std::ops::RangeInclusive<usize> = 1..=10;

pub struct GluePartitions {
    pub api: Arc<GlueApi>,
    pub place: Place,
    pub table: Arc<HiveTable>,
}

impl fmt::Debug for GluePartitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

/// `None` where Glue might understand it otherwise than we do.
fn clause(key: &HiveColumn, test: &KeyTest) -> Option<String> {
    let is_plain = |value: &&String| !value.is_empty() && !value.contains(['\'', '\\']);
    let (name, is_date) = (&key.name, key.kind == "date");
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(())?;
    let values = match test {
        KeyTest::Compare(operator, value) => {
            // Only digits sort alike in every collation.
            let is_ordered = (key.is_text() || is_date) && value.chars().all(|c| c.is_ascii_digit() || c == '-');
            return (is_ordered && !value.is_empty()).then(|| format!("{name} {operator} '{value}'"));
        }
        KeyTest::In(values) if key.is_text() || is_date => {
            values.iter().map(|value| Some(value).filter(is_plain).cloned()).collect::<Option<_>>()?
        }
        KeyTest::In(values) if key.kind.ends_with("int") => {
            let numbers = values.iter().map(|value| value.parse::<i64>().ok()).collect::<Option<Vec<_>>>()?;
            let mut spellings: Vec<_> =
                numbers.iter().flat_map(|number| PADDED_WIDTHS.map(move |width| format!("{number:0width$}"))).collect();
            spellings.dedup();
            spellings
        }
        KeyTest::In(_) => return None,
    };
    match &values[..] {
        [] => None,
        [value] => Some(format!("{name} = '{value}'")),
        _ => Some(format!("{name} IN ('{}')", values.join("', '"))),
    }
}

impl GluePartitions {
    fn expression(&self, conditions: &[KeyCondition]) -> String {
        let clauses = conditions
            .iter()
            .filter_map(|condition| clause(&self.table.partition_keys[condition.key], &condition.test));
        clauses.fold(String::new(), |all, clause| {
            let longer = if all.is_empty() { clause } else { format!("{all} AND {clause}") };
            if longer.len() <= MAX_EXPRESSION_CHARS { longer } else { all }
        })
    }

    /// Most listings fit one page. A longer one starts again in segments, which are read side by side.
    async fn fetch(&self, expression: &str) -> Result<Vec<Value>> {
        let mut body = json!({ "DatabaseName": self.place.database, "TableName": self.table.name, "MaxResults": PAGE });
        if !expression.is_empty() {
            body["Expression"] = expression.into();
        }
        let mut first = self.api.read(&self.place, "GetPartitions", body.clone()).await?;
        if first.get("NextToken").and_then(Value::as_str).is_none_or(str::is_empty) {
            return Ok(if let Some(Value::Array(all)) = first.remove("Partitions") { all } else { Vec::new() });
        }
        let segment = |number| {
            body["Segment"] = json!({ "SegmentNumber": number, "TotalSegments": SEGMENTS });
            self.api.list(&self.place, "GetPartitions", body.clone(), "Partitions")
        };
        Ok(try_join_all((0..SEGMENTS).map(segment)).await?.into_iter().flatten().collect())
    }
}

#[async_trait]
impl Partitions for GluePartitions {
    async fn list(&self, filter: &dyn PartitionFilter) -> Result<Vec<Partition>> {
        let expression = self.expression(filter.conditions());
        let listed = match self.fetch(&expression).await {
            // A key named like a keyword, or a stored value that is not of the key's type, makes Glue reject it.
            Err(error) if error.kind == ErrorKind::Invalid && !expression.is_empty() => self.fetch("").await?,
            listed => listed?,
        };
        let values_of = |partition: &Value| -> Vec<String> {
            partition["Values"].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
        };
        let values: Vec<_> = listed.iter().map(values_of).collect();
        // A service that ignores segments gives each partition ten times.
        let (keep, mut seen) = (filter.keep(&values)?, std::collections::HashSet::new());
        let kept =
            listed.iter().zip(values).zip(keep).filter(|((_, values), keep)| *keep && seen.insert(values.clone()));
        Ok(kept
            .map(|((partition, values), _)| Partition {
                values,
                descriptor: descriptor(&partition["StorageDescriptor"]),
            })
            .collect())
    }
}

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakemoor_core::{Error, ErrorKind, Result};
use pilota::FastStr;

use super::calls::{Metastore, text};
use super::descriptor;
use crate::{
    CONCURRENT_LOOKUPS, HiveTable, KeyCondition, KeyTest, Partition, PartitionFilter, Partitions, partition_pairs,
};

const PARTITIONS_PER_CALL: usize = 300;

/// Names are cheap and have no limit, so they are listed and pruned first.
pub struct HmsPartitions {
    pub metastore: Arc<Metastore>,
    pub database: String,
    pub table: Arc<HiveTable>,
}

impl fmt::Debug for HmsPartitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HmsPartitions").finish_non_exhaustive()
    }
}

impl HmsPartitions {
    /// For each key, the one value that it must have, or nothing.
    fn pattern(&self, conditions: &[KeyCondition]) -> Vec<FastStr> {
        let mut pattern = vec![FastStr::empty(); self.table.partition_keys.len()];
        // The server matches text with a pattern: `01` would not be 1, and most signs would be wildcards.
        let is_plain = |value: &String| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        for KeyCondition { key, test } in
            conditions.iter().filter(|condition| self.table.partition_keys[condition.key].is_text())
        {
            if let KeyTest::In(values) = test
                && let [value] = &values[..]
                && is_plain(value)
            {
                pattern[*key] = text(value);
            }
        }
        pattern
    }
}

#[async_trait]
impl Partitions for HmsPartitions {
    async fn list(&self, filter: &dyn PartitionFilter) -> Result<Vec<Partition>> {
        let (database, table) = (self.database.as_str(), self.table.name.as_str());
        let names = self.metastore.partition_names(database, table, self.pattern(filter.conditions())).await?;
        let values: Vec<Vec<_>> =
            names.iter().map(|name| partition_pairs(name).map(|(_, value)| value).collect()).collect();
        let kept: Vec<_> =
            names.into_iter().zip(filter.keep(&values)?).filter_map(|(name, keep)| keep.then_some(name)).collect();
        let calls: Vec<_> =
            kept.chunks(PARTITIONS_PER_CALL).map(|names| self.metastore.partitions(database, table, names)).collect();
        let partitions = stream::iter(calls).buffered(CONCURRENT_LOOKUPS).try_concat().await?;
        if partitions.len() != kept.len() {
            let message = format!("the metastore named {} partitions, and then gave {}", kept.len(), partitions.len());
            return Err(Error::new(ErrorKind::Unavailable, message).hint("If some were being dropped, try again."));
        }
        let convert = |partition: hive_metastore::Partition| Partition {
            values: partition.values.into_iter().flatten().map(Into::into).collect(),
            descriptor: descriptor(partition.sd.as_ref()),
        };
        Ok(partitions.into_iter().map(convert).collect())
    }
}

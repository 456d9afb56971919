//! A Hive table's partitions, pruned at the metastore as far as is safe, and then by the caller.

use std::fmt::Debug;

use async_trait::async_trait;
use lakemoor_core::Result;
use percent_encoding::percent_decode_str;

use super::Descriptor;

#[derive(Clone, Debug)]
pub struct Partition {
    /// As they are stored, in the order of the table's keys.
    pub values: Vec<String>,
    pub descriptor: Descriptor,
}

/// What a query says of one key. A metastore may use it or not.
#[derive(Clone, Debug)]
pub struct KeyCondition {
    /// Its position among the table's keys.
    pub key: usize,
    pub test: KeyTest,
}

#[derive(Clone, Debug)]
pub enum KeyTest {
    In(Vec<String>),
    /// With `<`, `<=`, `>` or `>=`.
    Compare(&'static str, String),
}

pub trait PartitionFilter: Send + Sync {
    fn conditions(&self) -> &[KeyCondition];

    /// For each partition's values, whether it may hold a matching row.
    fn keep(&self, partitions: &[Vec<String>]) -> Result<Vec<bool>>;
}

#[async_trait]
pub trait Partitions: Debug + Send + Sync {
    /// All those that the filter keeps, and no others.
    async fn list(&self, filter: &dyn PartitionFilter) -> Result<Vec<Partition>>;
}

/// The keys and values in a name or a path such as `k1=v1/k2=v2`. Steps without a key are left out.
pub fn partition_pairs(name: &str) -> impl Iterator<Item = (String, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into);
    name.split('/').filter_map(|step| step.split_once('=')).map(move |(key, value)| (decode(key), decode(value)))
}

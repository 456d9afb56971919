//! A query's filters, as a metastore and its partitions' text can be held against them.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column as ColumnExpr, Literal};
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use itertools::Itertools;
use lakemoor_catalog::{KeyCondition, KeyTest, PartitionFilter};
use lakemoor_core::Result;
use lakemoor_scan::{Column, Pruner};

use crate::file_list::{HIVE_NULL, partition_values};

pub struct Filter<'a> {
    pub keys: &'a [Column],
    pruner: &'a Pruner,
    conditions: Vec<KeyCondition>,
}

/// Only for the types whose values have one spelling.
fn spelled(value: &ScalarValue) -> Option<String> {
    let kind = value.data_type();
    (!value.is_null() && (kind.is_string() || kind.is_integer() || kind == DataType::Date32)).then(|| value.to_string())
}

impl<'a> Filter<'a> {
    pub fn new(keys: &'a [Column], pruner: &'a Pruner) -> Self {
        let key = |name: &str| keys.iter().position(|key| key.field.name() == name && !key.is_padded);
        let set = |set: LiteralGuarantee| {
            let values = set
                .literals
                .iter()
                .map(spelled)
                .sorted()
                .collect::<Option<_>>()
                .filter(|_| set.guarantee == Guarantee::In)?;
            Some(KeyCondition { key: key(&set.column.name)?, test: KeyTest::In(values) })
        };
        let comparison = |conjunct: &std::sync::Arc<dyn PhysicalExpr>| {
            let binary = conjunct.downcast_ref::<BinaryExpr>()?;
            let signs = [(Operator::Lt, "<"), (Operator::LtEq, "<="), (Operator::Gt, ">"), (Operator::GtEq, ">=")];
            let (_, sign) = signs.into_iter().find(|(operator, _)| operator == binary.op())?;
            let test = KeyTest::Compare(sign, spelled(binary.right().downcast_ref::<Literal>()?.value())?);
            Some(KeyCondition { key: key(binary.left().downcast_ref::<ColumnExpr>()?.name())?, test })
        };
        let sets = pruner.conjuncts().iter().flat_map(LiteralGuarantee::analyze).filter_map(set);
        Self { keys, pruner, conditions: sets.chain(pruner.conjuncts().iter().filter_map(comparison)).collect() }
    }

    pub fn typed(&self, partitions: &[Vec<String>]) -> Result<RecordBatch> {
        typed(self.keys, partitions)
    }

    /// Like [`PartitionFilter::keep`], for the values of some of the keys.
    pub fn keep_by(&self, keys: &[Column], partitions: &[Vec<String>]) -> Result<Vec<bool>> {
        Ok(self.pruner.keep_partitions(&typed(keys, partitions)?).values().iter().collect())
    }
}

fn typed(keys: &[Column], partitions: &[Vec<String>]) -> Result<RecordBatch> {
    let texts = partitions
        .iter()
        .map(|values| values.iter().map(|value| Some(value).filter(|value| *value != HIVE_NULL)).collect_vec());
    partition_values(keys, &texts.collect_vec())
}

impl PartitionFilter for Filter<'_> {
    fn conditions(&self) -> &[KeyCondition] {
        &self.conditions
    }

    fn keep(&self, partitions: &[Vec<String>]) -> Result<Vec<bool>> {
        self.keep_by(self.keys, partitions)
    }
}

//! One test for manifests, files, row groups and pages: can a row within these bounds pass the filter?

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, filter, nullif};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Schema, UInt64Type};
use arrow::error::ArrowError;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{self, ScalarValue};
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use crate::Column;

/// A longer `IN` list costs more to test than it tends to save.
const MAX_PRUNED_IN_LIST: usize = 256;

/// One column's bounds in each of several containers. NULL means "not known". Bounds need not be tight.
#[derive(Clone, Debug)]
pub struct Zone {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
}

impl Zone {
    pub fn unknown(data_type: &DataType, len: usize) -> Self {
        Self {
            min: new_null_array(data_type, len),
            max: new_null_array(data_type, len),
            nulls: UInt64Array::new_null(len),
        }
    }

    /// Makes a writer's floating-point bounds safe. They leave out NaN, which sorts above every number,
    /// and they may take either zero for the other.
    pub fn allowing_for_nan(self, may_hold_nan: &BooleanArray) -> Result<Self, ArrowError> {
        macro_rules! widen {
            ($float:ty, $bounds:expr, $zero:expr) => {
                Arc::new($bounds.as_primitive::<$float>().unary_opt::<_, $float>(|bound| {
                    (!bound.is_nan()).then_some(if bound == 0.0 { $zero } else { bound })
                })) as ArrayRef
            };
        }
        let (min, max) = match self.min.data_type() {
            DataType::Float32 => (widen!(Float32Type, self.min, -0.0), widen!(Float32Type, self.max, 0.0)),
            DataType::Float64 => (widen!(Float64Type, self.min, -0.0), widen!(Float64Type, self.max, 0.0)),
            _ => return Ok(self),
        };
        Ok(Self { min, max: nullif(&max, may_hold_nan)?, nulls: self.nulls })
    }

    pub fn filter(&self, keep: &BooleanArray) -> Result<Self, ArrowError> {
        let nulls = filter(&self.nulls, keep)?.as_primitive::<UInt64Type>().clone();
        Ok(Self { min: filter(&self.min, keep)?, max: filter(&self.max, keep)?, nulls })
    }

    pub fn concat(data_type: &DataType, zones: &[Self]) -> Result<Self, ArrowError> {
        if zones.is_empty() {
            return Ok(Self::unknown(data_type, 0));
        }
        let all = |part: fn(&Self) -> &dyn Array| concat(&zones.iter().map(part).collect::<Vec<_>>());
        let nulls = all(|zone| &zone.nulls)?.as_primitive::<UInt64Type>().clone();
        Ok(Self { min: all(|zone| &zone.min)?, max: all(|zone| &zone.max)?, nulls })
    }

    pub(crate) fn slice(&self, start: usize, len: usize) -> Self {
        Self { min: self.min.slice(start, len), max: self.max.slice(start, len), nulls: self.nulls.slice(start, len) }
    }
}

/// A row of containers, and what is known of their contents.
pub trait Zones {
    /// How many rows each container has.
    fn rows(&self) -> UInt64Array;

    /// In the column's own type.
    fn zone(&self, column: &Column) -> Option<Zone>;

    /// For each container, whether it certainly holds none of `values`. This is how hash buckets prune.
    fn lacks(&self, _column: &Column, _values: &[&ScalarValue]) -> Option<Vec<bool>> {
        None
    }
}

/// Zones that a function looks up.
pub(crate) struct ZonesFrom<F>(pub UInt64Array, pub F);

impl<F: Fn(&Column) -> Option<Zone>> Zones for ZonesFrom<F> {
    fn rows(&self) -> UInt64Array {
        self.0.clone()
    }

    fn zone(&self, column: &Column) -> Option<Zone> {
        self.1(column)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Pruner {
    predicate: Option<Arc<PruningPredicate>>,
    conjuncts: Vec<Arc<dyn PhysicalExpr>>,
    /// The columns that the filters read.
    columns: Vec<Column>,
}

impl Pruner {
    /// `filters` are over the whole table, whose columns are `table`.
    pub(crate) fn new(table: &[Column], filters: impl IntoIterator<Item = Arc<dyn PhysicalExpr>>) -> Self {
        let schema = Column::schema(table);
        let conjuncts =
            filters.into_iter().flat_map(|filter| split_conjunction(&filter).into_iter().cloned().collect::<Vec<_>>());
        let conjuncts: Vec<_> = conjuncts.collect();
        let ordered = conjuncts.iter().filter(|conjunct| casts_keep_order(conjunct, &schema)).cloned();
        let Some(filter) = conjunction_opt(ordered) else { return Self { conjuncts, ..Self::default() } };
        let columns =
            crate::filter::positions_in(&filter).into_iter().map(|position| table[position].clone()).collect();
        let builder = PruningPredicateBuilder::new().with_file_schema(schema);
        Self { predicate: builder.with_max_in_list_size(MAX_PRUNED_IN_LIST).build(filter), conjuncts, columns }
    }

    pub(crate) fn columns(&self) -> &[Column] {
        if self.predicate.is_some() { &self.columns } else { &[] }
    }

    /// The conditions that every matching row meets.
    pub fn conjuncts(&self) -> &[Arc<dyn PhysicalExpr>] {
        &self.conjuncts
    }

    /// For each partition, whether it may hold a matching row. Its values are exact, so any filter on them alone decides.
    pub fn keep_partitions(&self, values: &RecordBatch) -> BooleanArray {
        let verdict = |conjunct: &Arc<dyn PhysicalExpr>| {
            let rebound = reassign_expr_columns(conjunct.clone(), values.schema_ref())
                .ok()
                .filter(|rebound| !is_volatile(rebound))?;
            let passed = rebound.evaluate(values).ok()?.into_array(values.num_rows()).ok()?;
            let passed = passed.as_boolean_opt()?;
            Some(passed.nulls().map_or(passed.values().clone(), |valid| passed.values() & valid.inner()))
        };
        let all = BooleanBuffer::new_set(values.num_rows());
        BooleanArray::new(self.conjuncts.iter().filter_map(verdict).fold(all, |kept, passed| &kept & &passed), None)
    }

    /// For each container, whether it may hold a matching row.
    pub fn keep(&self, zones: &dyn Zones) -> Vec<bool> {
        let rows = zones.rows();
        let everything = vec![true; rows.len()];
        let Some(predicate) = &self.predicate else { return everything };
        let columns = self
            .columns
            .iter()
            .map(|column| (column, column.children.is_empty().then(|| zones.zone(column)).flatten()));
        // A cast may overflow on a bound that no row has. Reading is always right.
        predicate.prune(&Statistics { zones, columns: columns.collect(), rows }).unwrap_or(everything)
    }
}

/// DataFusion casts bounds as if every cast kept their order. One from a timestamp to a time does not.
fn casts_keep_order(filter: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    let is_instant = |kind: &DataType| matches!(kind, DataType::Date32 | DataType::Timestamp(..));
    let families: [&dyn Fn(&DataType) -> bool; 3] = [&DataType::is_numeric, &DataType::is_string, &is_instant];
    let reorders = |part: &Arc<dyn PhysicalExpr>| match &part.children()[..] {
        [operand] if part.is::<CastExpr>() || part.is::<TryCastExpr>() => {
            let (from, to) = (operand.data_type(schema)?, part.data_type(schema)?);
            Ok(!families.iter().any(|is_member| is_member(&from) && is_member(&to)))
        }
        _ => Ok(false),
    };
    filter.exists(reorders).is_ok_and(|reorders| !reorders)
}

struct Statistics<'a> {
    zones: &'a dyn Zones,
    columns: Vec<(&'a Column, Option<Zone>)>,
    rows: UInt64Array,
}

impl Statistics<'_> {
    fn named(&self, wanted: &common::Column) -> Option<&(&Column, Option<Zone>)> {
        self.columns.iter().find(|(column, _)| *column.field.name() == wanted.name)
    }
}

impl PruningStatistics for Statistics<'_> {
    fn min_values(&self, column: &common::Column) -> Option<ArrayRef> {
        Some(self.named(column)?.1.as_ref()?.min.clone())
    }

    fn max_values(&self, column: &common::Column) -> Option<ArrayRef> {
        Some(self.named(column)?.1.as_ref()?.max.clone())
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn null_counts(&self, column: &common::Column) -> Option<ArrayRef> {
        Some(Arc::new(self.named(column)?.1.as_ref()?.nulls.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.rows.clone()))
    }

    fn contained(&self, column: &common::Column, values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        let lacks = self.zones.lacks(self.named(column)?.0, &values.iter().collect::<Vec<_>>())?;
        Some(lacks.into_iter().map(|lacks| lacks.then_some(false)).collect())
    }
}

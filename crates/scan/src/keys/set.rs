//! A set of whole-number keys, and the filter that tests a column against it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type, Int64Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use itertools::Itertools;

use crate::cache::sift;

/// A bitmap with a bit for each value in the keys' range is exact, and is read in order where the keys come in order.
const ALWAYS_EXACT_BITS: u64 = 1 << 23;
const EXACT_BITS_PER_KEY: u64 = 64;
/// Otherwise keys are hashed to this many bits each, which lets a few others pass too.
const HASHED_BITS_PER_KEY: usize = 16;

#[derive(Debug)]
pub(crate) struct KeySet {
    /// `None` if it is empty.
    bounds: Option<(i64, i64)>,
    words: Vec<u64>,
    /// How far a hash is shifted to give a bit's position. `None` if the bitmap is exact.
    shift: Option<u32>,
}

fn hash(key: i64, shift: u32) -> u64 {
    key.cast_unsigned().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> shift
}

impl KeySet {
    pub fn holds(data_type: &DataType) -> bool {
        data_type.is_signed_integer() || *data_type == DataType::Date32
    }

    /// Leaves NULLs out, which match nothing.
    pub fn append(keys: &mut Vec<i64>, values: &ArrayRef) -> Option<()> {
        let values = cast(values, &DataType::Int64).ok()?;
        let values = values.as_primitive::<Int64Type>();
        if values.null_count() == 0 {
            keys.extend(values.values())
        } else {
            keys.extend(values.iter().flatten())
        }
        Some(())
    }

    pub fn new(keys: &[i64]) -> Self {
        let bounds = keys.iter().copied().min().zip(keys.iter().copied().max());
        let (least, span) = bounds.map_or((0, 0), |(least, greatest)| (least, greatest.abs_diff(least)));
        let is_exact = span < ALWAYS_EXACT_BITS.max(keys.len() as u64 * EXACT_BITS_PER_KEY);
        let bits = if is_exact {
            span as usize + 1
        } else {
            (keys.len() * HASHED_BITS_PER_KEY).next_power_of_two().max(1 << 16)
        };
        let (mut words, shift) = (vec![0; bits.div_ceil(64)], (!is_exact).then(|| 64 - bits.ilog2()));
        for key in keys {
            let bit = shift.map_or(key.wrapping_sub(least).cast_unsigned(), |shift| hash(*key, shift));
            words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        Self { bounds, words, shift }
    }

    /// For each value, whether it may be a key.
    fn test<T: Copy + Into<i64>>(&self, values: &[T]) -> BooleanBuffer {
        let (all, least) = (BooleanBuffer::new_set(values.len()), self.bounds.map_or(0, |(least, _)| least));
        let is_set = |bit: u64| self.words.get((bit / 64) as usize).is_some_and(|word| word >> (bit % 64) & 1 == 1);
        match self.shift {
            None => sift(values, &all, |value| is_set(value.into().wrapping_sub(least).cast_unsigned())),
            Some(shift) => sift(values, &all, |value| is_set(hash(value.into(), shift))),
        }
    }

    pub fn filter(self: Arc<Self>, column: Arc<dyn PhysicalExpr>) -> Arc<dyn PhysicalExpr> {
        Arc::new(AmongKeys { column, keys: self })
    }

    /// Conditions that bounds can be tested against. One that the column's type cannot express is left out.
    pub fn range(&self, column: &Arc<dyn PhysicalExpr>, data_type: &DataType) -> Vec<Arc<dyn PhysicalExpr>> {
        let Some((least, greatest)) = self.bounds else { return vec![lit(false)] };
        let condition = |(operator, bound): (Operator, i64)| {
            let bound = ScalarValue::from(bound).cast_to(data_type).ok().filter(|bound| !bound.is_null())?;
            Some(Arc::new(BinaryExpr::new(column.clone(), operator, lit(bound))) as _)
        };
        [(Operator::GtEq, least), (Operator::LtEq, greatest)].into_iter().filter_map(condition).collect_vec()
    }
}

struct AmongKeys {
    column: Arc<dyn PhysicalExpr>,
    keys: Arc<KeySet>,
}

impl PartialEq for AmongKeys {
    fn eq(&self, other: &Self) -> bool {
        self.column.eq(&other.column) && Arc::ptr_eq(&self.keys, &other.keys)
    }
}

impl Eq for AmongKeys {}

impl Hash for AmongKeys {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.column.hash(state);
    }
}

impl fmt::Display for AmongKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "among_keys({})", self.column)
    }
}

impl fmt::Debug for AmongKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PhysicalExpr for AmongKeys {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let values = self.column.evaluate(batch)?.into_array(batch.num_rows())?;
        let passed = match values.as_primitive_opt::<Int64Type>() {
            Some(values) => self.keys.test(values.values()),
            None => self.keys.test(cast(&values, &DataType::Int32)?.as_primitive::<Int32Type>().values()),
        };
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(passed, values.nulls().cloned()))))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.column]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(self.keys.clone().filter(children.swap_remove(0)))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

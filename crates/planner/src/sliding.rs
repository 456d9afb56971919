use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

/// The sum or mean of floats in a moving window. It never subtracts, since a NaN, an infinity or a huge value
/// would then spoil the sum long after it has left.
#[derive(Debug)]
pub(crate) struct SlidingFloatSum {
    is_average: bool,
    newer: Vec<f64>,
    newer_sum: f64,
    /// Running sums of the older values, from the newest of them back. The oldest leaves from the end.
    older_sums: Vec<f64>,
}

impl SlidingFloatSum {
    pub fn new(is_average: bool) -> Self {
        Self { is_average, newer: Vec::new(), newer_sum: 0.0, older_sums: Vec::new() }
    }
}

impl Accumulator for SlidingFloatSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() - values[0].null_count() {
            if self.older_sums.is_empty() {
                self.older_sums.extend(self.newer.drain(..).rev().scan(0.0, |sum, value| {
                    *sum += value;
                    Some(*sum)
                }));
                self.newer_sum = 0.0;
            }
            self.older_sums.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.newer.len() + self.older_sums.len();
        let value = (self.older_sums.last().unwrap_or(&0.0) + self.newer_sum)
            / if self.is_average { count as f64 } else { 1.0 };
        Ok((count > 0).then_some(if value.is_nan() { f64::NAN } else { value }).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.newer.capacity() + self.older_sums.capacity()) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window has no partial state")
    }
}

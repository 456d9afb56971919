//! An aggregate whose arguments are the states of another. Its own state is theirs, merged.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

/// It takes no `FILTER`.
pub(super) fn merging(call: Arc<AggregateFunctionExpr>) -> Arc<AggregateUDF> {
    Arc::new(Merge { call, signature: Signature::variadic_any(Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq)]
struct Merge {
    call: Arc<AggregateFunctionExpr>,
    signature: Signature,
}

impl Eq for Merge {}

impl Hash for Merge {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.call.name().hash(state);
    }
}

impl AggregateUDFImpl for Merge {
    fn name(&self) -> &str {
        "merge"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.call.field().data_type().clone())
    }

    fn state_fields(&self, _: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        self.call.state_fields()
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Merging(self.call.create_accumulator()?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs<'_>) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Merging(self.call.create_groups_accumulator()?)))
    }
}

#[derive(Debug)]
struct Merging<T>(T);

impl Accumulator for Merging<Box<dyn Accumulator>> {
    fn update_batch(&mut self, state: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(state)
    }

    fn merge_batch(&mut self, state: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(state)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.0.evaluate()
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

impl GroupsAccumulator for Merging<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        state: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.0.merge_batch(state, groups, count)
    }

    fn merge_batch(&mut self, state: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.0.merge_batch(state, groups, count)
    }

    fn convert_to_state(&self, state: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(state.to_vec())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.0.state(emit)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.0.evaluate(emit)
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

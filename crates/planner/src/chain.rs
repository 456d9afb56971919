//! A long run of arithmetic, such as a sum of hundreds of columns, as one call. DataFusion names and types every
//! level of an expression again for each level above it, so planning nested calls takes cubic time.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;

use crate::arithmetic::{Arithmetic, Operation};

/// Shorter runs stay nested, so that their parts can be shared and matched with `GROUP BY`.
const LONGEST_NESTED: usize = 24;

/// Applies each step to the result so far and the next argument.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Chain {
    steps: Vec<Operation>,
    signature: Signature,
}

fn implementation<T: ScalarUDFImpl>(expr: &Expr) -> Option<(&T, &Expr)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some((call.func.inner().downcast_ref()?, call.args.first()?))
}

pub(crate) fn is_arithmetic(expr: &Expr) -> bool {
    implementation::<Arithmetic>(expr).is_some() || implementation::<Chain>(expr).is_some()
}

pub(crate) fn append(left: Expr, operation: Operation, right: Expr) -> Expr {
    let is_long = std::iter::successors(Some(&left), |expr| Some(implementation::<Arithmetic>(expr)?.1))
        .nth(LONGEST_NESTED)
        .is_some();
    let (mut steps, mut arguments) = match (implementation::<Chain>(&left).map(|(chain, _)| chain.steps.clone()), left)
    {
        (Some(steps), Expr::ScalarFunction(call)) => (steps, call.args),
        (_, left) if is_long => (Vec::new(), vec![left]),
        (_, left) => return operation.of(left, right),
    };
    steps.push(operation);
    arguments.push(right);
    ScalarUDF::from(Chain { steps, signature: Signature::variadic_any(Volatility::Immutable) }).call(arguments)
}

impl ScalarUDFImpl for Chain {
    fn name(&self) -> &str {
        "arithmetic"
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(format!("{:?}({})", self.steps, arguments.iter().map(Expr::schema_name).join(",")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.steps.iter().zip(&types[1..]).try_fold(types[0].clone(), |so_far, (operation, next)| {
            let step = Arithmetic::new(*operation);
            step.return_type(&step.coerce_types(&[so_far, next.clone()])?)
        })
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut arguments = std::mem::take(&mut call.args);
        let first = arguments.remove(0);
        self.steps.iter().zip(arguments).try_fold(first, |so_far, (operation, next)| {
            let step = Arithmetic::new(*operation);
            let types = step.coerce_types(&[so_far.data_type(), next.data_type()])?;
            let args = vec![so_far.cast_to(&types[0], None)?, next.cast_to(&types[1], None)?];
            let return_field = Arc::new(Field::new("", step.return_type(&types)?, true));
            let (number_rows, config_options) = (call.number_rows, call.config_options.clone());
            step.invoke_with_args(ScalarFunctionArgs {
                args,
                arg_fields: Vec::new(),
                number_rows,
                return_field,
                config_options,
            })
        })
    }
}

//! The functions that analysts bring from DuckDB, Trino and Spark. Where those disagree on a name, DuckDB's meaning holds.

mod dates;
mod dialects;
mod json;
mod text;
mod typed;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

pub(crate) use self::typed::expand;

/// Those of Spark's that mean nothing else in DuckDB or Trino.
const FROM_SPARK: [&str; 33] = [
    "add_months",
    "array",
    "base64",
    "bin",
    "char",
    "crc32",
    "elt",
    "expm1",
    "format_string",
    "from_utc_timestamp",
    "hex",
    "hypot",
    "last_day",
    "luhn_check",
    "map_from_arrays",
    "map_from_entries",
    "next_day",
    "parse_url",
    "pmod",
    "rint",
    "sha1",
    "sha2",
    "slice",
    "soundex",
    "space",
    "str_to_map",
    "to_utc_timestamp",
    "unbase64",
    "unhex",
    "unix_date",
    "url_decode",
    "url_encode",
    "width_bucket",
];

pub(crate) fn register(state: &mut SessionState) -> Result<()> {
    let sparks = datafusion_spark::all_default_scalar_functions()
        .into_iter()
        .filter(|function| FROM_SPARK.contains(&function.name()));
    let own = [dates::functions(), dialects::functions(), json::functions(), text::functions(), typed::functions()];
    for function in sparks.chain(own.into_iter().flatten()) {
        state.register_udf(function)?;
    }
    let collectors = datafusion_spark::all_default_aggregate_functions()
        .into_iter()
        .filter(|function| function.name().starts_with("collect_"));
    collectors.into_iter().try_for_each(|function| state.register_udaf(function).map(drop))
}

/// A function on whole arrays, whose constants come as arrays too.
#[derive(Debug)]
struct Kernel {
    name: &'static str,
    signature: Signature,
    /// From the types given to the types that it takes. `None` if it cannot take them.
    takes: fn(&[DataType]) -> Option<Vec<DataType>>,
    gives: fn(&[DataType]) -> DataType,
    run: fn(&[ArrayRef]) -> Result<ArrayRef>,
}

fn kernel(
    name: &'static str,
    takes: fn(&[DataType]) -> Option<Vec<DataType>>,
    gives: fn(&[DataType]) -> DataType,
    run: fn(&[ArrayRef]) -> Result<ArrayRef>,
) -> Arc<ScalarUDF> {
    Arc::new(Kernel { name, signature: Signature::user_defined(Volatility::Immutable), takes, gives, run }.into())
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl std::hash::Hash for Kernel {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        (self.takes)(given).ok_or_else(|| typed::wrong_arguments(self.name, given))
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok((self.gives)(&self.coerce_types(given)?))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = (self.run)(&ColumnarValue::values_to_arrays(&call.args)?)?;
        match call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            true => datafusion::common::ScalarValue::try_from_array(&values, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(values)),
        }
    }
}

fn as_text(given: &DataType) -> Option<DataType> {
    (given.is_string() || given.is_null()).then_some(DataType::Utf8)
}

fn as_integer(given: &DataType) -> Option<DataType> {
    (given.is_integer() || given.is_null()).then_some(DataType::Int64)
}

/// Works out something costly, such as a compiled pattern, only when its text differs from the row before.
struct LastUsed<T>(Option<(String, T)>);

impl<T> LastUsed<T> {
    fn get(&mut self, text: &str, make: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        let held = match self.0.take().filter(|(known, _)| known == text) {
            Some(held) => held,
            None => (text.to_owned(), make(text)?),
        };
        Ok(&self.0.insert(held).1)
    }
}

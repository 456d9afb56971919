//! DataFusion's errors as ours.

use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Span;
use lakemoor_core::{Error, ErrorKind, Position};
use lakemoor_planner::sql_type_name;

pub(crate) fn position_of(span: Span) -> Option<Position> {
    (span.start.line > 0).then_some(Position { line: span.start.line as usize, column: span.start.column as usize })
}

/// A subquery that cannot be turned into a join fails late, with a dump of the plan's insides.
pub(crate) fn from_optimizer(error: DataFusionError) -> Error {
    let error = from_datafusion(error);
    if ["Subquery(", "Exists(", "OuterReferenceColumn(", "__correlated_sq", "__scalar_sq"]
        .iter()
        .any(|sign| error.message.contains(sign))
    {
        return Error::unsupported("this form of correlated subquery is not supported").hint("Write it as a join.");
    } else if error.message.contains("WindowFunction(") {
        return Error::invalid("a window function cannot stand here").hint("To filter on one, use QUALIFY.");
    }
    error
}

/// Arrow's `Int8` is not SQL's.
fn with_sql_types(message: &str) -> String {
    let types = [
        DataType::Int8,
        DataType::Int16,
        DataType::Int32,
        DataType::Int64,
        DataType::Float32,
        DataType::Float64,
        DataType::Date32,
    ];
    types.iter().fold(message.to_owned(), |message, kind| {
        message.replace(&format!(" {kind}"), &format!(" {}", sql_type_name(kind)))
    })
}

pub(crate) fn from_datafusion(error: DataFusionError) -> Error {
    let first = error.iter().next().unwrap_or(&error);
    let span = first.diagnostic().and_then(|diagnostic| diagnostic.span).filter(|span| span.start.line > 0);
    let position = span.map(|span| Position { line: span.start.line as usize, column: span.start.column as usize });
    let root = first.find_root();
    if let Some(ours) = Error::within(root) {
        return ours.clone().at(position);
    }
    let converted = match root {
        DataFusionError::NotImplemented(message) => Error::unsupported(format!("not supported: {message}")),
        DataFusionError::ResourcesExhausted(message) => {
            let summary = message.lines().last().unwrap_or_default();
            Error::new(ErrorKind::Unavailable, format!("the statement ran out of memory: {summary}"))
                .hint("Raise --memory-limit.")
        }
        DataFusionError::Internal(message) => Error::internal(message),
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::CastError(message)
            | ArrowError::ParseError(message)
            | ArrowError::InvalidArgumentError(message) => Error::invalid(with_sql_types(message)),
            other => Error::invalid(other.to_string()),
        },
        other => {
            // What comes before this is a dump of each signature that failed.
            let message = other.message();
            Error::invalid(&message[message.find("No function matches").unwrap_or(0)..])
        }
    };
    converted.at(position)
}

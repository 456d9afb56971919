//! DataFusion's errors as ours.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Span;
use lakemoor_core::{Error, ErrorKind, Position};

pub(crate) fn position_of(span: Span) -> Option<Position> {
    (span.start.line > 0).then_some(Position { line: span.start.line as usize, column: span.start.column as usize })
}

pub(crate) fn from_datafusion(error: DataFusionError) -> Error {
    let first = error.iter().next().unwrap_or(&error);
    let span = first.diagnostic().and_then(|diagnostic| diagnostic.span).filter(|span| span.start.line > 0);
    let position = span.map(|span| Position { line: span.start.line as usize, column: span.start.column as usize });
    let root = first.find_root();
    let ours = std::iter::successors(Some(root as &dyn std::error::Error), |cause| cause.source())
        .find_map(|cause| cause.downcast_ref::<Error>());
    if let Some(ours) = ours {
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
            | ArrowError::InvalidArgumentError(message) => Error::invalid(message),
            other => Error::invalid(other.to_string()),
        },
        other => Error::invalid(other.message()),
    };
    converted.at(position)
}

//! Rows as text, for results and for exported files alike.

mod csv;
mod json;

pub use self::csv::CsvStyle;
pub use self::json::{Encoder, JsonRows};

//! The ways in which formats write down their types.

mod json;
mod text;

use arrow::datatypes::{DataType, Field};

pub use self::json::{avro_fields, paimon_fields, spark_fields};
pub use self::text::parse_type;
use crate::columns::{UNREADABLE, noting};

/// The fields made here are named by whoever holds them.
fn of_type(data_type: DataType) -> Field {
    Field::new("", data_type, true)
}

/// A query may still use the table's other columns.
fn unreadable(kind: &str) -> Field {
    noting(of_type(DataType::Binary), UNREADABLE, kind)
}

fn list_of(element: Field) -> Field {
    of_type(DataType::List(element.into()))
}

fn map_of(key: Field, value: Field) -> Field {
    Field::new_map("", "entries", key, value, false, true)
}

fn struct_of(members: Vec<Field>) -> Field {
    of_type(DataType::Struct(members.into()))
}

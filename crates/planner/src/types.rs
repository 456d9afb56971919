//! The names of types in SQL.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};

/// The types that we read differently from DataFusion.
#[derive(Debug)]
pub struct Types {
    /// The session's.
    pub zone: Arc<str>,
}

impl TypePlanner for Types {
    fn plan_type(&self, sql_type: &ast::DataType) -> Result<Option<DataType>> {
        use ast::DataType as Sql;
        let timestamp = |unit, zoned: bool| DataType::Timestamp(unit, zoned.then(|| self.zone.clone()));
        Ok(Some(match sql_type {
            Sql::Timestamp(digits @ (None | Some(4..=9)), zone) => {
                let unit = if *digits > Some(6) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                timestamp(unit, matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone))
            }
            Sql::Datetime(None) | Sql::TimestampNtz(None) => timestamp(TimeUnit::Microsecond, false),
            Sql::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Time64(TimeUnit::Microsecond)
            }
            Sql::Decimal(ExactNumberInfo::None) | Sql::Numeric(ExactNumberInfo::None) => DataType::Decimal128(18, 3),
            Sql::HugeInt => DataType::Decimal128(38, 0),
            Sql::Uuid | Sql::Character(_) | Sql::CharacterVarying(_) => DataType::Utf8View,
            Sql::Binary(None) | Sql::Varbinary(None) | Sql::Blob(None) => DataType::Binary,
            Sql::Custom(name, arguments) => match (name.to_string().to_lowercase().as_str(), &arguments[..]) {
                ("long", []) => DataType::Int64,
                ("timestamp_ns", []) => timestamp(TimeUnit::Nanosecond, false),
                ("timestamptz_ns", []) => timestamp(TimeUnit::Nanosecond, true),
                ("fixed", [length]) if let Ok(length @ 1..=1_000_000) = length.parse() => {
                    DataType::FixedSizeBinary(length)
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        }))
    }
}

/// The SQL name of a type that has no fields.
pub fn sql_type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 | UInt8 => "SMALLINT",
        Int32 | UInt16 => "INTEGER",
        Int64 | UInt32 | UInt64 => "BIGINT",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(TimeUnit::Nanosecond, None) => "TIMESTAMP_NS",
        Timestamp(TimeUnit::Nanosecond, Some(_)) => "TIMESTAMPTZ_NS",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(_, Some(_)) => "TIMESTAMPTZ",
        Interval(_) | Duration(_) => "INTERVAL",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        Binary | LargeBinary | BinaryView => "BLOB",
        FixedSizeBinary(length) => return format!("FIXED({length})"),
        Decimal128(precision, scale) | Decimal256(precision, scale) => return format!("DECIMAL({precision},{scale})"),
        Dictionary(_, values) => return sql_type_name(values),
        other => return other.to_string().to_uppercase(),
    };
    name.to_owned()
}

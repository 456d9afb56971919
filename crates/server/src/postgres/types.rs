//! Our types as PostgreSQL's.

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use lakemoor_core::{Error, Result, UUID_MARK};
use lakemoor_engine::Parameter;

/// From 1970 to 2000, where PostgreSQL counts from.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Bool,
    Bytea,
    Int2,
    Int4,
    Int8,
    Oid,
    Float4,
    Float8,
    Numeric,
    Text,
    Varchar,
    Bpchar,
    Name,
    Json,
    Uuid,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
}

pub struct Facts {
    pub base: Base,
    pub oid: u32,
    pub array_oid: u32,
    pub name: &'static str,
    pub sql_name: &'static str,
    /// -1 if it varies.
    pub length: i16,
    pub category: &'static str,
}

const fn facts(base: Base, oids: [u32; 2], [name, sql_name, category]: [&'static str; 3], length: i16) -> Facts {
    Facts { base, oid: oids[0], array_oid: oids[1], name, sql_name, length, category }
}

/// In the order of [`Base`].
pub static TYPES: [Facts; 20] = [
    facts(Base::Bool, [16, 1000], ["bool", "boolean", "B"], 1),
    facts(Base::Bytea, [17, 1001], ["bytea", "bytea", "U"], -1),
    facts(Base::Int2, [21, 1005], ["int2", "smallint", "N"], 2),
    facts(Base::Int4, [23, 1007], ["int4", "integer", "N"], 4),
    facts(Base::Int8, [20, 1016], ["int8", "bigint", "N"], 8),
    facts(Base::Oid, [26, 1028], ["oid", "oid", "N"], 4),
    facts(Base::Float4, [700, 1021], ["float4", "real", "N"], 4),
    facts(Base::Float8, [701, 1022], ["float8", "double precision", "N"], 8),
    facts(Base::Numeric, [1700, 1231], ["numeric", "numeric", "N"], -1),
    facts(Base::Text, [25, 1009], ["text", "text", "S"], -1),
    facts(Base::Varchar, [1043, 1015], ["varchar", "character varying", "S"], -1),
    facts(Base::Bpchar, [1042, 1014], ["bpchar", "character", "S"], -1),
    facts(Base::Name, [19, 1003], ["name", "name", "S"], 64),
    facts(Base::Json, [114, 199], ["json", "json", "U"], -1),
    facts(Base::Uuid, [2950, 2951], ["uuid", "uuid", "U"], 16),
    facts(Base::Date, [1082, 1182], ["date", "date", "D"], 4),
    facts(Base::Time, [1083, 1183], ["time", "time without time zone", "D"], 8),
    facts(Base::Timestamp, [1114, 1115], ["timestamp", "timestamp without time zone", "D"], 8),
    facts(Base::Timestamptz, [1184, 1185], ["timestamptz", "timestamp with time zone", "D"], 8),
    facts(Base::Interval, [1186, 1187], ["interval", "interval", "T"], 16),
];

impl Base {
    pub fn facts(self) -> &'static Facts {
        &TYPES[self as usize]
    }

    /// `name` is in lower case.
    pub fn named(name: &str) -> Option<Self> {
        let name = if name == "int" { "integer" } else { name };
        TYPES.iter().find(|facts| [facts.name, facts.sql_name].contains(&name)).map(|facts| facts.base)
    }

    /// The type that its values have here.
    pub fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Bytea => DataType::Binary,
            Self::Int2 | Self::Int4 | Self::Int8 | Self::Oid => DataType::Int64,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Numeric => DataType::Decimal128(38, 0),
            Self::Text | Self::Varchar | Self::Bpchar | Self::Name | Self::Json | Self::Uuid => DataType::Utf8,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }

    fn of(field: &Field) -> Self {
        use DataType::*;
        match field.data_type() {
            Boolean => Self::Bool,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytea,
            Int8 | Int16 | UInt8 => Self::Int2,
            Int32 | UInt16 => Self::Int4,
            // Only ranks and lengths are unsigned.
            Int64 | UInt32 | UInt64 => Self::Int8,
            Float16 | Float32 => Self::Float4,
            Float64 => Self::Float8,
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Self::Numeric,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(_, None) => Self::Timestamp,
            Timestamp(_, Some(_)) => Self::Timestamptz,
            Interval(_) | Duration(_) => Self::Interval,
            Dictionary(_, values) => Self::of(&field.clone().with_data_type(*values.clone())),
            nested if nested.is_nested() => Self::Json,
            _ if field.metadata().contains_key(UUID_MARK) => Self::Uuid,
            _ => Self::Text,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub base: Base,
    pub is_array: bool,
}

impl Type {
    pub const TEXT: Self = Self { base: Base::Text, is_array: false };

    pub fn of(field: &Field) -> Self {
        match field.data_type() {
            // PostgreSQL's arrays of arrays must be rectangular.
            DataType::List(item) if !item.data_type().is_nested() => Self { base: Base::of(item), is_array: true },
            _ => Self { base: Base::of(field), is_array: false },
        }
    }

    /// `None` for an unspecified one.
    pub fn with_oid(oid: u32) -> Result<Option<Self>> {
        const UNKNOWN: u32 = 705;
        match TYPES.iter().find(|facts| [facts.oid, facts.array_oid].contains(&oid)) {
            Some(facts) => Ok(Some(Self { base: facts.base, is_array: oid == facts.array_oid })),
            None if oid == 0 || oid == UNKNOWN => Ok(None),
            None => Err(Error::unsupported(format!("a parameter of the type with OID {oid} is not supported"))
                .hint("Send it as text.")),
        }
    }

    pub fn oid(self) -> u32 {
        if self.is_array { self.base.facts().array_oid } else { self.base.facts().oid }
    }

    pub fn length(self) -> i16 {
        if self.is_array { -1 } else { self.base.facts().length }
    }

    /// A decimal's precision and scale, packed.
    pub fn modifier(data_type: &DataType) -> i32 {
        match data_type {
            DataType::Decimal128(precision, scale @ 0..) => (i32::from(*precision) << 16 | i32::from(*scale)) + 4,
            DataType::List(item) if !item.data_type().is_nested() => Self::modifier(item.data_type()),
            _ => -1,
        }
    }

    pub fn sql_name(self, modifier: i32) -> String {
        let digits = (self.base == Base::Numeric && modifier >= 4)
            .then(|| format!("({},{})", (modifier - 4) >> 16, (modifier - 4) & 0xffff));
        format!("{}{}{}", self.base.facts().sql_name, digits.unwrap_or_default(), if self.is_array { "[]" } else { "" })
    }

    pub fn null(self) -> Parameter {
        let item = self.base.data_type();
        Parameter::typed(None, &if self.is_array { DataType::new_list(item, true) } else { item })
    }
}

//! From the fields that a format describes to the columns that queries see.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use lakemoor_core::{Error, Result, names};
use lakemoor_scan::{Column, Layout, MappedName, child_fields};

/// Keys of a field's metadata: its id, its name in files, its length, and that it is a `CHAR(n)`, a UUID or of a type that we cannot read.
pub const ID: &str = "id";
pub const STORED_NAME: &str = "stored name";
pub const PADDED: &str = "padded";
pub const LENGTH: &str = "length";
pub const UUID: &str = "uuid";
pub const UNREADABLE: &str = "unreadable";

const UNREADABLE_TYPES: [&str; 4] = ["variant", "union", "interval", "geometry"];

pub fn noting(mut field: Field, key: &str, value: impl ToString) -> Field {
    field.metadata_mut().insert(key.to_owned(), value.to_string());
    field
}

#[derive(Clone, Debug, Default)]
pub struct TableColumns {
    pub columns: Vec<Column>,
    /// What each of them is called in files.
    pub names: Vec<MappedName>,
}

impl TableColumns {
    /// `zone` is the session's time zone.
    pub fn new(fields: &[Field], zone: &str) -> Result<Self> {
        let mut seen = std::collections::HashSet::new();
        if let Some(repeated) = fields.iter().find(|field| !seen.insert(field.name())) {
            return Err(Error::invalid(format!("it has two columns named \"{}\"", repeated.name())));
        }
        // Ids that a format gives are never negative.
        let mut builder = Builder { zone, last_id: 0 };
        let (columns, names) = fields.iter().map(|field| builder.column(field, field.name(), true)).unzip();
        Ok(Self { columns, names })
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        let found = names::find("column", name, self.columns.iter().enumerate(), |(_, column)| column.field.name())?;
        found
            .map(|(position, _)| position)
            .ok_or_else(|| Error::corrupt(format!("its schema lacks the column \"{name}\"")))
    }

    /// For files that have all the columns by name, but for those at `left_out`.
    pub fn layout(&self, left_out: &[usize]) -> Layout {
        let kept = self.names.iter().enumerate().filter(|(position, _)| !left_out.contains(position));
        Layout { names: kept.map(|(_, name)| name.clone()).collect(), ..Layout::default() }
    }

    pub fn at(&self, positions: &[usize]) -> Vec<Column> {
        positions.iter().map(|position| self.columns[*position].clone()).collect()
    }
}

struct Builder<'a> {
    zone: &'a str,
    last_id: i32,
}

impl Builder<'_> {
    fn column(&mut self, field: &Field, name: &str, is_top: bool) -> (Column, MappedName) {
        self.last_id -= 1;
        let note = |key: &str| field.metadata().get(key);
        let id = Some(note(ID).and_then(|id| id.parse().ok()).unwrap_or(self.last_id));
        let standard_names: &[&str] = match field.data_type() {
            DataType::List(_) => &["element"],
            DataType::Map(..) => &["key", "value"],
            _ => &[],
        };
        let inner = child_fields(field.data_type());
        let child = |(position, child): (usize, &Arc<Field>)| {
            self.column(child, standard_names.get(position).unwrap_or(&child.name().as_str()), false)
        };
        let (mut children, inner_names): (Vec<_>, Vec<_>) = inner.iter().enumerate().map(child).unzip();
        let mut change = |at: usize, change: fn(Field) -> Field| {
            children[at].field = Arc::new(change(Field::clone(&children[at].field)));
            children[at].field.clone()
        };
        let data_type = match field.data_type() {
            DataType::List(_) => DataType::List(change(0, |element| element.with_name(Field::LIST_FIELD_DEFAULT_NAME))),
            DataType::Map(..) => {
                let pair = [change(0, |key| key.with_nullable(false)), change(1, |value| value)];
                DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
            DataType::Struct(_) => DataType::Struct(children.iter().map(|child| child.field.clone()).collect()),
            plain => self.plain_type(plain, is_top),
        };
        let mut column = Column::new(id, Arc::new(Field::new(name, data_type, true)), children);
        column.is_padded = note(PADDED).is_some();
        column.max_characters = note(LENGTH).and_then(|length| length.parse().ok());
        column.is_uuid = note(UUID).is_some();
        let unreadable = note(UNREADABLE)
            .map(|name| UNREADABLE_TYPES.into_iter().find(|known| name.starts_with(known)).unwrap_or("unknown"));
        column.unreadable_type = unreadable.or(matches!(field.data_type(), DataType::Union(..)).then_some("union"));
        (
            column,
            MappedName {
                id,
                names: vec![note(STORED_NAME).map_or(name, String::as_str).to_owned()],
                children: inner_names,
            },
        )
    }

    fn plain_type(&self, stored: &DataType, is_top: bool) -> DataType {
        match stored {
            // Views make long strings cheap to filter and join, but DataFusion's nested functions want plain strings.
            text if text.is_string() => {
                if is_top {
                    DataType::Utf8View
                } else {
                    DataType::Utf8
                }
            }
            DataType::Dictionary(_, values) => self.plain_type(values, is_top),
            DataType::Timestamp(TimeUnit::Nanosecond, None) => stored.clone(),
            DataType::Timestamp(_, zone) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| self.zone.into()))
            }
            DataType::Time32(_) => DataType::Time64(TimeUnit::Microsecond),
            DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
                DataType::Decimal128(*precision, *scale)
            }
            DataType::UInt8 => DataType::Int16,
            DataType::UInt16 => DataType::Int32,
            DataType::UInt32 => DataType::Int64,
            DataType::UInt64 => DataType::Decimal128(20, 0),
            DataType::FixedSizeBinary(_) | DataType::Union(..) => DataType::Binary,
            other => other.clone(),
        }
    }
}

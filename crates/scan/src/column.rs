use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

/// A column of a table or of a file, or a field within one. It is known by its id, never by its name.
#[derive(Clone, Debug)]
pub struct Column {
    /// A file's column may have none, and is then never read.
    pub id: Option<i32>,
    pub field: FieldRef,
    /// A struct's fields, a list's element, or a map's key and value.
    pub children: Vec<Column>,
    /// Its value in files that were written before it was added.
    pub default: Option<ScalarValue>,
    /// It is text in queries and 16 bytes in files.
    pub is_uuid: bool,
    /// It is a `CHAR(n)`, whose trailing spaces mean nothing and are dropped.
    pub is_padded: bool,
    /// Hive cuts a longer value in a text file.
    pub max_characters: Option<usize>,
    /// In this file, its days before October 1582 are the Julian calendar's.
    pub is_hybrid: bool,
    /// The name of its type, if we cannot read that type.
    pub unreadable_type: Option<&'static str>,
}

/// Gives ids to the columns of files that were written without any.
#[derive(Clone, Debug)]
pub struct MappedName {
    pub id: Option<i32>,
    pub names: Vec<String>,
    pub children: Vec<MappedName>,
}

impl Column {
    pub fn new(id: Option<i32>, field: FieldRef, children: Vec<Self>) -> Self {
        Self {
            id,
            field,
            children,
            default: None,
            is_uuid: false,
            is_padded: false,
            max_characters: None,
            is_hybrid: false,
            unreadable_type: None,
        }
    }

    /// Takes the ids from Parquet's field metadata.
    pub(crate) fn from_field(field: &FieldRef) -> Self {
        let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
        Self::new(id, field.clone(), child_fields(field.data_type()).iter().map(Self::from_field).collect())
    }

    pub fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    pub fn schema<'a>(columns: impl IntoIterator<Item = &'a Self>) -> SchemaRef {
        Arc::new(Schema::new(columns.into_iter().map(|column| column.field.clone()).collect::<Vec<_>>()))
    }

    /// This column or the first field within it that passes `test`.
    pub fn find(&self, test: &impl Fn(&Self) -> bool) -> Option<&Self> {
        if test(self) { Some(self) } else { self.children.iter().find_map(|child| child.find(test)) }
    }

    /// The first field within it that has none within itself.
    pub(crate) fn leaf(&self) -> &Self {
        self.children.first().map_or(self, Self::leaf)
    }

    /// This column with only the structs that lead to the field `id`.
    pub fn path_to(&self, id: i32) -> Option<Self> {
        if self.id == Some(id) {
            return Some(self.clone());
        }
        let DataType::Struct(_) = self.data_type() else { return None };
        let child = self.children.iter().find_map(|child| child.path_to(id))?;
        let field = Field::new_struct(self.field.name(), [child.field.clone()], true);
        Some(Self::new(self.id, Arc::new(field), vec![child]))
    }

    /// Picks the field `id` out of this column's `values`, through structs only. Within a NULL struct it is NULL.
    pub fn values_of(&self, id: i32, values: &ArrayRef) -> Option<(&Self, ArrayRef)> {
        if self.id == Some(id) {
            return Some((self, values.clone()));
        }
        let parent = values.as_struct_opt()?;
        let (column, inner) =
            self.children.iter().zip(parent.columns()).find_map(|(child, values)| child.values_of(id, values))?;
        Some((column, nullif(&inner, &is_null(parent).ok()?).ok()?))
    }

    pub(crate) fn apply_mapping(columns: &mut [Self], mapping: &[MappedName]) {
        let is_claimed: Vec<_> = mapping
            .iter()
            .map(|entry| columns.iter().any(|column| entry.names.contains(column.field.name())))
            .collect();
        for column in columns {
            let name = column.field.name();
            // Hive writes names in lower case, whatever the table calls them.
            let unclaimed =
                mapping.iter().zip(&is_claimed).filter(|(_, is_claimed)| !**is_claimed).map(|(entry, _)| entry);
            let loosely = || {
                unclaimed
                    .filter(|entry| {
                        entry.names.iter().any(|other| lakemoor_core::names::same_ignoring_case(other, name))
                    })
                    .exactly_one()
                    .ok()
            };
            if let Some(entry) = mapping.iter().find(|entry| entry.names.contains(name)).or_else(loosely) {
                column.adopt(entry);
            }
        }
    }

    pub(crate) fn forget_ids(columns: &mut [Self]) {
        for column in columns {
            column.id = None;
            Self::forget_ids(&mut column.children);
        }
    }

    pub(crate) fn adopt(&mut self, entry: &MappedName) {
        self.id = entry.id;
        if let DataType::Struct(_) = self.data_type() {
            return Self::apply_mapping(&mut self.children, &entry.children);
        }
        // Writers name these in many ways, but a mapping always uses the standard names.
        let standard_names: &[&str] = if self.children.len() == 1 { &["element"] } else { &["key", "value"] };
        for (child, name) in self.children.iter_mut().zip(standard_names) {
            if let Some(entry) = entry.children.iter().find(|entry| entry.names.iter().any(|other| other == name)) {
                child.adopt(entry);
            }
        }
    }
}

/// The fields that [`Column::children`] describes.
pub fn child_fields(data_type: &DataType) -> Vec<FieldRef> {
    match data_type {
        DataType::Struct(fields) => fields.to_vec(),
        DataType::List(element) => vec![element.clone()],
        DataType::Map(entries, _) => child_fields(entries.data_type()),
        _ => Vec::new(),
    }
}

//! A catalog's schemas, tables and columns as a refresh found them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use chrono::{DateTime, SecondsFormat, Utc};
use lakemoor_catalog::{Pinned, TableFormat};
use lakemoor_core::{Namespace, Result, TableName, names};
use lakemoor_storage::Storage;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnDescription {
    pub name: String,
    /// It is stored apart, in Arrow's own format.
    #[serde(skip, default = "unknown_field")]
    pub field: FieldRef,
    pub data_type: String,
    pub is_nullable: bool,
    pub default: Option<String>,
    pub comment: Option<String>,
}

fn unknown_field() -> FieldRef {
    static FIELD: std::sync::LazyLock<FieldRef> =
        std::sync::LazyLock::new(|| Arc::new(Field::new("", DataType::Null, true)));
    FIELD.clone()
}

impl ColumnDescription {
    pub fn nullable_word(&self) -> &'static str {
        if self.is_nullable { "YES" } else { "NO" }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KnownTable {
    pub format: Option<TableFormat>,
    /// Or why they could not be read.
    pub columns: Result<Arc<[ColumnDescription]>, String>,
    /// Its metadata file, where a listing names that. While it stays the same, the table is not loaded again.
    pub(crate) version: Option<String>,
    /// What is read in an outage.
    pub(crate) pinned: Option<Pinned>,
    /// The access that the catalog gave to its files. It is never stored.
    #[serde(skip)]
    pub(crate) storage: Option<Storage>,
}

impl KnownTable {
    pub(crate) fn unpinned(format: Option<TableFormat>, columns: Result<Arc<[ColumnDescription]>, String>) -> Self {
        Self { format, columns, version: None, pinned: None, storage: None }
    }

    pub(crate) fn looks_like(&self, other: &Self) -> bool {
        self.format == other.format && self.columns.as_ref().ok() == other.columns.as_ref().ok()
    }
}

#[derive(Clone)]
pub struct KnownSchema {
    pub taken_at: DateTime<Utc>,
    pub tables: BTreeMap<String, Arc<KnownTable>>,
    /// Why the catalog would not list its tables.
    pub refusal: Option<String>,
}

impl KnownSchema {
    pub(crate) fn empty(taken_at: DateTime<Utc>, refusal: Option<String>) -> Option<Arc<Self>> {
        Some(Arc::new(Self { taken_at, tables: BTreeMap::new(), refusal }))
    }
}

#[derive(Clone)]
pub struct Snapshot {
    /// When all schemas were last listed.
    pub(crate) listed_at: DateTime<Utc>,
    /// `None` for one that no refresh has looked into, which is listed live.
    pub(crate) schemas: BTreeMap<Namespace, Option<Arc<KnownSchema>>>,
}

/// What has become known between refreshes.
#[derive(Clone)]
pub(crate) enum Amendment {
    SchemaCreated(Namespace),
    SchemaDropped(Namespace),
    /// `None` if it was dropped.
    Table(TableName, Option<Arc<KnownTable>>),
    /// What the catalog has refused, an outage must not bring back. The table's name is as it was typed.
    TableRefused(TableName),
    SchemaRefused(Namespace),
    AllRefused,
}

impl Snapshot {
    pub fn namespaces(&self) -> impl Iterator<Item = &Namespace> {
        self.schemas.keys()
    }

    /// `namespace` is exact.
    pub fn schema(&self, namespace: &Namespace) -> Option<&KnownSchema> {
        self.schemas.get(namespace)?.as_deref()
    }

    /// `name` is exact.
    pub fn table(&self, name: &TableName) -> Option<&Arc<KnownTable>> {
        self.schema(&name.namespace)?.tables.get(&name.name)
    }

    pub fn find_namespace(&self, wanted: &Namespace) -> Result<Option<&Namespace>> {
        match self.schemas.get_key_value(wanted) {
            Some((exact, _)) => Ok(Some(exact)),
            None => names::find("schema", &wanted.to_string(), self.namespaces(), ToString::to_string),
        }
    }

    /// Its exact name, and when it was looked at.
    pub fn find_table(&self, wanted: &TableName) -> Option<(TableName, &KnownTable, DateTime<Utc>)> {
        let namespace = self.find_namespace(&wanted.namespace).ok()??;
        let KnownSchema { taken_at, tables, .. } = self.schema(namespace)?;
        let loosely = || names::find("table", &wanted.name, tables, |(name, _)| *name).ok()?;
        let (name, table) = tables.get_key_value(&wanted.name).or_else(loosely)?;
        Some((namespace.table(name), table, *taken_at))
    }

    /// That of its oldest part.
    pub fn taken_at(&self) -> DateTime<Utc> {
        self.schemas.values().flatten().map(|schema| schema.taken_at).fold(self.listed_at, Ord::min)
    }

    pub(crate) fn table_count(&self) -> usize {
        self.schemas.values().flatten().map(|schema| schema.tables.len()).sum()
    }

    fn tables_mut(&mut self, namespace: &Namespace) -> Option<&mut BTreeMap<String, Arc<KnownTable>>> {
        self.schemas.get_mut(namespace)?.as_mut().map(|schema| &mut Arc::make_mut(schema).tables)
    }

    pub(crate) fn amend(&mut self, amendment: &Amendment) {
        let unpin = |table: &mut Arc<KnownTable>| {
            if table.pinned.is_some() {
                Arc::make_mut(table).pinned = None;
            }
        };
        match amendment {
            Amendment::SchemaCreated(namespace) => {
                drop(self.schemas.insert(namespace.clone(), KnownSchema::empty(Utc::now(), None)))
            }
            Amendment::SchemaDropped(namespace) => drop(self.schemas.remove(namespace)),
            Amendment::Table(name, Some(table)) => {
                self.schemas.entry(name.namespace.clone()).or_default();
                self.tables_mut(&name.namespace).and_then(|tables| tables.insert(name.name.clone(), table.clone()));
            }
            Amendment::Table(name, None) => {
                drop(self.tables_mut(&name.namespace).and_then(|all| all.remove(&name.name)))
            }
            Amendment::TableRefused(wanted) => {
                let Some((name, ..)) = self.find_table(wanted) else { return };
                self.tables_mut(&name.namespace).and_then(|all| all.get_mut(&name.name)).into_iter().for_each(unpin);
            }
            Amendment::SchemaRefused(namespace) => {
                self.tables_mut(namespace).into_iter().flat_map(BTreeMap::values_mut).for_each(unpin)
            }
            Amendment::AllRefused => {
                let schemas = self.schemas.values_mut().flatten();
                schemas.flat_map(|schema| Arc::make_mut(schema).tables.values_mut()).for_each(unpin);
            }
        }
    }

    /// Each table that is not the very same in `newer`, as it was and as it is.
    pub(crate) fn differences<'a>(older: Option<&'a Self>, newer: &'a Self) -> Vec<Difference<'a>> {
        fn tables<'a>(own: &'a Snapshot, other: Option<&'a Snapshot>) -> impl Iterator<Item = Difference<'a>> {
            own.namespaces().flat_map(move |namespace| {
                let (own, other) = (own.schema(namespace), other.and_then(|other| other.schema(namespace)));
                let own = own.filter(|own| other.is_none_or(|other| !std::ptr::eq(*own, other)));
                own.into_iter().flat_map(|own| &own.tables).map(move |(name, table)| Difference {
                    namespace,
                    name,
                    old: other.and_then(|other| other.tables.get(name)),
                    new: Some(table),
                })
            })
        }
        let is_same = |table: &Difference<'_>| table.old.zip(table.new).is_some_and(|(old, new)| Arc::ptr_eq(old, new));
        let dropped =
            older.into_iter().flat_map(|older| tables(older, Some(newer))).filter(|table| table.old.is_none());
        let dropped = dropped.map(|table| Difference { old: table.new, new: None, ..table });
        tables(newer, older).filter(|table| !is_same(table)).chain(dropped).collect()
    }
}

pub(crate) struct Difference<'a> {
    pub namespace: &'a Namespace,
    pub name: &'a str,
    pub old: Option<&'a Arc<KnownTable>>,
    pub new: Option<&'a Arc<KnownTable>>,
}

/// Such as "3 minutes ago (2027-01-04T09:00:00Z)".
pub fn time_ago(time: DateTime<Utc>) -> String {
    let seconds = (Utc::now() - time).num_seconds().max(0);
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "second"));
    let (count, time) = (seconds / length, time.to_rfc3339_opts(SecondsFormat::Secs, true));
    format!("{count} {unit}{} ago ({time})", if count == 1 { "" } else { "s" })
}

//! One catalog's part of the state.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use arrow::ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use arrow::ipc::root_as_schema;
use arrow::ipc::writer::DictionaryTracker;
use lakemoor_core::{Error, ErrorKind, Namespace, Result};
use rusqlite::{Connection, Transaction, params};

use super::{Fallible, Row, Store};
use crate::{KnownSchema, KnownTable, Run, RunStatus, Snapshot};

pub const KEPT_RUNS: usize = 100;

/// What refreshes have left.
#[derive(Clone, Default)]
pub struct Memory {
    pub snapshot: Option<Arc<Snapshot>>,
    /// Newest first.
    pub runs: VecDeque<Run>,
    /// The journal at the last failure before this process started.
    pub failure_log: Option<String>,
}

/// The default one stores nothing, for a process that does not own the state.
#[derive(Clone, Default)]
pub struct Shelf(Option<(Arc<Store>, i64)>);

impl Shelf {
    pub(super) fn new(store: &Arc<Store>, key: i64) -> Self {
        Self(Some((store.clone(), key)))
    }

    fn write(&self, work: impl FnOnce(&Transaction<'_>, i64) -> Fallible<()>) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |(store, key)| store.write(|change| work(change, *key)))
    }

    /// A run that is still marked as running was cut short.
    pub fn load(&self) -> Result<Memory> {
        let Some((store, key)) = &self.0 else { return Ok(Memory::default()) };
        let mut memory = store.read(|connection| read_memory(connection, *key))?;
        for run in memory.runs.iter_mut().filter(|run| run.status == RunStatus::Running) {
            run.fail(Error::new(ErrorKind::Cancelled, "the server stopped during the refresh"));
            self.save_run(run, None)?;
        }
        Ok(memory)
    }

    pub fn save_run(&self, run: &Run, failure_log: Option<&str>) -> Result<()> {
        self.write(|change, key| {
            change.execute(
                "UPDATE catalogs SET failure_log = ?1 WHERE key = ?2 AND ?1 NOT NULL",
                params![failure_log, key],
            )?;
            write_run(change, key, run)
        })
    }

    /// `older` is what it holds now.
    pub fn save_snapshot(&self, older: Option<&Snapshot>, newer: Option<&Snapshot>, run: Option<&Run>) -> Result<()> {
        self.write(|change, key| {
            write_snapshot(change, key, older, newer)?;
            run.map_or(Ok(()), |run| write_run(change, key, run))
        })
    }

    pub fn replace(&self, row: &Row, older: Option<&Snapshot>, memory: &Memory) -> Result<()> {
        self.write(|change, key| {
            let sql = "UPDATE catalogs SET id = ?, settings = ?, credentials = ? WHERE key = ?";
            change.execute(sql, params![row.id, row.settings, row.credentials, key])?;
            write_snapshot(change, key, older, memory.snapshot.as_deref())?;
            memory.runs.front().map_or(Ok(()), |run| write_run(change, key, run))
        })
    }

    pub fn remove(&self) -> Result<()> {
        self.write(|change, key| Ok(change.execute("DELETE FROM catalogs WHERE key = ?", [key]).map(drop)?))
    }
}

fn write_run(change: &Transaction<'_>, key: i64, run: &Run) -> Fallible<()> {
    change
        .execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", params![key, run.id, serde_json::to_string(run)?])?;
    change.execute("DELETE FROM runs WHERE catalog = ? AND id <= ? - ?", params![key, run.id, KEPT_RUNS as u32])?;
    Ok(())
}

/// Writes only what differs.
fn write_snapshot(
    change: &Transaction<'_>,
    key: i64,
    older: Option<&Snapshot>,
    newer: Option<&Snapshot>,
) -> Fallible<()> {
    let listed_at = newer.map(|snapshot| snapshot.listed_at.to_rfc3339());
    change.execute("UPDATE catalogs SET listed_at = ? WHERE key = ?", params![listed_at, key])?;
    let Some(newer) = newer else {
        return Ok(change.execute("DELETE FROM schemas WHERE catalog = ?", [key]).map(drop)?);
    };
    for gone in older.into_iter().flat_map(Snapshot::namespaces).filter(|name| !newer.schemas.contains_key(name)) {
        change.execute(
            "DELETE FROM schemas WHERE catalog = ? AND name = ?",
            params![key, serde_json::to_string(gone)?],
        )?;
    }
    let row_of = |snapshot: &Snapshot, name| {
        snapshot.schemas.get(name).map(|known| known.as_ref().map(|known| (known.taken_at, known.refusal.clone())))
    };
    let mut upsert = change
        .prepare("INSERT INTO schemas VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET taken_at = ?3, refusal = ?4")?;
    for name in newer.namespaces().filter(|name| older.is_none_or(|older| row_of(older, name) != row_of(newer, name))) {
        let (taken_at, refusal) = row_of(newer, name).flatten().unzip();
        upsert.execute(params![
            key,
            serde_json::to_string(name)?,
            taken_at.map(|time| time.to_rfc3339()),
            refusal.flatten()
        ])?;
    }
    let mut insert = change.prepare("INSERT OR REPLACE INTO tables VALUES (?, ?, ?, ?, ?)")?;
    let mut delete = change.prepare("DELETE FROM tables WHERE catalog = ? AND schema = ? AND name = ?")?;
    for table in Snapshot::differences(older, newer) {
        let schema = serde_json::to_string(table.namespace)?;
        match (table.old, table.new) {
            (Some(old), Some(new))
                if old.looks_like(new) && (&old.version, &old.pinned) == (&new.version, &new.pinned) =>
            {
                0
            }
            (_, Some(new)) => {
                insert.execute(params![key, schema, table.name, serde_json::to_string(new)?, encode_fields(new)])?
            }
            (_, None) => delete.execute(params![key, schema, table.name])?,
        };
    }
    Ok(())
}

fn encode_fields(table: &KnownTable) -> Vec<u8> {
    let fields: Fields = table.columns.iter().flat_map(|all| all.iter()).map(|column| column.field.clone()).collect();
    let mut dictionaries = DictionaryTracker::new(false);
    let mut encoder = IpcSchemaEncoder::new().with_dictionary_tracker(&mut dictionaries);
    encoder.schema_to_fb(&Schema::new(fields)).finished_data().to_vec()
}

fn decode_table(description: &str, fields: &[u8]) -> Fallible<KnownTable> {
    let (mut table, schema) = (
        serde_json::from_str::<KnownTable>(description)?,
        try_fb_to_schema(root_as_schema(fields).map_err(|error| error.to_string())?)?,
    );
    let columns = table.columns.iter_mut().flat_map(Arc::make_mut);
    columns.zip(schema.fields()).for_each(|(column, field)| column.field = field.clone());
    Ok(table)
}

fn read_memory(connection: &Connection, key: i64) -> Fallible<Memory> {
    let (listed_at, failure_log): (Option<String>, _) =
        connection
            .query_row("SELECT listed_at, failure_log FROM catalogs WHERE key = ?", [key], |row| row.try_into())?;
    let mut runs = connection.prepare("SELECT run FROM runs WHERE catalog = ? ORDER BY id DESC")?;
    let runs = runs.query_and_then([key], |row| Fallible::Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?))?;
    let runs = runs.collect::<Fallible<_>>()?;
    let Some(listed_at) = listed_at else { return Ok(Memory { snapshot: None, runs, failure_log }) };

    let mut tables =
        connection.prepare("SELECT name, description, fields FROM tables WHERE catalog = ? AND schema = ?")?;
    let mut tables_of = |schema: &str| -> Fallible<BTreeMap<_, _>> {
        let table = |row: &rusqlite::Row<'_>| {
            // One table that cannot be decoded, such as one nested too deep, must not keep the server from starting.
            let table = decode_table(row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_blob()?).unwrap_or_else(|error| {
                let columns = Err(format!("a stored table cannot be read until the next refresh: {error}"));
                KnownTable::unpinned(None, columns)
            });
            Ok((row.get(0)?, Arc::new(table)))
        };
        tables.query_and_then(params![key, schema], table)?.collect()
    };
    let mut schemas = connection.prepare("SELECT name, taken_at, refusal FROM schemas WHERE catalog = ?")?;
    let schemas = schemas.query_and_then([key], |row| {
        let (name, taken_at, refusal): (String, Option<String>, _) = row.try_into()?;
        let known = taken_at.map(|time| {
            Fallible::Ok(Arc::new(KnownSchema { taken_at: time.parse()?, tables: tables_of(&name)?, refusal }))
        });
        Fallible::Ok((serde_json::from_str::<Namespace>(&name)?, known.transpose()?))
    })?;
    let snapshot = Snapshot { listed_at: listed_at.parse()?, schemas: schemas.collect::<Fallible<_>>()? };
    Ok(Memory { snapshot: Some(Arc::new(snapshot)), runs, failure_log })
}

//! The SQLite database of one query.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use itertools::Itertools;
use lakemoor_engine::{Listed, quote_text};
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::Value;
use rusqlite::{Connection, Result, Statement, params};
use tokio_util::sync::CancellationToken;

use super::translate::Translation;
use super::{Context, functions};
use crate::postgres::types::{TYPES, Type};

const SCHEMA: &str = include_str!("schema.sql");
/// Below this, PostgreSQL's own objects have theirs.
const FIRST_OID: i64 = 16_384;
const MAX_VALUE_BYTES: i32 = 1 << 20;
const MAX_RESULT_BYTES: usize = 256 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);

/// Tables of things that we do not have, with the columns that tools use when they join them as optional.
const EMPTY_TABLES: [(&str, &str); 14] = [
    ("pg_am", "amname amtype"),
    ("pg_collation", "collname collnamespace"),
    (
        "pg_constraint",
        "conname connamespace contype conrelid contypid conindid confrelid conkey confkey condeferrable \
         condeferred convalidated connoinherit conparentid",
    ),
    ("pg_depend", "classid objid objsubid refclassid refobjid refobjsubid deptype"),
    ("pg_enum", "enumtypid enumsortorder enumlabel"),
    ("pg_foreign_table", "ftrelid ftserver ftoptions"),
    ("pg_index", "indexrelid indrelid indkey indisprimary indisunique indisclustered indisvalid indpred"),
    ("pg_inherits", "inhrelid inhparent inhseqno inhdetachpending"),
    ("pg_partitioned_table", "partrelid partstrat partattrs"),
    ("pg_proc", "proname pronamespace prokind prorettype"),
    ("pg_range", "rngtypid rngsubtype rngmultitypid"),
    ("pg_shdescription", "objoid classoid description"),
    ("pg_tablespace", "spcname spcowner"),
    (
        "pg_aggregate pg_auth_members pg_cast pg_default_acl pg_event_trigger pg_extension pg_foreign_data_wrapper \
         pg_foreign_server pg_indexes pg_language pg_matviews pg_opclass pg_operator pg_policy pg_publication \
         pg_publication_namespace pg_publication_rel pg_rewrite pg_sequence pg_statistic_ext pg_trigger",
        "",
    ),
];

pub fn is_always_empty(table: &str) -> bool {
    EMPTY_TABLES.iter().flat_map(|(names, _)| names.split(' ')).any(|name| name == table)
}

pub fn has_table(table: &str) -> bool {
    is_always_empty(table) || ["TABLE", "VIEW"].iter().any(|kind| SCHEMA.contains(&format!("CREATE {kind} {table} ")))
}

/// The same name has the same number in every query, unless it collides with another's.
#[derive(Default)]
struct Oids(HashSet<i64>);

impl Oids {
    fn of(&mut self, name: impl Hash) -> i64 {
        let first = FIRST_OID + (BuildHasherDefault::<DefaultHasher>::default().hash_one(name) >> 34) as i64;
        (first..).find(|oid| self.0.insert(*oid)).unwrap_or(first)
    }
}

/// By schema and name.
pub type Tables = HashMap<(String, String), i64>;

pub struct Database {
    connection: Connection,
    tables: Arc<Tables>,
}

impl Database {
    pub fn new(context: &Context, schemas: &[Listed], tables: &[Listed], stop: CancellationToken) -> Result<Self> {
        let (mut connection, caller, mut oids) =
            (Connection::open_in_memory()?, &context.session.user().caller, Oids::default());
        connection.execute_batch(&format!("PRAGMA case_sensitive_like = true; BEGIN; {SCHEMA}"))?;
        for (names, columns) in EMPTY_TABLES {
            let columns = columns.split_whitespace().chain(["oid"]).join(", ");
            names
                .split(' ')
                .try_for_each(|name| connection.execute_batch(&format!("CREATE TABLE {name} ({columns})")))?;
        }
        let insert = |into: &str, values: &[&dyn rusqlite::ToSql]| insert(&connection, into, values);
        insert("pg_roles (oid, rolname, rolsuper)", params![10, caller.name, caller.is_admin()])?;
        context.settings.iter().try_for_each(|(name, value)| insert("pg_settings", params![name, value]))?;
        for facts in &TYPES {
            let into = "pg_type (oid, typname, typlen, typcategory, typelem, typarray, typinput)";
            insert(
                into,
                params![
                    facts.oid,
                    facts.name,
                    facts.length,
                    facts.category,
                    0,
                    facts.array_oid,
                    format!("{}in", facts.name)
                ],
            )?;
            insert(into, params![facts.array_oid, format!("_{}", facts.name), -1, "A", facts.oid, 0, "array_in"])?;
        }
        for name in context.session.catalog_names() {
            insert("pg_database (oid, datname)", params![oids.of(&name), name])?;
        }
        let schemas = schemas.iter().map(|listed| (listed.schema.as_str(), oids.of((&listed.catalog, &listed.schema))));
        let schemas: HashMap<_, _> = [("pg_catalog", 11)].into_iter().chain(schemas).collect();
        schemas.iter().try_for_each(|(name, oid)| insert("pg_namespace (oid, nspname)", params![oid, name]))?;
        let mut known = Tables::new();
        for Listed { catalog, schema, table, table_type, .. } in tables {
            let (oid, kind) = (oids.of((catalog, schema, table)), if *table_type == "VIEW" { "v" } else { "r" });
            insert(
                "pg_class (oid, relname, relnamespace, relkind)",
                params![oid, table, schemas.get(schema.as_str()), kind],
            )?;
            known.insert((schema.clone(), table.clone()), oid);
        }
        let (tables, started) = (Arc::new(known), Instant::now());
        functions::install(&mut connection, context, &tables)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
        connection.progress_handler(10_000, Some(move || stop.is_cancelled() || started.elapsed() > MAX_TIME))?;
        Ok(Self { connection, tables })
    }

    fn prepare(&self, sql: &str, translation: &Translation) -> Result<Statement<'_>> {
        let mut statement = self.connection.prepare(sql)?;
        for index in 1..=statement.parameter_count() {
            let number =
                statement.parameter_name(index).and_then(|name| name.strip_prefix(":s")?.parse::<usize>().ok());
            statement.raw_bind_parameter(index, number.and_then(|number| translation.strings.get(number)))?;
        }
        if statement.readonly() { Ok(statement) } else { Err(rusqlite::Error::InvalidQuery) }
    }

    /// Those that pass every condition of the query that needs no column to be known.
    pub fn tables_to_describe(&self, translation: &Translation) -> Result<HashSet<(String, String)>> {
        let mut wanted = HashSet::new();
        for reader in &translation.column_readers {
            let sql = |conditions: &str| {
                format!("SELECT DISTINCT {}.attrelid FROM {} WHERE {conditions}", reader.name, reader.from)
            };
            let usable =
                reader.conditions.iter().filter(|condition| self.prepare(&sql(condition), translation).is_ok());
            let mut statement =
                self.prepare(&sql(&usable.map(String::as_str).chain(["true"]).join(" AND ")), translation)?;
            wanted.extend(statement.raw_query().mapped(|row| row.get::<_, i64>(0)).collect::<Result<Vec<_>>>()?);
        }
        let is_wanted = |oid| translation.column_readers.is_empty() || wanted.contains(oid);
        Ok(self.tables.iter().filter(|(_, oid)| is_wanted(oid)).map(|(name, _)| name.clone()).collect())
    }

    pub fn add_columns(&self, tables: &[Listed]) -> Result<()> {
        let insert = |into: &str, values: &[&dyn rusqlite::ToSql]| insert(&self.connection, into, values);
        for listed in tables {
            let table = self.tables.get(&(listed.schema.clone(), listed.table.clone()));
            for (number, column) in (1..).zip(&listed.columns) {
                let (kind, modifier) = (Type::of(&column.field), Type::modifier(column.field.data_type()));
                insert(
                    "pg_attribute (attrelid, attnum, attname, atttypid, attlen, atttypmod, attndims, attnotnull, atthasdef)",
                    params![
                        table,
                        number,
                        column.name,
                        kind.oid(),
                        kind.length(),
                        modifier,
                        kind.is_array,
                        !column.is_nullable,
                        column.default.is_some()
                    ],
                )?;
                if let Some(default) = &column.default {
                    insert("pg_attrdef (adrelid, adnum, adbin)", params![table, number, quote_text(default)])?;
                }
                if let Some(comment) = &column.comment {
                    insert("pg_description (objoid, objsubid, description)", params![table, number, comment])?;
                }
            }
        }
        Ok(())
    }

    pub fn answer(&self, translation: &Translation) -> Result<RecordBatch> {
        let mut statement = self.prepare(&translation.sql, translation)?;
        let declared = statement
            .columns()
            .map(|column| (column.name().to_owned(), column.decl_type().unwrap_or_default().to_owned()))
            .collect_vec();
        let (mut columns, mut rows, mut bytes) = (vec![Vec::new(); declared.len()], statement.raw_query(), 0);
        while let Some(row) = rows.next()? {
            for (at, values) in columns.iter_mut().enumerate() {
                bytes += size_of::<Value>() + row.get_ref(at)?.as_bytes().map_or(0, <[u8]>::len);
                values.push(row.get::<_, Value>(at)?);
            }
            if bytes > MAX_RESULT_BYTES {
                return Err(rusqlite::Error::UserFunctionError("its result is larger than 256 MiB".into()));
            }
        }
        let arrays = declared.iter().zip(&columns).enumerate().map(|(at, ((name, declared), values))| {
            (name, array(values, if translation.booleans.contains(&at) { "BOOLEAN" } else { declared }), true)
        });
        RecordBatch::try_from_iter_with_nullable(arrays)
            .map_err(|error| rusqlite::Error::UserFunctionError(error.into()))
    }
}

fn insert(connection: &Connection, into: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
    let sql = format!("INSERT INTO {into} VALUES ({})", values.iter().map(|_| "?").join(", "));
    connection.prepare_cached(&sql)?.execute(values).map(drop)
}

/// SQLite declares no type for what is computed, so the values decide.
fn array(values: &[Value], declared: &str) -> ArrayRef {
    let known = || values.iter().filter(|value| **value != Value::Null);
    let is_all = |kind: &str, has_type: fn(&Value) -> bool| {
        known().all(has_type) && (declared == kind || known().next().is_some())
    };
    let integers = values.iter().map(|value| if let Value::Integer(number) = value { Some(*number) } else { None });
    if declared == "BOOLEAN" {
        Arc::new(integers.map(|number| number.map(|number| number != 0)).collect::<BooleanArray>())
    } else if is_all("INTEGER", |value| matches!(value, Value::Integer(_))) {
        Arc::new(integers.collect::<Int64Array>())
    } else if is_all("REAL", |value| matches!(value, Value::Real(_))) {
        Arc::new(
            values
                .iter()
                .map(|value| if let Value::Real(number) = value { Some(*number) } else { None })
                .collect::<Float64Array>(),
        )
    } else {
        Arc::new(values.iter().map(|value| functions::text_of(value.into())).collect::<StringArray>())
    }
}

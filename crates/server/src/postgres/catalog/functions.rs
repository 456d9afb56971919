//! PostgreSQL's functions, in SQLite. An array is JSON there.

use std::sync::Arc;

use itertools::Itertools;
use lakemoor_core::names;
use lakemoor_engine::quote_name;
use rusqlite::functions::{Context as Call, FunctionFlags};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Result};

use super::Context;
use super::database::Tables;
use crate::postgres::SERVER_VERSION;
use crate::postgres::types::{Base, Type};

const MAX_SERIES: i64 = 10_000;

/// Names, and what they stand for. `$1` is the first argument.
const TEMPLATES: [(&str, &str); 19] = [
    ("current_setting", "(SELECT setting FROM pg_settings WHERE name = $1)"),
    ("current_schemas", "iif($1, json_array('pg_catalog', current_schema()), json_array(current_schema()))"),
    ("current_catalog", "current_database()"),
    ("user session_user current_role pg_get_userbyid", "current_user()"),
    ("pg_encoding_to_char", "'UTF8'"),
    ("pg_get_expr", "$1"),
    (
        "col_description",
        "(SELECT described.description FROM pg_description described WHERE described.objoid = $1 AND \
         described.objsubid = $2)",
    ),
    (
        "pg_type_is_visible pg_function_is_visible pg_collation_is_visible has_table_privilege \
         has_schema_privilege has_database_privilege has_column_privilege has_any_column_privilege",
        "true",
    ),
    ("pg_is_in_recovery pg_is_other_temp_schema", "false"),
    ("pg_my_temp_schema", "0"),
    (
        "obj_description shobj_description pg_get_viewdef pg_get_constraintdef pg_get_indexdef pg_get_partkeydef \
         pg_get_serial_sequence pg_size_pretty pg_table_size pg_relation_size pg_total_relation_size \
         pg_database_size",
        "NULL",
    ),
    ("array_length array_upper", "nullif(json_array_length($1), 0)"),
    ("array_lower", "iif(json_array_length($1) > 0, 1, NULL)"),
    ("cardinality", "json_array_length($1)"),
    ("array_to_string", "(SELECT group_concat(item.value, $2) FROM json_each($1) item)"),
    ("array_remove", "(SELECT json_group_array(item.value) FROM json_each($1) item WHERE item.value != $2)"),
    ("to_regnamespace", "(SELECT named.oid FROM pg_namespace named WHERE named.nspname = trim($1, '\"'))"),
    ("regnamespace_name", "(SELECT named.nspname FROM pg_namespace named WHERE named.oid = $1)"),
    ("regclass_name", "(SELECT named.relname FROM pg_class named WHERE named.oid = $1)"),
];
/// SQLite's own that mean the same, or that the translation uses. No other may be called.
const BUILT_IN: &str = "abs coalesce concat count dense_rank group_concat iif json_array json_array_length json_extract \
    json_group_array length like lower ltrim max min nullif rank replace row_number rtrim string_agg substr substring sum trim upper";

pub fn template(name: &str) -> Option<&'static str> {
    TEMPLATES.iter().find(|(names, _)| names.split(' ').any(|own| own == name)).map(|(_, template)| *template)
}

/// The engine has no such function, or tools expect another answer than the engine's.
pub fn is_postgres_only(name: &str) -> bool {
    ["version", "current_setting", "current_schemas", "format_type", "to_regtype", "to_regclass", "pg_backend_pid"]
        .contains(&name)
        || name.starts_with("pg_") && template(name).is_some()
}

pub fn text_of(value: ValueRef<'_>) -> Option<String> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
    }
}

fn text(call: &Call<'_>, at: usize) -> Option<String> {
    text_of((at < call.len()).then(|| call.get_raw(at))?)
}

fn number<N: std::str::FromStr>(call: &Call<'_>, at: usize) -> Option<N> {
    text(call, at)?.parse().ok()
}

type Function = Box<dyn Fn(&Call<'_>) -> Option<Value> + Send>;

fn function<V: Into<Value>>(body: impl Fn(&Call<'_>) -> Option<V> + Send + 'static) -> Function {
    Box::new(move |call| body(call).map(Into::into))
}

fn constant(value: impl Into<Value>) -> Function {
    let value = value.into();
    function(move |_| Some(value.clone()))
}

pub fn install(connection: &mut Connection, context: &Context, tables: &Arc<Tables>) -> Result<()> {
    let (catalog, schema) = context.session.place();
    let visible: std::collections::HashSet<_> =
        tables.iter().filter(|((own, _), _)| *own == schema).map(|(_, oid)| *oid).collect();
    let (tables, current) = (tables.clone(), schema.clone());
    let functions = [
        ("version", constant(format!("PostgreSQL {SERVER_VERSION} (Lakemoor {})", env!("CARGO_PKG_VERSION")))),
        ("current_database", constant(catalog)),
        ("current_schema", constant(schema)),
        ("current_user", constant(context.session.user().caller.name.clone())),
        ("pg_backend_pid", constant(context.process)),
        ("pg_table_is_visible", function(move |call| Some(visible.contains(&number(call, 0)?)))),
        ("quote_ident", function(|call| Some(quote_name(&text(call, 0)?)))),
        (
            "format_type",
            function(|call| Some(Type::with_oid(number(call, 0)?).ok()??.sql_name(number(call, 1).unwrap_or(-1)))),
        ),
        ("to_regtype", function(|call| number(call, 0).or_else(|| type_named(&text(call, 0)?)))),
        (
            "to_regclass",
            function(move |call| number(call, 0).or_else(|| table_named(&text(call, 0)?, &current, &tables))),
        ),
        ("series", function(series)),
        ("matches", function(matches)),
    ];
    let allowed = functions.iter().map(|(name, _)| *name).chain(BUILT_IN.split(' ')).collect_vec();
    for (name, function) in functions {
        connection.create_scalar_function(
            name,
            -1,
            FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC,
            move |call| Ok(function(call)),
        )?;
    }
    connection.authorizer(Some(move |asked: AuthContext<'_>| match asked.action {
        AuthAction::Function { function_name } if !allowed.contains(&function_name) => Authorization::Deny,
        AuthAction::Pragma { .. } | AuthAction::Attach { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }))
}

fn series(call: &Call<'_>) -> Option<String> {
    let (first, last): (i64, i64) = (number(call, 0)?, number(call, 1)?);
    (call.len() == 2 && last.checked_sub(first)? < MAX_SERIES).then(|| format!("[{}]", (first..=last).join(",")))
}

fn matches(call: &Call<'_>) -> Option<bool> {
    let pattern = call.get_or_create_aux(1, |pattern| regex::Regex::new(&text_of(pattern).unwrap_or_default())).ok()?;
    Some(pattern.is_match(&text(call, 0)?))
}

fn type_named(name: &str) -> Option<u32> {
    let name = name.trim_start_matches("pg_catalog.").trim_matches('"');
    let item = name.trim_end_matches("[]");
    Some(Type { base: Base::named(item)?, is_array: item != name }.oid())
}

fn table_named(name: &str, current: &str, tables: &Tables) -> Option<i64> {
    const PG_CLASS: i64 = 1259;
    let name = name.replace('"', "");
    match name.rsplit_once('.').unwrap_or((current, &name)) {
        (_, "pg_class") => Some(PG_CLASS),
        (schema, table) => {
            let within = tables.iter().filter(|((own, _), _)| names::same_ignoring_case(own, schema));
            names::find("table", table, within, |((_, name), _)| name).ok()?.map(|(_, oid)| *oid)
        }
    }
}

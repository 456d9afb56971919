//! Queries on `pg_catalog`. Tools write them with correlated subqueries that DataFusion cannot plan, so each runs in a
//! SQLite database in memory, which holds what the caller may list and nothing else.

mod database;
mod functions;
mod select;
mod translate;

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::sql::sqlparser::ast::{ObjectName, Query, visit_relations};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakemoor_core::{Error, Result};
use lakemoor_engine::{Depth, Listed, Parameter, Session, parse_query, with_parameters};

use self::database::Database;
use self::translate::Translation;

pub struct Context {
    pub session: Arc<Session>,
    pub settings: BTreeMap<&'static str, String>,
    pub process: i32,
}

pub struct Question(Box<Query>);

/// The name of a table or function without `pg_catalog`, in lower case.
fn plain_name(name: &ObjectName) -> String {
    let name = name.to_string().replace('"', "").to_lowercase();
    name.strip_prefix("pg_catalog.").map_or(name.clone(), str::to_owned)
}

impl Question {
    /// `None` unless it reads a table of `pg_catalog`, or reads none at all and calls a function of PostgreSQL's.
    pub fn parse(tokens: Vec<TokenWithSpan>, parameters: &[Parameter]) -> Result<Option<Self>> {
        let word = |token: &TokenWithSpan| {
            if let Token::Word(word) = &token.token { Some(word.value.to_lowercase()) } else { None }
        };
        let is_query = tokens.first().is_some_and(|first| {
            matches!(&first.token, Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH))
                || first.token == Token::LParen
        });
        let calls_its_function = tokens.array_windows().any(|[name, next]| match next.token {
            Token::Period => word(name).is_some_and(|name| name == "pg_catalog"),
            Token::LParen => word(name).is_some_and(|name| functions::is_postgres_only(&name)),
            _ => false,
        });
        if !is_query || !(calls_its_function || tokens.iter().filter_map(word).any(|word| word.starts_with("pg_"))) {
            return Ok(None);
        }
        let known =
            parameters.iter().map(|given| if let Parameter::Unknown = given { Parameter::Null } else { given.clone() });
        let tokens = with_parameters(tokens, &known.collect::<Vec<_>>())?;
        // A mistake in a deep query takes long to find, and other connections share this thread.
        let Some(query) = tokio::task::block_in_place(|| parse_query(tokens)) else { return Ok(None) };
        let (mut reads_a_table, mut reads_the_catalog) = (false, false);
        let _ = visit_relations(&query, |name| {
            reads_a_table = true;
            reads_the_catalog |= database::has_table(&plain_name(name)) || name.to_string().starts_with("pg_catalog.");
            ControlFlow::<()>::Continue(())
        });
        Ok((reads_the_catalog || calls_its_function && !reads_a_table).then_some(Self(query)))
    }

    /// Lists only as deep as the query looks, and loads only the tables whose columns it may return.
    pub async fn answer(self, context: Context) -> Result<RecordBatch> {
        let (translation, session) = (Arc::new(Translation::of(*self.0)), context.session.clone());
        let mentions = |words: &[&str]| words.iter().any(|word| translation.sql.contains(word));
        let (catalog, has_columns) = (session.place().0, translation.reads_columns());
        let browse = async |is_needed: bool, depth, only: Option<&HashSet<(String, String)>>| -> Result<Vec<Listed>> {
            let wanted = |path: &[&str]| {
                let is_within = |(schema, table): &(String, String)| {
                    [schema, table].into_iter().zip(&path[1..]).all(|(a, b)| a == b)
                };
                path[0] == catalog
                    && only.is_none_or(|only| match path {
                        [_, schema, table] => only.contains(&((*schema).to_owned(), (*table).to_owned())),
                        _ => only.iter().any(is_within),
                    })
            };
            if is_needed { session.browse(depth, &wanted).await } else { Ok(Vec::new()) }
        };
        let has_tables = has_columns || mentions(&["pg_class", "pg_tables", "pg_views", "regclass"]);
        let (schemas, tables) = futures::try_join!(
            browse(has_tables || mentions(&["pg_namespace"]), Depth::Schemata, None),
            browse(has_tables, Depth::Tables, None),
        )?;
        let stop = tokio_util::sync::CancellationToken::new();
        let (_guard, asked) = (stop.clone().drop_guard(), translation.clone());
        let (database, described) = blocking(move || {
            let database = Database::new(&context, &schemas, &tables, stop)?;
            let described = if has_columns { database.tables_to_describe(&asked)? } else { HashSet::new() };
            Ok((database, described))
        })
        .await?;
        let columns = browse(!described.is_empty(), Depth::Columns, Some(&described)).await?;
        blocking(move || database.add_columns(&columns).and_then(|()| database.answer(&translation))).await
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::crashed())?.map_err(|error| {
        let cause = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            other => other.to_string(),
        };
        Error::unsupported(format!("this query on pg_catalog is not supported: {cause}"))
            .hint("information_schema lists the same things.")
    })
}

//! The extended protocol: prepared statements and portals.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakemoor_core::{Error, Result};
use lakemoor_engine::{Description, Parameter, count_parameters, tokens};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{Bind, BindComplete, CloseComplete, Parse, ParseComplete, PortalSuspended};
use pgwire::messages::response::EmptyQueryResponse;

use super::commands::Command;
use super::results::{self, Column, Cursor, Outcome};
use super::types::{Base, Type};
use super::wire::violation;
use super::{Connection, Route, parameters, split};

const STATEMENT: u8 = b'S';

pub struct Statement {
    /// Empty if it has only comments.
    sql: Arc<str>,
    /// `None` where the client left the type to us.
    given: Vec<Option<Type>>,
    /// Once the client has been told these, they hold.
    described: OnceLock<Described>,
}

struct Described {
    parameters: Vec<Type>,
    columns: Option<Vec<Column>>,
}

pub struct Portal {
    statement: Arc<Statement>,
    parameters: Vec<Parameter>,
    /// Of the result's columns.
    formats: Vec<i16>,
    state: State,
}

enum State {
    Unstarted,
    Open(Box<Cursor>),
    /// With its tag.
    Ended(String),
}

/// One format code stands for all values, and none for text.
pub fn is_binary(formats: &[i16], position: usize) -> Result<bool> {
    match formats {
        [] => Ok(false),
        [format] => Ok(*format == 1),
        _ => {
            formats.get(position).map(|format| *format == 1).ok_or_else(|| violation("there are too few format codes"))
        }
    }
}

/// The type that the words around a parameter give it, in places where planning infers none.
fn evident_type(before: &[TokenWithSpan], after: &[TokenWithSpan]) -> Option<Type> {
    let text = |token: Option<&TokenWithSpan>| token.map(|token| token.to_string().to_lowercase()).unwrap_or_default();
    let (before, after) =
        ([1, 0].map(|back| text(before.iter().nth_back(back))), [0, 1, 2].map(|at| text(after.get(at))));
    match (before.each_ref().map(String::as_str), after.each_ref().map(String::as_str)) {
        (_, [_, _, "(" | "with"]) if after[0] == "::" || after[0] == "as" => None,
        (_, ["::", name, next]) | (["cast", "("], ["as", name, next]) => {
            Some(Type { base: Base::named(name)?, is_array: next == "[" })
        }
        ([_, "limit" | "offset"], _) => Some(Type { base: Base::Int8, is_array: false }),
        // Drivers send a list of strings without a type.
        (["any" | "all", "("], _) => Some(Type { base: Base::Text, is_array: true }),
        _ => None,
    }
}

impl Statement {
    fn new(Parse { query, type_oids, .. }: Parse) -> Result<Self> {
        let sql = match &mut split(&query)[..] {
            [] => String::new(),
            [sql] => std::mem::take(sql),
            _ => return Err(Error::invalid("syntax error: a prepared statement must be a single statement")),
        };
        let tokens = if sql.contains(['$', '?']) { tokens(&sql)? } else { Vec::new() };
        let mut given = type_oids.into_iter().map(Type::with_oid).collect::<Result<Vec<_>>>()?;
        given.resize(count_parameters(&tokens)?, None);
        for (at, token) in tokens.iter().enumerate() {
            if let Token::Placeholder(name) = &token.token
                && let Ok(number) = name[1..].parse::<usize>()
            {
                given[number - 1] = given[number - 1].or_else(|| evident_type(&tokens[..at], &tokens[at + 1..]));
            }
        }
        Ok(Self { sql: sql.into(), given, described: OnceLock::new() })
    }
}

impl Connection {
    /// `sql` is set to the statement that an error would be about.
    pub(super) async fn extended(&mut self, message: Frontend, sql: &mut Arc<str>) -> Result<()> {
        match message {
            Frontend::Parse(parse) => {
                let (name, bytes) =
                    (parse.name.clone().unwrap_or_default(), parse.query.len() + 4 * parse.type_oids.len());
                if !name.is_empty() && self.statements.get(&name).is_some() {
                    return Err(Error::already_exists(format!("prepared statement \"{name}\" already exists")));
                }
                self.statements.remove(&name);
                self.statements.insert(name, Arc::new(Statement::new(parse)?), bytes)?;
                self.wire.send(ParseComplete::new())
            }
            Frontend::Bind(bind) => self.bind(bind).await,
            Frontend::Describe(describe) if describe.target_type == STATEMENT => {
                let statement = self.statement(describe.name)?;
                *sql = statement.sql.clone();
                let Described { parameters, columns } = self.describe_statement(&statement).await?;
                self.wire.send(ParameterDescription::new(parameters.iter().map(|kind| kind.oid()).collect()))?;
                self.send_columns(columns.as_deref())
            }
            Frontend::Describe(describe) => self.with_portal(describe.name, sql, None).await,
            Frontend::Execute(execute) => {
                let most = usize::try_from(execute.max_rows).ok().filter(|most| *most > 0);
                self.with_portal(execute.name, sql, most.or(Some(usize::MAX))).await
            }
            Frontend::Close(close) => {
                let name = close.name.unwrap_or_default();
                if close.target_type == STATEMENT {
                    self.statements.remove(&name);
                } else {
                    self.portals.remove(&name);
                }
                self.wire.send(CloseComplete::new())
            }
            Frontend::Flush(_) => self.wire.flush().await,
            _ => Err(violation("that message cannot come now")),
        }
    }

    fn statement(&mut self, name: Option<String>) -> Result<Arc<Statement>> {
        let name = name.unwrap_or_default();
        self.statements
            .get(&name)
            .cloned()
            .ok_or_else(|| Error::not_found(format!("prepared statement \"{name}\" not found")))
    }

    fn send_columns(&mut self, columns: Option<&[Column]>) -> Result<()> {
        match columns {
            Some(columns) => self.wire.send(results::row_description(columns)),
            None => self.wire.send(NoData::new()),
        }
    }

    async fn describe(&mut self, sql: &str, parameters: Vec<Parameter>) -> Result<Description> {
        let untyped = |schema: Option<SchemaRef>| Description { parameters: vec![None; parameters.len()], schema };
        Ok(match Route::of(sql, &parameters)? {
            Route::Command(Command::Show(setting)) => untyped(Some(self.show(&setting)?.schema())),
            Route::Catalog(question) => untyped(Some(self.ask_catalog(*question).await?.schema())),
            Route::Engine if !sql.is_empty() => self.wire.unless_hung_up(self.call.describe(sql, parameters)).await?,
            _ => untyped(None),
        })
    }

    async fn infer(&mut self, statement: &Statement) -> Result<Described> {
        let unset = statement.given.iter().map(|given| given.map_or(Parameter::Unknown, Type::null));
        let Description { parameters, schema } = self.describe(&statement.sql, unset.collect()).await?;
        let either = |(given, inferred): (&Option<Type>, Option<_>)| {
            given
                .or(inferred.map(|data_type| Type::of(&arrow::datatypes::Field::new("", data_type, true))))
                .unwrap_or(Type::TEXT)
        };
        let columns = schema.map(|schema| Column::all_of(&schema, &[])).transpose()?;
        Ok(Described { parameters: statement.given.iter().zip(parameters).map(either).collect(), columns })
    }

    async fn describe_statement<'s>(&mut self, statement: &'s Statement) -> Result<&'s Described> {
        match statement.described.get() {
            Some(described) => Ok(described),
            None => self.infer(statement).await.map(|described| statement.described.get_or_init(|| described)),
        }
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let (statement, formats) = (self.statement(bind.statement_name)?, bind.parameter_format_codes);
        if bind.parameters.len() != statement.given.len() {
            let (wanted, given) = (statement.given.len(), bind.parameters.len());
            return Err(Error::invalid(format!("the statement has {wanted} parameters, and {given} values")));
        }
        // Text without a type reads as a literal in quotes would, unless it has a zone that its column may lack.
        let needs_its_type = |(at, (given, value)): (usize, (&Option<Type>, &Option<bytes::Bytes>))| {
            given.is_none()
                && value
                    .as_ref()
                    .is_some_and(|value| parameters::has_zone(value) || is_binary(&formats, at).unwrap_or(false))
        };
        let types = match statement.described.get() {
            Some(described) => described.parameters.iter().copied().map(Some).collect(),
            None if statement.given.iter().zip(&bind.parameters).enumerate().any(needs_its_type) => {
                self.infer(&statement).await?.parameters.into_iter().map(Some).collect()
            }
            None => statement.given.clone(),
        };
        let decode = |(at, (kind, value)): (usize, (Option<Type>, &Option<bytes::Bytes>))| {
            parameters::decode(kind, value.as_deref(), is_binary(&formats, at)?)
                .map_err(|error| error.context(format!("parameter ${}", at + 1)))
        };
        let parameters = types.into_iter().zip(&bind.parameters).enumerate().map(decode).collect::<Result<_>>()?;
        let bytes = bind
            .parameters
            .iter()
            .map(|value| size_of::<Parameter>() + value.as_ref().map_or(0, |value| value.len()))
            .sum::<usize>()
            + statement.sql.len();
        let portal =
            Portal { statement, parameters, formats: bind.result_column_format_codes, state: State::Unstarted };
        self.portals.insert(bind.portal_name.unwrap_or_default(), portal, bytes)?;
        self.wire.send(BindComplete::new())
    }

    /// Describes it, or with `most` sends up to so many of its rows. A portal that fails is gone.
    async fn with_portal(&mut self, name: Option<String>, sql: &mut Arc<str>, most: Option<usize>) -> Result<()> {
        let name = name.unwrap_or_default();
        let (mut portal, bytes) =
            self.portals.remove(&name).ok_or_else(|| Error::not_found(format!("portal \"{name}\" not found")))?;
        *sql = portal.statement.sql.clone();
        // Starting it now saves planning it twice.
        if matches!(portal.state, State::Unstarted)
            && (most.is_some() || self.wire.will_execute(&name))
            && !sql.is_empty()
        {
            portal.state = match self.start(sql, std::mem::take(&mut portal.parameters)).await? {
                Outcome::Tag(tag) => State::Ended(tag),
                Outcome::Rows(source) => {
                    let promised = portal.statement.described.get().and_then(|described| described.columns.as_deref());
                    State::Open(Box::new(Cursor::new(source, promised, &portal.formats)?))
                }
            };
        }
        match (&mut portal.state, most) {
            (State::Unstarted, None) => {
                let schema = self.describe(sql, portal.parameters.clone()).await?.schema;
                let columns = schema.map(|schema| Column::all_of(&schema, &portal.formats)).transpose()?;
                self.send_columns(columns.as_deref())?;
            }
            (State::Open(cursor), None) => self.send_columns(Some(&cursor.columns))?,
            (State::Ended(_), None) => self.send_columns(None)?,
            (State::Unstarted, Some(_)) => self.wire.send(EmptyQueryResponse::new())?,
            (State::Ended(tag), Some(_)) => self.complete(tag.clone())?,
            (State::Open(cursor), Some(most)) => match self.send_rows(cursor, most).await? {
                true => portal.state = State::Ended("SELECT 0".to_owned()),
                false => self.wire.send(PortalSuspended::new())?,
            },
        }
        self.portals.insert(name, portal, bytes)
    }
}

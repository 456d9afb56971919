//! Statements and their sessions.

use std::time::Duration;

use arrow::datatypes::DataType;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::response::IntoResponse;
use axum::routing::{delete, post};
use futures::{StreamExt, stream};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use lakemoor_core::{Error, Result};
use lakemoor_engine::{ColumnDescription, Parameter};
use lakemoor_formats::encode::JsonRows;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::{OpenApi, ToSchema};

use super::Failure;
use super::request::{Client, Example, Sent};
use crate::execution::{Execution, Head};

/// Up to here a failure still gets its status.
const BUFFERED_BYTES: usize = 1 << 20;
/// A browser drops what it has not handed over when the connection is cut.
const LAST_LINE_TIME: Duration = Duration::from_millis(200);

#[derive(OpenApi)]
#[openapi(paths(sql, close_session))]
pub struct Api;

pub fn routes() -> Router {
    Router::new().route("/api/v1/sql", post(sql)).route("/api/v1/sessions/{session}", delete(close_session))
}

/// Ends a session, and zeroizes its secrets.
#[utoipa::path(
    delete,
    path = "/api/v1/sessions/{session}",
    params(("session" = String, Path)),
    responses((status = 204), (status = "default", body = Failure)),
)]
async fn close_session(client: Client, Path(id): Path<String>) -> Result<StatusCode, Failure> {
    let call = client.call(Some(&id))?;
    call.server.sessions.close(&client.caller().name, &call.lease.id);
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Statement {
    sql: String,
    /// Values for `?`, or for `$1` and so on: null, booleans, numbers, strings, and lists of these.
    #[schema(value_type = Option<Vec<Value>>)]
    parameters: Option<Vec<Box<RawValue>>>,
    /// From an earlier reply.
    session: Option<String>,
}

impl Example for Statement {
    const EXAMPLE: &str = r#"{"sql": "SELECT ?", "parameters": [1], "session": "..."}. Only sql is required"#;
}

/// It is written piece by piece; this only describes it.
#[derive(Serialize, ToSchema)]
struct Answer {
    /// In a reply of over 1 MiB, the notices so far, for a client that may not read to the end.
    early_notices: Option<Vec<String>>,
    session: String,
    columns: Vec<Column>,
    rows: Vec<Vec<Value>>,
    notices: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Column {
    name: String,
    r#type: String,
}

/// A number is taken from its text, so that it keeps every digit.
fn parameter(json: &RawValue, may_be_a_list: bool) -> Result<Parameter> {
    let text = || Some(json.get().to_owned());
    let unsupported = || Error::invalid("a parameter must be null, a boolean, a number, a string, or a list of these");
    Ok(match serde_json::from_str(json.get()).map_err(|_| unsupported())? {
        Value::Null => Parameter::Null,
        Value::Bool(_) => Parameter::typed(text(), &DataType::Boolean),
        Value::Number(number) if number.is_i64() => Parameter::typed(text(), &DataType::Int64),
        Value::Number(_) => Parameter::number(json.get()),
        Value::String(text) => Parameter::Text(text),
        Value::Array(_) if may_be_a_list => {
            let items: Vec<&RawValue> = serde_json::from_str(json.get()).map_err(|_| unsupported())?;
            Parameter::List(items.into_iter().map(|item| parameter(item, false)).collect::<Result<_>>()?)
        }
        _ => return Err(unsupported()),
    })
}

/// Runs one statement.
#[utoipa::path(
    post,
    path = "/api/v1/sql",
    request_body = Statement,
    responses((status = 200, body = Answer), (status = "default", body = Failure)),
)]
async fn sql(
    client: Client,
    Sent(Statement { sql, parameters, session }): Sent<Statement>,
) -> Result<impl IntoResponse, Failure> {
    let parameters = parameters.iter().flatten().map(|json| parameter(json, true)).collect::<Result<_>>()?;
    let execution = client.call(session.as_deref())?.execute(&sql, parameters).await?;
    let (mut reply, mut start) = Reply::begin(execution);
    while start.len() < BUFFERED_BYTES {
        if !reply.write(&mut start).await? {
            return Ok(([(CONTENT_TYPE, "application/json")], Body::from(start)));
        }
    }
    let notices = reply.execution.lease.notices();
    if !notices.is_empty() {
        start.splice(1..1, format!(r#""early_notices":{},"#, json!(notices)).bytes());
    }
    let rest = stream::unfold(Some(reply), async |reply| {
        let (mut reply, mut piece) = (reply?, Vec::new());
        Some(match reply.write(&mut piece).await {
            Ok(goes_on) => (vec![Ok(piece)], goes_on.then_some(reply)),
            Err(error) => (vec![Ok(format!("\n{}\n", json!(Failure::from(error.clone()))).into()), Err(error)], None),
        })
    });
    let pieces = stream::iter([Ok(start)]).chain(rest.flat_map(stream::iter)).then(async |piece| {
        if piece.is_err() {
            tokio::time::sleep(LAST_LINE_TIME).await;
        }
        piece.map(Bytes::from)
    });
    Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(pieces)))
}

struct Reply {
    execution: Execution,
    rows: JsonRows,
}

impl Reply {
    fn begin(execution: Execution) -> (Self, Vec<u8>) {
        let column = |described: ColumnDescription| Column { name: described.name, r#type: described.data_type };
        let (columns, first_row) = match &execution.head {
            Head::Done => (Vec::new(), String::new()),
            Head::Count(rows) => (vec![Column { name: "count".into(), r#type: "BIGINT".into() }], format!("[{rows}]")),
            Head::Rows(schema) => {
                (lakemoor_engine::describe_columns(schema).into_iter().map(column).collect(), String::new())
            }
        };
        let start =
            format!(r#"{{"session":{},"columns":{},"rows":[{first_row}"#, json!(execution.lease.id), json!(columns));
        (Self { execution, rows: JsonRows::as_arrays() }, start.into())
    }

    /// Adds a batch, or the end. Returns whether more follows.
    async fn write(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let Some(batch) = self.execution.next().await? else {
            out.extend(format!(r#"],"notices":{}}}"#, json!(self.execution.lease.take_notices())).bytes());
            return Ok(false);
        };
        self.rows.write(out, &batch).map_err(|error| Error::invalid(format!("cannot show the result: {error}")))?;
        Ok(true)
    }
}

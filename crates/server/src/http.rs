//! The HTTP API, and the console's files.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::datatypes::DataType;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Extension, Json, Router};
use futures::{StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, StatusCode};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::service::TowerToHyperService;
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_engine::{ColumnDescription, Parameter};
use lakemoor_formats::encode::JsonRows;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{OpenApi, ToSchema};

use crate::Problem;
use crate::execution::{Call, Execution, Head};
use crate::listen::Visitor;

/// Up to here a failure still gets its status.
const BUFFERED_BYTES: usize = 1 << 20;
/// A browser drops what it has not handed over when the connection is cut.
const LAST_LINE_TIME: Duration = Duration::from_millis(200);

type Visit = Extension<Arc<Visitor>>;

static ROUTES: LazyLock<Router> = LazyLock::new(|| {
    let file = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("../console/index.html")))
        .route("/console.js", file("text/javascript; charset=utf-8", include_str!("../console/console.js")))
        .route("/console.css", file("text/css; charset=utf-8", include_str!("../console/console.css")))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .route("/api/openapi.json", get(describe_api))
        .route("/api/v1/sql", post(sql))
        .route("/api/v1/sessions/{session}", delete(close_session))
        .fallback(async || {
            Failure::from(Error::not_found("there is no such path").hint("/api/openapi.json lists them."))
        })
        .layer(axum::middleware::map_response(protect))
});

pub fn service(
    visitor: Arc<Visitor>,
) -> impl Service<http::Request<Incoming>, Response = Response, Error = Infallible, Future: Send + 'static> {
    service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(visitor.clone());
        TowerToHyperService::new(ROUTES.clone()).call(request)
    })
}

async fn protect(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, "default-src 'self'; frame-ancestors 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

#[derive(Serialize, ToSchema)]
struct Failure {
    error: Box<Problem>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error: Box::new(error.into()) }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        use ErrorKind::*;
        let status = match ErrorKind::named(&self.error.kind) {
            Unauthenticated => {
                return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], Json(self)).into_response();
            }
            Invalid | Unsupported | Cancelled => StatusCode::BAD_REQUEST,
            Denied => StatusCode::FORBIDDEN,
            NotFound => StatusCode::NOT_FOUND,
            AlreadyExists | Conflict => StatusCode::CONFLICT,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Throttled => StatusCode::TOO_MANY_REQUESTS,
            Internal | Corrupt | UnknownOutcome => StatusCode::INTERNAL_SERVER_ERROR,
            Unreachable => StatusCode::BAD_GATEWAY,
            Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(self)).into_response()
    }
}

async fn describe_api() -> Json<utoipa::openapi::OpenApi> {
    #[derive(OpenApi)]
    #[openapi(
        info(title = "Lakemoor", description = "SQL over HTTP"),
        paths(sql, close_session, health, metrics),
        security(("token" = []))
    )]
    struct Api;
    let mut api = Api::openapi();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", scheme);
    Json(api)
}

/// Says that the server is up.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Prometheus metrics, for the roles admin and metrics.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String), (status = "default", body = Failure)))]
async fn metrics(Extension(visitor): Visit, headers: HeaderMap) -> Result<impl IntoResponse, Failure> {
    let (login, server) = (visitor.log_in(&headers).await?, &visitor.server);
    if !login.user.caller.is_admin() && !login.user.caller.has_role("metrics") {
        return Err(Error::new(ErrorKind::Denied, "only the roles admin and metrics may read the metrics").into());
    }
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, kind)], server.metrics.text(server.sessions.count())?))
}

/// Ends a session, and zeroizes its secrets.
#[utoipa::path(
    delete,
    path = "/api/v1/sessions/{session}",
    params(("session" = String, Path)),
    responses((status = 204), (status = "default", body = Failure)),
)]
async fn close_session(
    Extension(visitor): Visit,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<StatusCode, Failure> {
    let (login, sessions) = (visitor.log_in(&headers).await?, &visitor.server.sessions);
    sessions.close(&login.user.caller.name, &sessions.resume(&login.user, &id)?.id);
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

/// It is written piece by piece; this only describes it.
#[derive(Serialize, ToSchema)]
struct Answer {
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

async fn read_statement(visitor: &Visitor, body: Body) -> Result<Statement> {
    let limits = &visitor.server.limits;
    visitor.server.check_size(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
    let body = tokio::time::timeout(limits.client_timeout, axum::body::to_bytes(body, limits.max_statement_size)).await;
    let body = body.map_err(|_| Error::invalid("the request's body did not arrive within client_timeout"))?;
    // The parser's own message may quote a credential.
    serde_json::from_slice(&body.map_err(|_| visitor.server.too_large())?).map_err(|error| {
        Error::invalid(format!("the request's body is not valid, at line {}, column {}", error.line(), error.column()))
            .hint(
                r#"Send JSON such as {"sql": "SELECT ?", "parameters": [1], "session": "..."}. Only sql is required."#,
            )
    })
}

/// Runs one statement.
#[utoipa::path(
    post,
    path = "/api/v1/sql",
    request_body = Statement,
    responses((status = 200, body = Answer), (status = "default", body = Failure)),
)]
async fn sql(Extension(visitor): Visit, headers: HeaderMap, body: Body) -> Result<impl IntoResponse, Failure> {
    let (login, server) = (visitor.log_in(&headers).await?, &visitor.server);
    let Statement { sql, parameters, session } = read_statement(&visitor, body).await?;
    let parameters = parameters.iter().flatten().map(|json| parameter(json, true)).collect::<Result<_>>()?;
    let lease =
        session.map_or_else(|| server.sessions.open(&login.user), |id| server.sessions.resume(&login.user, &id))?;
    let execution = Call::new(server, lease, visitor.peer).execute(&sql, parameters).await?;
    let (mut reply, mut start) = Reply::begin(execution);
    while start.len() < BUFFERED_BYTES {
        if !reply.write(&mut start).await? {
            return Ok(([(CONTENT_TYPE, "application/json")], Body::from(start)));
        }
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
                (ColumnDescription::from_arrow(schema).into_iter().map(column).collect(), String::new())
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

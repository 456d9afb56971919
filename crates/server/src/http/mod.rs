//! The HTTP API, and the console's files.

mod browse;
mod catalogs;
mod console;
mod request;
mod sql;

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures::TryFutureExt;
use http::header::{
    CACHE_CONTROL, CONNECTION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderValue, StatusCode};
use hyper::body::{Body, Incoming};
use hyper::service::{Service, service_fn};
use hyper_util::service::TowerToHyperService;
use lakemoor_core::{Error, ErrorKind, Result};
use serde::Serialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{OpenApi, ToSchema};

use self::request::{Client, UnreadBody};
use crate::Problem;
use crate::listen::Visitor;

static ROUTES: LazyLock<Router> = LazyLock::new(|| {
    let wrong_method = async || {
        let error = Error::invalid("this path does not take that method").hint("/api/openapi.json lists them.");
        (StatusCode::METHOD_NOT_ALLOWED, Json(Failure::from(error)))
    };
    [console::routes(), sql::routes(), browse::routes(), catalogs::routes()]
        .into_iter()
        .fold(Router::new(), Router::merge)
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .route("/api/openapi.json", get(describe_api))
        .fallback(async || Failure::from(no_such_path()))
        .method_not_allowed_fallback(wrong_method)
        .layer(axum::middleware::map_response(protect))
});

fn no_such_path() -> Error {
    Error::not_found("there is no such path").hint("/api/openapi.json lists them.")
}

pub fn service(
    visitor: Arc<Visitor>,
) -> impl Service<http::Request<Incoming>, Response = Response, Error = Infallible, Future: Send + 'static> {
    service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(visitor.clone());
        let unread = UnreadBody(Arc::new(AtomicBool::new(!request.body().is_end_stream())));
        request.extensions_mut().insert(unread.clone());
        TowerToHyperService::new(ROUTES.clone()).call(request).map_ok(move |mut response| {
            // hyper closes such a connection, and a client that is not told would send its next request on it.
            if unread.0.load(Relaxed) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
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
pub struct Failure {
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
        info(title = "Lakemoor", description = "SQL, browsing and the management of catalogs"),
        paths(health, metrics),
        security(("token" = []))
    )]
    struct Api;
    let mut api = Api::openapi()
        .merge_from(sql::Api::openapi())
        .merge_from(browse::Api::openapi())
        .merge_from(catalogs::Api::openapi());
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
async fn metrics(client: Client) -> Result<impl IntoResponse, Failure> {
    let (caller, server) = (client.caller(), &client.visitor.server);
    if !caller.is_admin() && !caller.has_role("metrics") {
        return Err(Error::new(ErrorKind::Denied, "only the roles admin and metrics may read the metrics").into());
    }
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, kind)], server.metrics.text(server.sessions.count())?))
}

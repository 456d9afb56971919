//! Managing catalogs, for administrators.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::{DateTime, Utc};
use http::StatusCode;
use itertools::Itertools;
use lakemoor_core::{Error, ErrorKind, Notify, Result};
use lakemoor_registry::{
    CatalogKind, Form, Json as Object, NamedCatalog, Origin, Overview, Registry, Rejection, Run, Schedule, Tested,
};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use super::Failure;
use super::request::{Admin, Example, Sent};

const PREVIEWED_RUNS: usize = 5;

#[derive(OpenApi)]
#[openapi(paths(types, list, create, test, show, edit, delete, test_changes, refresh, refreshes, log, preview))]
pub struct Api;

pub fn routes() -> Router {
    Router::new()
        .route("/api/v1/catalog-types", get(types))
        .route("/api/v1/catalogs", get(list).post(create))
        // The path of the test is also that of a catalog named "test".
        .route("/api/v1/catalogs/{id}", get(show).patch(edit).delete(delete).post(test))
        .route("/api/v1/catalogs/{id}/test", post(test_changes))
        .route("/api/v1/catalogs/{id}/refresh", post(refresh))
        .route("/api/v1/catalogs/{id}/refreshes", get(refreshes))
        .route("/api/v1/catalogs/{id}/log", get(log))
        .route("/api/v1/schedules/preview", post(preview))
}

impl Admin {
    fn registry(&self) -> &Arc<Registry> {
        &self.0.visitor.server.registry
    }
}

fn saved(status: StatusCode, outcome: Result<Arc<NamedCatalog>, Rejection>) -> Result<Response, Failure> {
    match outcome {
        Ok(catalog) => Ok((status, Json(catalog.overview()?)).into_response()),
        Err(Rejection::FailedTest(error)) => {
            Ok((StatusCode::UNPROCESSABLE_ENTITY, Json(Failure::from(error))).into_response())
        }
        Err(Rejection::Other(error)) => Err(error.into()),
    }
}

/// The registry reads the object itself, so that its errors can name the key. This only describes it.
#[derive(Serialize, ToSchema)]
struct CatalogSettings {
    /// Required to create a catalog.
    name: Option<String>,
    /// Required to create or test a new catalog.
    r#type: Option<String>,
    location: Option<String>,
    /// Those of `ATTACH`, and the keys of a secret. An edit merges them, and null removes one.
    options: Option<BTreeMap<String, serde_json::Value>>,
    /// Null for all.
    schemas: Option<Vec<String>>,
    /// Null for no schedule.
    refresh: Option<Schedule>,
}

impl Example for Object {
    const EXAMPLE: &str = "that in /api/openapi.json: one object";
}

/// The types of catalog, each with the fields of its form.
#[utoipa::path(get, path = "/api/v1/catalog-types", responses((status = 200, body = Vec<Form>), (status = "default", body = Failure)))]
async fn types(_: Admin) -> Json<Vec<Form>> {
    Json(CatalogKind::ALL.iter().map(|(_, kind)| kind.form()).collect())
}

/// The registered and the configured catalogs. No metastore is called.
#[utoipa::path(get, path = "/api/v1/catalogs", responses((status = 200, body = Vec<Overview>), (status = "default", body = Failure)))]
async fn list(admin: Admin) -> Result<Json<Vec<Overview>>, Failure> {
    let all = admin.registry().catalogs();
    let managed = all.iter().filter(|catalog| catalog.origin != Origin::BuiltIn).sorted_by_key(|catalog| catalog.id());
    Ok(Json(managed.map(|catalog| catalog.overview()).try_collect()?))
}

/// Tests a catalog, registers it, and starts its first refresh.
#[utoipa::path(
    post,
    path = "/api/v1/catalogs",
    request_body = CatalogSettings,
    responses(
        (status = 201, body = Overview),
        (status = 409, description = "The id is taken", body = Failure),
        (status = 422, description = "The test failed", body = Failure),
        (status = "default", body = Failure),
    ),
)]
async fn create(admin: Admin, Sent(fields): Sent<Object>) -> Result<Response, Failure> {
    saved(StatusCode::CREATED, admin.registry().create(&fields, admin.0.caller()).await)
}

/// One catalog, without its credentials.
#[utoipa::path(get, path = "/api/v1/catalogs/{id}", params(("id" = String, Path)), responses((status = 200, body = Overview), (status = "default", body = Failure)))]
async fn show(admin: Admin, Path(id): Path<String>) -> Result<Json<Overview>, Failure> {
    Ok(Json(admin.registry().find(&id)?.overview()?))
}

/// Changes a registered catalog. A change to its connection is tested first.
#[utoipa::path(
    patch,
    path = "/api/v1/catalogs/{id}",
    params(("id" = String, Path)),
    request_body = CatalogSettings,
    responses((status = 200, body = Overview), (status = 422, description = "The test failed", body = Failure), (status = "default", body = Failure)),
)]
async fn edit(admin: Admin, Path(id): Path<String>, Sent(changes): Sent<Object>) -> Result<Response, Failure> {
    let registry = admin.registry();
    saved(StatusCode::OK, registry.edit(registry.find(&id)?, &changes, admin.0.caller()).await)
}

/// Forgets a registered catalog. Its metastore and its data are not touched.
#[utoipa::path(delete, path = "/api/v1/catalogs/{id}", params(("id" = String, Path)), responses((status = 204), (status = "default", body = Failure)))]
async fn delete(admin: Admin, Path(id): Path<String>) -> Result<StatusCode, Failure> {
    admin.registry().delete(admin.registry().find(&id)?, admin.0.caller()).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
struct TestReport {
    ok: bool,
    /// Up to the first that failed.
    steps: Vec<TestStep>,
    /// All that the catalog has, whichever are chosen.
    schemas: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct TestStep {
    name: &'static str,
    ok: bool,
    message: String,
}

impl From<Tested> for TestReport {
    fn from(Tested { steps, schemas }: Tested) -> Self {
        let steps = steps
            .iter()
            .map(|step| TestStep {
                name: step.name,
                ok: step.outcome.is_ok(),
                message: step.outcome.clone().unwrap_or_else(|error| error.to_string()),
            })
            .collect_vec();
        Self { ok: steps.iter().all(|step| step.ok), steps, schemas: schemas.iter().map(ToString::to_string).collect() }
    }
}

/// Tests a connection, and saves nothing.
#[utoipa::path(
    post,
    path = "/api/v1/catalogs/test",
    params(),
    request_body = CatalogSettings,
    responses((status = 200, description = "Passed or failed", body = TestReport), (status = "default", body = Failure)),
)]
async fn test(admin: Admin, uri: http::Uri, Sent(fields): Sent<Object>) -> Result<Json<TestReport>, Failure> {
    if uri.path() != "/api/v1/catalogs/test" {
        return Err(super::no_such_path().into());
    }
    Ok(Json(admin.registry().test(None, &fields, admin.0.caller()).await?.into()))
}

/// Tests a catalog as it would be after these changes, and saves nothing.
#[utoipa::path(
    post,
    path = "/api/v1/catalogs/{id}/test",
    params(("id" = String, Path)),
    request_body = Option<CatalogSettings>,
    responses((status = 200, description = "Passed or failed", body = TestReport), (status = "default", body = Failure)),
)]
async fn test_changes(
    admin: Admin,
    Path(id): Path<String>,
    Sent(changes): Sent<Object>,
) -> Result<Json<TestReport>, Failure> {
    let catalog = admin.registry().find(&id)?;
    Ok(Json(admin.registry().test(Some(&catalog), &changes, admin.0.caller()).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Refresh {
    /// Null for all.
    schemas: Option<Vec<String>>,
}

impl Example for Refresh {
    const EXAMPLE: &str = r#"{"schemas": ["sales"]}"#;
}

/// Starts a refresh in the background. During another, it follows that one.
#[utoipa::path(
    post,
    path = "/api/v1/catalogs/{id}/refresh",
    params(("id" = String, Path)),
    request_body = Option<Refresh>,
    responses((status = 202, body = Overview), (status = "default", body = Failure)),
)]
async fn refresh(admin: Admin, Path(id): Path<String>, Sent(body): Sent<Refresh>) -> Result<Response, Failure> {
    if body.schemas.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::invalid("\"schemas\" must be a list of at least one name, or null for all").into());
    }
    let (catalog, silent): (_, Notify) = (admin.registry().find(&id)?, Arc::new(drop));
    let started = catalog.start_refresh(&admin.0.caller().name, &body.schemas.unwrap_or_default(), &silent).await;
    // A 404 would say that the catalog is missing.
    started.map_err(|error| {
        if error.kind == ErrorKind::NotFound { Error { kind: ErrorKind::Invalid, ..error } } else { error }
    })?;
    saved(StatusCode::ACCEPTED, Ok(catalog))
}

/// The last 100 runs, newest first.
#[utoipa::path(get, path = "/api/v1/catalogs/{id}/refreshes", params(("id" = String, Path)), responses((status = 200, body = Vec<Run>), (status = "default", body = Failure)))]
async fn refreshes(admin: Admin, Path(id): Path<String>) -> Result<Json<Vec<Run>>, Failure> {
    Ok(Json(admin.registry().find(&id)?.runs()?))
}

/// The support log: settings, runs, and the latest requests with their outcomes. It holds no credential.
#[utoipa::path(get, path = "/api/v1/catalogs/{id}/log", params(("id" = String, Path)), responses((status = 200, body = String), (status = "default", body = Failure)))]
async fn log(admin: Admin, Path(id): Path<String>) -> Result<String, Failure> {
    Ok(admin.registry().find(&id)?.support_log()?)
}

#[derive(Serialize, ToSchema)]
struct Preview {
    next: Vec<DateTime<Utc>>,
}

/// The next five times of a schedule.
#[utoipa::path(post, path = "/api/v1/schedules/preview", request_body = Schedule, responses((status = 200, body = Preview), (status = "default", body = Failure)))]
async fn preview(_: Admin, Sent(schedule): Sent<Object>) -> Result<Json<Preview>, Failure> {
    Ok(Json(Preview { next: Schedule::from_json(&schedule)?.times_after(Utc::now()).take(PREVIEWED_RUNS).collect() }))
}

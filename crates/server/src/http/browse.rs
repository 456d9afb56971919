//! What the console's tree and editor ask for.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::{DateTime, Utc};
use lakemoor_core::{Error, Result};
use lakemoor_engine::{Node, Session, name_before};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use super::Failure;
use super::request::{Client, Example, Sent};

const USUAL_MATCHES: usize = 100;
const MAX_MATCHES: usize = 1000;
const COMPLETION_TIME: Duration = Duration::from_secs(3);

#[derive(OpenApi)]
#[openapi(paths(me, browse, search, complete))]
pub struct Api;

pub fn routes() -> Router {
    Router::new()
        .route("/api/v1/me", get(me))
        .route("/api/v1/browse", post(browse))
        .route("/api/v1/search", post(search))
        .route("/api/v1/complete", post(complete))
}

impl Client {
    /// It is admitted like a statement. Without an id, it has a session for just this work.
    async fn in_session<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        id: Option<&str>,
        work: impl FnOnce(Arc<Session>) -> F,
    ) -> Result<T> {
        let call = self.call(id)?;
        let outcome = call.run(work(call.lease.session.clone())).await;
        if id.is_none() {
            call.server.sessions.forget(&self.caller().name, &call.lease.id);
        }
        outcome
    }
}

#[derive(Serialize, ToSchema)]
struct Me {
    name: String,
    roles: Vec<String>,
    is_admin: bool,
}

/// Who the caller is.
#[utoipa::path(get, path = "/api/v1/me", responses((status = 200, body = Me), (status = "default", body = Failure)))]
async fn me(client: Client) -> Json<Me> {
    let caller = client.caller();
    Json(Me { name: caller.name.clone(), roles: caller.roles.clone(), is_admin: caller.is_admin() })
}

#[derive(Serialize, ToSchema)]
struct Item {
    /// `catalog`, `schema`, `table`, `view` or `column`.
    kind: &'static str,
    name: String,
    /// The one that it is in.
    schema: Option<String>,
    /// The one that it is in.
    table: Option<String>,
    /// Its name in a statement.
    sql: String,
    /// A catalog's type, a table's format or a column's type.
    detail: Option<String>,
}

impl From<Node> for Item {
    fn from(Node { kind, name, schema, table, sql, detail }: Node) -> Self {
        Self { kind, name, schema, table, sql, detail }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Parent {
    catalog: Option<String>,
    schema: Option<String>,
    table: Option<String>,
    session: Option<String>,
}

impl Example for Parent {
    const EXAMPLE: &str = r#"{"catalog": "home", "schema": "default"}"#;
}

#[derive(Serialize, ToSchema)]
struct Children {
    items: Vec<Item>,
    /// Null if they were listed live.
    snapshot_at: Option<DateTime<Utc>>,
}

/// Lists the catalogs, a catalog's schemas, a schema's tables or a table's columns.
#[utoipa::path(post, path = "/api/v1/browse", request_body = Parent, responses((status = 200, body = Children), (status = "default", body = Failure)))]
async fn browse(client: Client, Sent(parent): Sent<Parent>) -> Result<Json<Children>, Failure> {
    let parts = [parent.catalog, parent.schema, parent.table];
    if !parts.is_sorted_by_key(Option::is_none) {
        return Err(Error::invalid("\"table\" needs \"schema\", and \"schema\" needs \"catalog\"").into());
    }
    let path: Vec<_> = parts.into_iter().flatten().collect();
    let (nodes, snapshot_at) =
        client.in_session(parent.session.as_deref(), async move |session| session.children(&path).await).await?;
    Ok(Json(Children { items: nodes.into_iter().map(Item::from).collect(), snapshot_at }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    catalog: String,
    text: String,
    #[schema(default = 100, minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    session: Option<String>,
}

impl Example for Search {
    const EXAMPLE: &str = r#"{"catalog": "home", "text": "orders"}"#;
}

#[derive(Serialize, ToSchema)]
struct Matches {
    items: Vec<Item>,
    has_more: bool,
    /// Null if they were listed live.
    snapshot_at: Option<DateTime<Utc>>,
}

/// Finds a catalog's schemas and tables by a part of their names, and the columns of its snapshot.
#[utoipa::path(post, path = "/api/v1/search", request_body = Search, responses((status = 200, body = Matches), (status = "default", body = Failure)))]
async fn search(
    client: Client,
    Sent(Search { catalog, text, limit, session }): Sent<Search>,
) -> Result<Json<Matches>, Failure> {
    let limit = limit.unwrap_or(USUAL_MATCHES);
    if !(1..=MAX_MATCHES).contains(&limit) {
        return Err(Error::invalid(format!("\"limit\" must be from 1 to {MAX_MATCHES}")).into());
    }
    let (found, snapshot_at) = client
        .in_session(session.as_deref(), async move |session| session.search(&catalog, &text, limit + 1).await)
        .await?;
    Ok(Json(Matches {
        snapshot_at,
        has_more: found.len() > limit,
        items: found.into_iter().take(limit).map(Item::from).collect(),
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Typing {
    /// The statement up to the cursor.
    before: String,
    #[serde(default)]
    after: String,
    session: Option<String>,
}

impl Example for Typing {
    const EXAMPLE: &str = r#"{"before": "SELECT na", "after": " FROM people"}"#;
}

#[derive(Serialize, ToSchema)]
struct Completion {
    /// The end of `before`, which a candidate replaces.
    typed: String,
    /// At most 1,000.
    candidates: Vec<String>,
}

/// The names and keywords that can stand at the cursor.
#[utoipa::path(post, path = "/api/v1/complete", request_body = Typing, responses((status = 200, body = Completion), (status = "default", body = Failure)))]
async fn complete(
    client: Client,
    Sent(Typing { before, after, session }): Sent<Typing>,
) -> Result<Json<Completion>, Failure> {
    let (start, qualifier, prefix) = name_before(&before);
    let (typed, statement) = (before[start..].to_owned(), before + &after);
    let work = async move |session: Arc<Session>| {
        Ok(tokio::time::timeout(COMPLETION_TIME, session.complete(&statement, &qualifier, &prefix))
            .await
            .unwrap_or_default())
    };
    let mut candidates = client.in_session(session.as_deref(), work).await?;
    candidates.truncate(MAX_MATCHES);
    Ok(Json(Completion { typed, candidates }))
}

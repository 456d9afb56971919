use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakemoor_core::{Error, ErrorKind, Namespace, Notify, Result};
use lakemoor_registry::{NamedCatalog, Secret};
use parking_lot::Mutex;

use crate::discovery::Discovered;
use crate::query_log::{Control, QueryRecord, Running};
use crate::scratch::ScratchTable;
use crate::shortcuts::Shortcuts;
use crate::sql::{self, Parameter, Statement};
use crate::{Engine, User};

/// One statement to run.
#[derive(Clone, Default)]
pub struct Request {
    pub sql: String,
    pub parameters: Vec<Parameter>,
    /// Refuse it if it writes.
    pub is_read_only: bool,
    /// The protocol and the address, for the audit record.
    pub client: String,
    pub control: Arc<Control>,
}

impl Request {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..Self::default() }
    }
}

pub enum Output {
    /// The statement has no result.
    Done,
    /// The number of rows written.
    Count(u64),
    Rows(Rows),
}

/// A result that is computed as it is read. Dropping it cancels the query.
pub struct Rows {
    /// Its names may repeat.
    pub schema: SchemaRef,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl From<RecordBatch> for Output {
    fn from(batch: RecordBatch) -> Self {
        Self::Rows(Rows { schema: batch.schema(), batches: stream::iter([Ok(batch)]).boxed() })
    }
}

/// One user's attachments, secrets, settings and scratch tables.
pub struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) notify: Notify,
    user: Mutex<Arc<User>>,
    pub(crate) state: Mutex<State>,
    /// Held while a catalog is looked for, so that it is looked for once.
    pub(crate) probing: tokio::sync::Mutex<()>,
}

pub(crate) struct State {
    pub catalog: String,
    pub namespace: Namespace,
    pub time_zone: Arc<str>,
    pub shortcuts: Shortcuts,
    pub attached: Vec<Arc<NamedCatalog>>,
    pub secrets: Vec<Arc<Secret>>,
    pub scratch: BTreeMap<String, ScratchTable>,
    pub discovered: Vec<Discovered>,
}

impl State {
    fn initial(engine: &Engine) -> Self {
        let (attached, secrets, scratch, discovered) = Default::default();
        let (catalog, namespace) = (engine.default_catalog.clone(), Namespace::parse("default"));
        Self {
            catalog,
            namespace,
            time_zone: "UTC".into(),
            shortcuts: Shortcuts::ALL,
            attached,
            secrets,
            scratch,
            discovered,
        }
    }
}

impl Session {
    pub(crate) fn new(user: Arc<User>, notify: Notify) -> Self {
        let (engine, probing) = (user.engine.clone(), tokio::sync::Mutex::default());
        Self { state: Mutex::new(State::initial(&engine)), user: Mutex::new(user), engine, notify, probing }
    }

    pub fn user(&self) -> Arc<User> {
        self.user.lock().clone()
    }

    /// Goes on with a newer login of the same person. What they attached was guarded by their roles, so those must stay.
    pub fn renew(&self, user: &Arc<User>) -> Result<()> {
        let old = self.user();
        let has_roles_of = |a: &User, b: &User| b.caller.roles.iter().all(|role| a.caller.has_role(role));
        if Arc::ptr_eq(&old, user) {
            return Ok(());
        } else if old.caller.name != user.caller.name || !has_roles_of(&old, user) || !has_roles_of(user, &old) {
            return Err(
                Error::new(ErrorKind::Denied, "the session was begun with other roles").hint("Start a new one.")
            );
        }
        *self.user.lock() = user.clone();
        if let Some(discovery) = &self.engine.discovery {
            for Discovered { catalog, .. } in &mut self.state.lock().discovered {
                *catalog = Arc::new(discovery.catalog(catalog.name(), &user.caller, &self.engine.cache));
            }
        }
        Ok(())
    }

    /// Whether a new session would give the same answers.
    pub fn is_blank(&self) -> bool {
        let (now, new) = (self.state.lock(), State::initial(&self.engine));
        (&now.catalog, &now.namespace, &now.time_zone, now.shortcuts)
            == (&new.catalog, &new.namespace, &new.time_zone, new.shortcuts)
            && now.attached.is_empty()
            && now.secrets.is_empty()
            && now.scratch.is_empty()
    }

    pub fn clear(&self) {
        *self.state.lock() = State::initial(&self.engine);
    }

    /// Runs one statement. To cancel it, ask [`Control::stop`] and drop the future or the rows.
    pub async fn submit(self: &Arc<Self>, request: &Request) -> Result<Output> {
        let parsed = sql::parse_with(&request.sql, &request.parameters);
        let running = self.log(request, parsed.as_ref().ok());
        let outcome = async {
            let statement = parsed?;
            if request.is_read_only && statement.writes() {
                return Err(Error::new(ErrorKind::Denied, "the statement writes, and the client asked to only read"));
            }
            self.recheck_discovered().await;
            self.run(statement, &running.0).await
        };
        let outcome = outcome.await;
        match outcome.inspect_err(|error| running.fail(error))? {
            Output::Rows(Rows { schema, mut batches }) => {
                let logged = stream::poll_fn(move |context| {
                    let polled = batches.poll_next_unpin(context);
                    match &polled {
                        Poll::Ready(Some(Ok(batch))) => running.add_rows(batch.num_rows() as u64),
                        Poll::Ready(Some(Err(error))) => running.fail(error),
                        Poll::Ready(None) => running.finish(),
                        Poll::Pending => {}
                    }
                    polled
                });
                Ok(Output::Rows(Rows { schema, batches: logged.boxed() }))
            }
            output => {
                running.add_rows(if let Output::Count(rows) = output { rows } else { 0 });
                running.finish();
                Ok(output)
            }
        }
    }

    pub(crate) fn log(&self, request: &Request, statement: Option<&Statement>) -> Running {
        let user = self.user();
        Running(user.queries.add(QueryRecord::new(&user.caller.name, request, statement)))
    }

    /// Records a statement that was stopped before it began.
    pub fn log_unstarted(&self, request: &Request) {
        self.log(request, None);
    }

    pub fn time_zone(&self) -> Arc<str> {
        self.state.lock().time_zone.clone()
    }

    /// The current catalog and schema.
    pub fn place(&self) -> (String, String) {
        let state = self.state.lock();
        (state.catalog.clone(), state.namespace.to_string())
    }
}

//! Where the shell's statements run: in this process, or on a server.

use std::sync::Arc;

use lakemoor_core::{Caller, Error, Notify, Result, environment};
use lakemoor_engine::{Control, Engine, Output, Request, Session};
use lakemoor_server::Remote;

use crate::arguments::Arguments;
use crate::output;

#[derive(Clone)]
pub enum Backend {
    Local(Arc<Session>),
    Remote(Arc<Remote>),
}

impl Backend {
    pub async fn open(arguments: &Arguments) -> Result<Self> {
        let notify: Notify = Arc::new(|notice| output::to_stderr(&format!("Notice: {notice}")));
        let Some(url) = &arguments.connect else {
            return Ok(Self::Local(Engine::new(arguments.engine()?)?.admit(Caller::local()).session(notify)));
        };
        let token = environment(&["LAKEMOOR_TOKEN"])
            .ok_or_else(|| Error::invalid("--connect needs your token").hint("Set LAKEMOOR_TOKEN."))?;
        Ok(Self::Remote(Arc::new(Remote::connect(url, &token.into(), arguments.ca_cert.as_deref(), notify).await?)))
    }

    pub async fn submit(&self, request: &Request) -> Result<Output> {
        match self {
            Self::Local(session) => session.submit(request).await,
            Self::Remote(remote) => remote.execute(&request.sql).await,
        }
    }

    /// False if the statement is committing.
    pub async fn cancel(&self, control: &Control) -> bool {
        match self {
            Self::Local(_) => control.stop(Error::cancelled()),
            Self::Remote(remote) => remote.cancel().await,
        }
    }

    pub async fn complete(&self, statement: &str, qualifier: &[String], prefix: &str) -> Vec<String> {
        match self {
            Self::Local(session) => session.complete(statement, qualifier, prefix).await,
            Self::Remote(remote) => remote.complete(statement, qualifier, prefix).await,
        }
    }

    /// As `home.default`.
    pub fn current_schema(&self) -> String {
        let (catalog, schema) = match self {
            Self::Local(session) => session.place(),
            Self::Remote(remote) => remote.place(),
        };
        format!("{catalog}.{schema}")
    }
}

//! Runs each kind of statement.

mod attach;
mod copy;
mod ddl;
mod definition;
mod insert;
mod rights;
mod settings;
mod show;

use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use futures::future::BoxFuture;
use lakemoor_core::{Error, ErrorKind, Result};

use crate::describe;
use crate::planning::Planning;
use crate::query_log::QueryRecord;
use crate::sql::Statement;
use crate::{Output, Session};

impl Session {
    /// Boxed, since the body of an `async fn` is compiled again in every crate that awaits it.
    #[inline(never)]
    pub(crate) fn run<'a>(
        self: &'a Arc<Self>,
        statement: Statement,
        record: &'a Arc<QueryRecord>,
    ) -> BoxFuture<'a, Result<Output>> {
        Box::pin(self.dispatch(statement, record))
    }

    async fn dispatch(self: &Arc<Self>, statement: Statement, record: &Arc<QueryRecord>) -> Result<Output> {
        let planning = || Planning::new(self, record);
        let done = |outcome: Result<()>| outcome.map(|()| Output::Done);
        match statement {
            Statement::Query(query) => planning().query(query, ast::Statement::Query).await,
            Statement::Explain { explain } => planning().explain(*explain).await,
            Statement::Insert(insert) => planning().insert(*insert).await.map(Output::Count),
            Statement::Copy { query, location, options } => {
                planning().copy(query, &location, options).await.map(Output::Count)
            }
            Statement::CreateTable(create) => planning().create_table(*create).await,
            Statement::DropTable { name, if_exists, purge } => {
                done(unless(if_exists, ErrorKind::NotFound, self.drop_table(&name, purge, record).await))
            }
            Statement::CreateSchema { name, if_not_exists, location } => {
                done(unless(if_not_exists, ErrorKind::AlreadyExists, self.create_schema(&name, location, record).await))
            }
            Statement::DropSchema { name, if_exists, cascade } => {
                done(unless(if_exists, ErrorKind::NotFound, self.drop_schema(&name, cascade, record).await))
            }
            Statement::CreateSecret { name, or_replace, if_not_exists, options } => {
                done(unless(if_not_exists, ErrorKind::AlreadyExists, self.create_secret(name, or_replace, options)))
            }
            Statement::DropSecret { name, if_exists } => {
                done(unless(if_exists, ErrorKind::NotFound, self.drop_secret(&name)))
            }
            Statement::Attach { location, name, if_not_exists, options } => {
                done(unless(if_not_exists, ErrorKind::AlreadyExists, self.attach(&location, name, options).await))
            }
            Statement::Detach { name, if_exists } => done(unless(if_exists, ErrorKind::NotFound, self.detach(&name))),
            Statement::Refresh { catalog, schemas } => done(self.refresh(&catalog, &schemas).await),
            Statement::TestCatalog(name) => self.test_catalog(&name).await.map(Output::from),
            Statement::ShowSecrets => self.show_secrets().map(Output::from),
            Statement::ShowCatalogs => self.catalogs_table().map(Output::from),
            Statement::ShowSchemas { catalog } => self.show_schemas(catalog).await.map(Output::from),
            Statement::ShowTables { schema } => self.show_tables(&schema).await.map(Output::from),
            Statement::ShowCreateTable(name) => self.show_create_table(&name).await.map(Output::from),
            Statement::Describe(name) => show::columns(&planning().describe(name).await?).map(Output::from),
            Statement::DescribeQuery(query) => {
                let mut planning = planning();
                let plan = planning.plan(query, ast::Statement::Query).await?;
                show::columns(&describe::of_arrow(&*planning.result_schema(&plan)?)).map(Output::from)
            }
            Statement::UseCatalog(name) => done(self.go_to(&name, None).await),
            Statement::Use(name) => done(self.use_schema(&name).await),
            Statement::Set { setting, value } => done(self.set(&setting, value.as_deref())),
            Statement::Show { setting } => self.show_setting(&setting).map(Output::from),
        }
    }
}

/// `IF EXISTS` and `IF NOT EXISTS` each forgive one kind of error.
fn unless<T: Default>(forgiven: bool, kind: ErrorKind, outcome: Result<T>) -> Result<T> {
    outcome.or_else(|error| if forgiven && error.kind == kind { Ok(T::default()) } else { Err(error) })
}

impl Planning {
    async fn query(
        mut self,
        query: Box<ast::Query>,
        wrap: impl FnOnce(Box<ast::Query>) -> ast::Statement,
    ) -> Result<Output> {
        let plan = self.plan(query, wrap).await?;
        self.execute(&plan).await.map(Output::Rows)
    }

    async fn explain(self, mut explain: ast::Statement) -> Result<Output> {
        let ast::Statement::Explain { statement, .. } = &explain else {
            return Err(Error::unsupported("EXPLAIN takes a query"));
        };
        let ast::Statement::Query(query) = statement.as_ref().clone() else {
            return Err(Error::unsupported("EXPLAIN is supported only for queries"));
        };
        let wrap = |bound| {
            if let ast::Statement::Explain { statement, .. } = &mut explain {
                **statement = ast::Statement::Query(bound);
            }
            explain
        };
        self.query(query, wrap).await
    }
}

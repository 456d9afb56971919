//! The metastore's calls, in the forms that Hive 2 to 4 have.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hive_metastore::*;
use lakemoor_core::ErrorKind::{AlreadyExists, Conflict, Invalid, NotFound, Unsupported};
use lakemoor_core::{Error, Result};
use pilota::FastStr;

use super::pool::{Method, Pool};

/// Without this claim the server refuses even to describe such a table. We refuse it by name instead.
const INSERT_ONLY_TABLES: i32 = 2;

pub struct Metastore {
    pool: Pool,
    /// Hive 2.3 brought the calls that end in `_req`, and Hive 4.0.1 removed the ones before them.
    lacks_request_calls: AtomicBool,
}

pub fn text(text: &str) -> FastStr {
    FastStr::new(text)
}

/// Makes the call whose generated types have this stem, and gives its result.
macro_rules! call {
    ($self:ident, $repeatable:ident $name:literal, $arguments:expr, $result:ident, $exceptions:expr) => {{
        let method = Method { name: $name, is_repeatable: $repeatable, exceptions: &$exceptions };
        match $self.pool.call(&method, &$arguments).await {
            Ok($result::Ok(value)) => Ok(value),
            #[allow(unreachable_patterns)]
            Ok(_) => Err(Error::internal("an exception was taken for a result")),
            Err(error) => Err(error),
        }
    }};
}

const REPEATABLE: bool = true;
const ONCE: bool = false;

fn capabilities() -> Option<ClientCapabilities> {
    Some(ClientCapabilities { values: vec![INSERT_ONLY_TABLES.into()] })
}

impl Metastore {
    pub fn new(pool: Pool) -> Self {
        Self { pool, lacks_request_calls: AtomicBool::new(false) }
    }

    async fn newer_or_older<T>(
        &self,
        newer: impl Future<Output = Result<T>>,
        older: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let is_unknown = |outcome: &Result<T>| outcome.as_ref().is_err_and(|error| error.kind == Unsupported);
        // The next server may be of another version, so each answer is remembered only until it fails.
        let (first, second) = match self.lacks_request_calls.load(Relaxed) {
            false => (futures::future::Either::Left(newer), futures::future::Either::Right(older)),
            true => (futures::future::Either::Right(older), futures::future::Either::Left(newer)),
        };
        let was_lacking = self.lacks_request_calls.load(Relaxed);
        let outcome = first.await;
        if !is_unknown(&outcome) {
            return outcome;
        }
        self.lacks_request_calls.store(!was_lacking, Relaxed);
        second.await
    }

    pub async fn database_names(&self) -> Result<Vec<FastStr>> {
        let arguments = ThriftHiveMetastoreGetAllDatabasesArgsSend {};
        call!(self, REPEATABLE "get_all_databases", arguments, ThriftHiveMetastoreGetAllDatabasesResultRecv, [])
    }

    pub async fn database(&self, name: &str) -> Result<Database> {
        let arguments = ThriftHiveMetastoreGetDatabaseArgsSend { name: text(name) };
        call!(self, REPEATABLE "get_database", arguments, ThriftHiveMetastoreGetDatabaseResultRecv, [(1, NotFound)])
    }

    pub async fn create_database(&self, database: Database) -> Result<()> {
        use ThriftHiveMetastoreCreateDatabaseResultRecv as Reply;
        let arguments = ThriftHiveMetastoreCreateDatabaseArgsSend { database };
        call!(self, ONCE "create_database", arguments, Reply, [(1, AlreadyExists), (2, Invalid)])
    }

    pub async fn drop_database(&self, name: &str) -> Result<()> {
        use ThriftHiveMetastoreDropDatabaseResultRecv as Reply;
        let arguments =
            ThriftHiveMetastoreDropDatabaseArgsSend { name: text(name), delete_data: false, cascade: false };
        call!(self, ONCE "drop_database", arguments, Reply, [(1, NotFound), (2, Invalid)])
    }

    pub async fn table_names(&self, database: &str) -> Result<Vec<FastStr>> {
        let arguments = ThriftHiveMetastoreGetAllTablesArgsSend { db_name: text(database) };
        call!(self, REPEATABLE "get_all_tables", arguments, ThriftHiveMetastoreGetAllTablesResultRecv, [])
    }

    pub async fn table(&self, database: &str, name: &str) -> Result<Table> {
        let newer = async {
            use ThriftHiveMetastoreGetTableReqResultRecv as Reply;
            let req = GetTableRequest { db_name: text(database), tbl_name: text(name), capabilities: capabilities() };
            let arguments = ThriftHiveMetastoreGetTableReqArgsSend { req };
            call!(self, REPEATABLE "get_table_req", arguments, Reply, [(2, NotFound)]).map(|reply| reply.table)
        };
        let older = async {
            let arguments = ThriftHiveMetastoreGetTableArgsSend { dbname: text(database), tbl_name: text(name) };
            call!(self, REPEATABLE "get_table", arguments, ThriftHiveMetastoreGetTableResultRecv, [(2, NotFound)])
        };
        self.newer_or_older(newer, older).await
    }

    /// Leaves out those that do not exist.
    pub async fn tables(&self, database: &str, names: &[FastStr]) -> Result<Vec<Table>> {
        let newer = async {
            use ThriftHiveMetastoreGetTableObjectsByNameReqResultRecv as Reply;
            let req = GetTablesRequest {
                db_name: text(database),
                tbl_names: Some(names.to_vec()),
                capabilities: capabilities(),
            };
            let arguments = ThriftHiveMetastoreGetTableObjectsByNameReqArgsSend { req };
            call!(self, REPEATABLE "get_table_objects_by_name_req", arguments, Reply, []).map(|reply| reply.tables)
        };
        let older = async {
            use ThriftHiveMetastoreGetTableObjectsByNameResultRecv as Reply;
            let arguments =
                ThriftHiveMetastoreGetTableObjectsByNameArgsSend { dbname: text(database), tbl_names: names.to_vec() };
            call!(self, REPEATABLE "get_table_objects_by_name", arguments, Reply, [])
        };
        self.newer_or_older(newer, older).await
    }

    pub async fn create_table(&self, tbl: Table) -> Result<()> {
        use ThriftHiveMetastoreCreateTableResultRecv as Reply;
        let arguments = ThriftHiveMetastoreCreateTableArgsSend { tbl };
        call!(self, ONCE "create_table", arguments, Reply, [(1, AlreadyExists), (2, Invalid), (4, Invalid)])
    }

    pub async fn alter_table(&self, new_tbl: Table, context: &[(&str, &str)]) -> Result<()> {
        use ThriftHiveMetastoreAlterTableWithEnvironmentContextResultRecv as Reply;
        let properties = Some(context.iter().map(|(key, value)| (text(key), text(value))).collect());
        let arguments = ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsSend {
            dbname: new_tbl.db_name.clone().unwrap_or_default(),
            tbl_name: new_tbl.table_name.clone().unwrap_or_default(),
            new_tbl,
            environment_context: EnvironmentContext { properties },
        };
        call!(self, ONCE "alter_table_with_environment_context", arguments, Reply, [(1, Invalid)])
    }

    pub async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        let arguments =
            ThriftHiveMetastoreDropTableArgsSend { dbname: text(database), name: text(name), delete_data: false };
        call!(self, ONCE "drop_table", arguments, ThriftHiveMetastoreDropTableResultRecv, [(1, NotFound)])
    }

    pub async fn lock(&self, rqst: LockRequest) -> Result<LockResponse> {
        call!(self, ONCE "lock", ThriftHiveMetastoreLockArgsSend { rqst }, ThriftHiveMetastoreLockResultRecv, [])
    }

    /// A lock that is gone is a `Conflict`.
    pub async fn check_lock(&self, lockid: i64) -> Result<LockResponse> {
        let arguments =
            ThriftHiveMetastoreCheckLockArgsSend { rqst: CheckLockRequest { lockid, ..Default::default() } };
        call!(self, REPEATABLE "check_lock", arguments, ThriftHiveMetastoreCheckLockResultRecv, [(3, Conflict)])
    }

    /// A lock that is gone is a `Conflict`.
    pub async fn heartbeat(&self, lock: i64) -> Result<()> {
        let arguments =
            ThriftHiveMetastoreHeartbeatArgsSend { ids: HeartbeatRequest { lockid: Some(lock), txnid: Some(0) } };
        call!(self, REPEATABLE "heartbeat", arguments, ThriftHiveMetastoreHeartbeatResultRecv, [(1, Conflict)])
    }

    pub async fn locks(&self, database: &str, table: &str) -> Result<Vec<ShowLocksResponseElement>> {
        let rqst =
            ShowLocksRequest { dbname: Some(text(database)), tablename: Some(text(table)), ..Default::default() };
        let arguments = ThriftHiveMetastoreShowLocksArgsSend { rqst };
        let reply = call!(self, REPEATABLE "show_locks", arguments, ThriftHiveMetastoreShowLocksResultRecv, []);
        Ok(reply?.locks.unwrap_or_default())
    }

    pub async fn unlock(&self, lockid: i64) -> Result<()> {
        let arguments = ThriftHiveMetastoreUnlockArgsSend { rqst: UnlockRequest { lockid } };
        call!(self, REPEATABLE "unlock", arguments, ThriftHiveMetastoreUnlockResultRecv, [])
    }
}

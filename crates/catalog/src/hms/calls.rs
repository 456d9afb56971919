//! The metastore's calls, in the forms that Hive 2 to 4 have.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use hive_metastore::*;
use lakemoor_core::ErrorKind::{AlreadyExists, Conflict, Invalid, NotFound, Unsupported};
use lakemoor_core::{Error, Result};
use pilota::{AHashMap, FastStr};

use super::pool::{Method, Pool, decode, encode, fields};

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
        match $self.pool.call(&method, &encode(&$arguments)?).await.and_then(decode) {
            Ok($result::Ok(value)) => Ok(value),
            #[allow(unreachable_patterns)]
            Ok(_) => Err(Error::internal("an exception was taken for a result")),
            Err(error) => Err(error),
        }
    }};
}

const STRUCT: u8 = 12;
const FIELD_HEADER_BYTES: usize = 3;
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
        decode(self.encoded_table(database, name).await?)
    }

    /// As the server sent it, with the fields that the generated types do not know.
    pub async fn encoded_table(&self, database: &str, name: &str) -> Result<Bytes> {
        let method = |name| Method { name, is_repeatable: true, exceptions: &[(2, NotFound)] };
        let first_value = |encoded| {
            let first = fields(encoded)?.into_iter().next().filter(|(_, field)| field[0] == STRUCT);
            first
                .map(|(_, field)| field.slice(FIELD_HEADER_BYTES..))
                .ok_or_else(|| Error::corrupt("the metastore's reply holds no table"))
        };
        let newer = async {
            let req = GetTableRequest { db_name: text(database), tbl_name: text(name), capabilities: capabilities() };
            let arguments = encode(&ThriftHiveMetastoreGetTableReqArgsSend { req })?;
            self.pool.call(&method("get_table_req"), &arguments).await.and_then(first_value).and_then(first_value)
        };
        let older = async {
            let arguments =
                encode(&ThriftHiveMetastoreGetTableArgsSend { dbname: text(database), tbl_name: text(name) })?;
            self.pool.call(&method("get_table"), &arguments).await.and_then(first_value)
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

    /// `pattern` has a value for each key that is fixed, and is empty for the others.
    pub async fn partition_names(&self, database: &str, table: &str, pattern: Vec<FastStr>) -> Result<Vec<FastStr>> {
        let (db_name, tbl_name, max_parts) = (text(database), text(table), -1);
        if pattern.iter().all(|value| value.is_empty()) {
            let arguments = ThriftHiveMetastoreGetPartitionNamesArgsSend { db_name, tbl_name, max_parts };
            return call!(self, REPEATABLE "get_partition_names", arguments, ThriftHiveMetastoreGetPartitionNamesResultRecv, []);
        }
        let arguments =
            ThriftHiveMetastoreGetPartitionNamesPsArgsSend { db_name, tbl_name, part_vals: pattern, max_parts };
        call!(self, REPEATABLE "get_partition_names_ps", arguments, ThriftHiveMetastoreGetPartitionNamesPsResultRecv, [])
    }

    pub async fn partitions(&self, database: &str, table: &str, names: &[FastStr]) -> Result<Vec<Partition>> {
        use ThriftHiveMetastoreGetPartitionsByNamesResultRecv as Reply;
        let arguments = ThriftHiveMetastoreGetPartitionsByNamesArgsSend {
            db_name: text(database),
            tbl_name: text(table),
            names: names.to_vec(),
        };
        call!(self, REPEATABLE "get_partitions_by_names", arguments, Reply, [])
    }

    pub async fn create_table(&self, tbl: Table) -> Result<()> {
        use ThriftHiveMetastoreCreateTableResultRecv as Reply;
        let arguments = ThriftHiveMetastoreCreateTableArgsSend { tbl };
        call!(self, ONCE "create_table", arguments, Reply, [(1, AlreadyExists), (2, Invalid), (4, Invalid)])
    }

    /// Gives an encoded table new parameters. All its other fields go back as they came, such as its owner's type.
    pub async fn alter_table(
        &self,
        (database, name): (&str, &str),
        table: Bytes,
        parameters: Option<AHashMap<FastStr, FastStr>>,
        context: &[(&str, &str)],
    ) -> Result<()> {
        const PARAMETERS: i16 = 9;
        const NEW_TABLE: i16 = 3;
        let arguments = encode(&ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsSend {
            dbname: text(database),
            tbl_name: text(name),
            new_tbl: Table { parameters, temporary: None, ..Table::default() },
            environment_context: EnvironmentContext {
                properties: Some(context.iter().map(|(key, value)| (text(key), text(value))).collect()),
            },
        })?;
        let kept: Vec<_> = fields(table)?
            .into_iter()
            .filter(|(number, _)| *number != PARAMETERS)
            .flat_map(|(_, field)| field)
            .collect();
        let mut spliced = Vec::new();
        for (number, field) in fields(arguments.freeze())? {
            let (header, value) = field.split_at(FIELD_HEADER_BYTES);
            spliced.extend([header, if number == NEW_TABLE { &kept } else { &[] }, value].concat());
        }
        spliced.push(0);
        let method =
            Method { name: "alter_table_with_environment_context", is_repeatable: false, exceptions: &[(1, Invalid)] };
        self.pool.call(&method, &spliced).await.map(drop)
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

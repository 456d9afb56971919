use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Result, describe_causes};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, Row, SslOpts};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::tls::{self, TlsMode};
use super::{Database, DatabaseUrl, Rows, in_time, no_reply};

const CONNECTIONS: usize = 4;

/// MySQL and MariaDB. A connection goes back to `idle` only after a whole answer.
pub struct MySql {
    url: DatabaseUrl,
    options: OptsBuilder,
    tls: SslOpts,
    uses_tls: AtomicBool,
    idle: Mutex<Vec<Conn>>,
    permits: Semaphore,
}

impl MySql {
    pub fn new(url: DatabaseUrl) -> Result<Self> {
        // The driver takes the process's provider, and there are two to choose from.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let authorities = tls::authorities(&url)?.into_iter().map(|certificate| certificate.to_vec().into()).collect();
        let tls = SslOpts::default()
            .with_root_certs(authorities)
            .with_disable_built_in_roots(url.tls_mode >= TlsMode::VerifyCa)
            .with_danger_accept_invalid_certs(url.tls_mode < TlsMode::VerifyCa)
            .with_danger_skip_domain_validation(url.tls_mode < TlsMode::VerifyFull)
            // The driver forgives a wrong name only if the error's text holds this word, and the text quotes the name.
            .with_danger_tls_hostname_override((url.tls_mode == TlsMode::VerifyCa).then_some("NotValidForName"))
            .with_client_identity(url.tls.client.clone().map(|(own, key)| ClientIdentity::new(own.into(), key.into())));
        let options = OptsBuilder::default()
            .ip_or_hostname(&url.host)
            .tcp_port(url.port)
            .db_name(Some(&url.database))
            .user(Some(&url.user))
            .pass(url.password.as_ref().map(|password| password.expose()))
            .prefer_socket(false)
            // A server may be set to hold every change back until a COMMIT.
            .setup(vec!["SET autocommit = 1"]);
        let uses_tls = AtomicBool::new(url.tls_mode != TlsMode::Disable);
        Ok(Self { url, options, tls, uses_tls, idle: Mutex::default(), permits: Semaphore::new(CONNECTIONS) })
    }

    async fn connect(&self) -> Result<Conn> {
        let options = self.options.clone().resolved_ips(Some(self.url.resolve().await?));
        loop {
            let tls = self.uses_tls.load(Relaxed).then(|| self.tls.clone());
            match Conn::new(options.clone().ssl_opts(tls)).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if self.url.tls_mode == TlsMode::Prefer =>
                {
                    self.uses_tls.store(false, Relaxed);
                }
                outcome => return outcome.map_err(|error| self.explain(&error, false)),
            }
        }
    }

    /// Returns the rows, and how many were changed.
    async fn run(&self, sql: &str, arguments: &[&str], is_change: bool) -> Result<(Vec<Row>, u64)> {
        let (name, _permit) = (self.name(), self.permits.acquire().await.map_err(Error::internal)?);
        loop {
            let idle = self.idle.lock().pop();
            let was_idle = idle.is_some();
            let mut connection = match idle {
                Some(connection) => connection,
                None => in_time(&name, false, self.connect()).await?,
            };
            let answered = async {
                connection.exec(sql, arguments.to_vec()).await.map_err(|error| self.explain(&error, is_change))
            };
            match in_time(&name, is_change, answered).await {
                // The server closes connections that have been idle for long.
                Err(error) if error.kind == ErrorKind::Unreachable && was_idle => self.idle.lock().clear(),
                Err(error) if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::UnknownOutcome) => {
                    return Err(error);
                }
                outcome => {
                    let changed = connection.affected_rows();
                    self.idle.lock().push(connection);
                    return outcome.map(|rows| (rows, changed));
                }
            }
        }
    }

    fn explain(&self, error: &mysql_async::Error, is_change: bool) -> Error {
        let said = match error {
            // These are the server's last word before it closes the connection.
            mysql_async::Error::Server(said) if ![1053, 1317, 1927, 2006, 2013, 4031].contains(&said.code) => said,
            _ => return no_reply(&self.name(), describe_causes(error).replace("Input/output error: ", ""), is_change),
        };
        let kind = match said.code {
            1045 | 1130 | 1698 | 3159 => ErrorKind::Unauthenticated,
            1044 | 1142 | 1143 | 1290 => ErrorKind::Denied,
            1054 | 1146 => ErrorKind::NotFound,
            1050 | 1062 => ErrorKind::AlreadyExists,
            1020 | 1213 => ErrorKind::Conflict,
            1049 => ErrorKind::Invalid,
            // A proxy reports a lost server as an error, also after the change was made.
            code if is_change && ![1071, 1205, 1366, 1406].contains(&code) => ErrorKind::UnknownOutcome,
            _ => ErrorKind::Unavailable,
        };
        self.url.refusal(kind, &said.message)
    }
}

#[async_trait]
impl Database for MySql {
    fn name(&self) -> String {
        self.url.address()
    }

    async fn query(&self, sql: &str, arguments: &[&str]) -> Result<Rows> {
        let text = |row: &Row, at| row.get_opt::<Option<String>, _>(at)?.ok().map(Option::unwrap_or_default);
        let (rows, _) = self.run(sql, arguments, false).await?;
        let texts: Option<_> = rows.iter().map(|row| (0..row.len()).map(|at| text(row, at)).collect()).collect();
        texts.ok_or_else(|| Error::corrupt(format!("the catalog in {} holds a value that is not text", self.name())))
    }

    async fn execute(&self, sql: &str, arguments: &[&str]) -> Result<u64> {
        Ok(self.run(sql, arguments, true).await?.1)
    }

    fn table_options(&self) -> &'static str {
        " CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
    }
}

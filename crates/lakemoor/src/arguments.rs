use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, CommandFactory, Parser, Subcommand};
use lakemoor_core::{Error, Result};
use lakemoor_engine::{Config, EngineOptions};

use crate::output::Format;

const LEAST_MEMORY: ByteSize = ByteSize::mb(1);

/// Query the tables in the catalogs that you already have.
///
/// Without -c or -f it reads statements from standard input, as a shell if that is a terminal.
/// State is kept in LAKEMOOR_HOME, which by default is in the platform's data folder.
#[derive(Parser)]
#[command(name = "lakemoor", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Run these statements, and stop at the first error
    #[arg(short = 'c', value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    pub sql: Option<String>,

    /// Run the statements in this file, and stop at the first error
    #[arg(short = 'f', value_name = "FILE")]
    pub file: Option<PathBuf>,

    /// Run statements on a server, such as grpc://HOST:8471 or grpc+tls://HOST:8471, with the token in LAKEMOOR_TOKEN
    #[arg(long, value_name = "URL", conflicts_with_all = ["memory_limit", "threads"])]
    pub connect: Option<String>,

    /// The PEM file of the server's private certificate authority
    #[arg(long, value_name = "FILE", requires = "connect")]
    pub ca_cert: Option<PathBuf>,

    /// The configuration file [default: lakemoor.toml in LAKEMOOR_HOME, if it is there]
    #[arg(long, global = true, env = "LAKEMOOR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// How results are written
    #[arg(long, global = true, value_enum, default_value_t = Format::Table, ignore_case = true)]
    pub format: Format,

    /// Report how long each statement took
    #[arg(long, global = true)]
    pub timing: bool,

    /// The most memory that queries and caches may hold, such as 4GB [default: no limit]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_memory)]
    pub memory_limit: Option<usize>,

    /// How many threads run queries [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Load sample tables into the catalog `home` and query them
    Demo,
    /// Serve many users over Flight SQL, the PostgreSQL protocol and HTTP
    Serve(Serve),
    /// Print the hash of a password, for password_hash in [[auth.users]]
    HashPassword,
}

#[derive(Args)]
pub struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1")]
    pub listen: String,

    /// The port for HTTP
    #[arg(long, value_name = "PORT", default_value_t = 8470)]
    pub http_port: u16,

    /// The port for Arrow Flight SQL
    #[arg(long, value_name = "PORT", default_value_t = 8471)]
    pub flight_port: u16,

    /// The port for the PostgreSQL protocol
    #[arg(long, value_name = "PORT", default_value_t = 8472)]
    pub pg_port: u16,

    /// The server's certificate chain, as PEM; every protocol then takes only TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Listen beyond loopback without TLS
    #[arg(long, conflicts_with = "tls_cert")]
    pub allow_plaintext: bool,
}

fn parse_memory(text: &str) -> Result<usize, String> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= LEAST_MEMORY);
    size.and_then(|size| size.as_u64().try_into().ok())
        .ok_or_else(|| "write a size of at least 1MB, such as 512MB or 4GB".to_owned())
}

impl Arguments {
    /// Exits with 2 on a mistake.
    pub fn checked() -> Self {
        let given = Self::parse();
        let is_for_shell = given.sql.is_some()
            || given.file.is_some()
            || given.connect.is_some()
            || given.timing
            || given.format != Format::Table;
        if is_for_shell && matches!(given.command, Some(Command::Serve(_) | Command::HashPassword)) {
            let message = "-c, -f, --connect, --format and --timing are only for running statements";
            Self::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
        given
    }

    pub fn home(&self) -> Result<PathBuf> {
        let chosen = std::env::var_os("LAKEMOOR_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = chosen.or_else(|| Some(dirs::data_dir()?.join("lakemoor")));
        home.ok_or_else(|| Error::invalid("this platform has no data folder").hint("Set LAKEMOOR_HOME."))
    }

    pub fn engine(&self) -> Result<EngineOptions> {
        Ok(EngineOptions {
            is_server: matches!(self.command, Some(Command::Serve(_))),
            home: self.home()?,
            config: self.config()?,
            threads: self.threads(),
            memory_limit: self.memory_limit,
        })
    }

    fn config(&self) -> Result<Config> {
        let in_home = self.home()?.join("lakemoor.toml");
        self.config
            .as_ref()
            .or(in_home.exists().then_some(&in_home))
            .map_or_else(|| Ok(Config::default()), |path| Config::read(path))
    }

    pub fn threads(&self) -> usize {
        self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from)
    }
}

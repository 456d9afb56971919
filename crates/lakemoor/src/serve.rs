//! `lakemoor serve`, and `lakemoor hash-password`.

use std::io::{IsTerminal, Write};

use lakemoor_core::{Error, Result, SecretString, environment};
use lakemoor_server::{Listening, Protocol, ServerOptions};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::arguments::{Arguments, Serve};

fn say(line: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").map_err(|error| Error::invalid(format!("cannot write the output: {error}")))
}

pub fn serve(arguments: &Arguments, serve: &Serve) -> Result<()> {
    let options = ServerOptions {
        engine: arguments.engine()?,
        host: serve.listen.clone(),
        ports: [
            (Protocol::Http, serve.http_port),
            (Protocol::Flight, serve.flight_port),
            (Protocol::Postgres, serve.pg_port),
        ],
        tls: serve.tls_cert.clone().zip(serve.tls_key.clone()),
        allows_plaintext: serve.allow_plaintext,
        admin_token: environment(&["LAKEMOOR_ADMIN_TOKEN"]).map(Into::into),
    };
    // What libraries log is not checked for credentials.
    let ours = Targets::new().with_target("audit", LevelFilter::INFO).with_target("lakemoor", LevelFilter::INFO);
    let log = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(log).with(ours).try_init().map_err(Error::internal)?;
    let runtime = lakemoor_server::runtime(arguments.threads())?;
    let outcome = runtime.block_on(async {
        let (shutdown, server) = (shutdown_signal()?, Listening::open(options).await?);
        if let Some((token, (_, url))) = server.new_admin_token.as_ref().zip(server.urls.first()) {
            say(&format!("Console: {url}/#token={}", token.expose()))?;
        }
        server.urls.iter().try_for_each(|(protocol, url)| say(&format!("{} {url}", protocol.name())))?;
        server.run(shutdown).await;
        Ok(())
    });
    runtime.shutdown_background();
    outcome
}

#[cfg(unix)]
fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let [terminate, interrupt] =
        [SignalKind::terminate(), SignalKind::interrupt()].map(|kind| signal(kind).map_err(Error::internal));
    let (mut terminate, mut interrupt) = (terminate?, interrupt?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

pub fn hash_password() -> Result<()> {
    let read = |typed: std::io::Result<String>| {
        typed.map(SecretString::from).map_err(|error| Error::invalid(format!("cannot read the password: {error}")))
    };
    let password = if std::io::stdin().is_terminal() {
        let password = read(rpassword::prompt_password("Password: "))?;
        if password != read(rpassword::prompt_password("Again: "))? {
            return Err(Error::invalid("the two passwords differ"));
        }
        password
    } else {
        read(std::io::stdin().lines().next().unwrap_or(Ok(String::new())))?
    };
    if password.expose().is_empty() {
        return Err(Error::invalid("the password is empty"));
    }
    say(&lakemoor_server::hash_password(&password)?)
}

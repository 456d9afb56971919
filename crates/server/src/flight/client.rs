//! The client behind `lakemoor --connect`.

use std::path::Path;
use std::time::Duration;

use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use arrow_flight::{Action, FlightDescriptor};
use futures::{StreamExt, TryStreamExt, future};
use lakemoor_core::{Error, ErrorKind, Notify, Result, SecretString, describe_causes};
use lakemoor_engine::{Output, Rows};
use parking_lot::Mutex;
use prost::Message;
use serde::de::DeserializeOwned;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

use super::PROBLEM_HEADER;
use super::actions::{CANCEL_LATEST, CLOSE_SESSION, COMPLETE, PLACE};
use super::results::Remarks;
use crate::Problem;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const WINDOW_BYTES: u32 = 8 << 20;

/// A session on a server.
pub struct Remote {
    client: FlightServiceClient<Channel>,
    /// The token, and the cookie, so that a lost session is an error after a reconnection too.
    headers: Mutex<MetadataMap>,
    place: Mutex<(String, String)>,
    notify: Notify,
}

fn failed(status: Status) -> Error {
    let parts = status.metadata().get_bin(PROBLEM_HEADER).and_then(|parts| parts.to_bytes().ok());
    parts.and_then(|parts| serde_json::from_slice::<Problem>(&parts).ok()).map_or_else(
        || {
            Error::new(
                ErrorKind::Unreachable,
                format!("the server did not answer as Lakemoor does: {}", status.message()),
            )
            .hint("Check that it runs, and its Flight port and TLS. A write may or may not have been committed.")
        },
        Error::from,
    )
}

fn relay(remarks: &[u8], notify: &Notify) -> Remarks {
    let mut remarks: Remarks = serde_json::from_slice(remarks).unwrap_or_default();
    remarks.notices.drain(..).for_each(&**notify);
    remarks
}

impl Remote {
    pub async fn connect(url: &str, token: &SecretString, ca_cert: Option<&Path>, notify: Notify) -> Result<Self> {
        let malformed = || Error::invalid("--connect takes grpc://HOST:PORT, or grpc+tls://HOST:PORT");
        let (scheme, address) =
            url.split_once("://").filter(|(_, address)| !address.contains(['@', '?'])).ok_or_else(malformed)?;
        let endpoint = |scheme| Endpoint::from_shared(format!("{scheme}://{address}")).map_err(|_| malformed());
        let unreachable = |error: tonic::transport::Error| {
            Error::new(ErrorKind::Unreachable, format!("cannot connect to {url}: {}", describe_causes(&error)))
                .hint("Check that the server runs. For a private certificate authority, give --ca-cert.")
        };
        let endpoint = match (scheme, ca_cert) {
            ("grpc" | "grpc+tcp", None) => endpoint("http")?,
            ("grpc" | "grpc+tcp", Some(_)) => {
                return Err(Error::invalid("--ca-cert needs an address with grpc+tls://"));
            }
            ("grpc+tls", None) => {
                endpoint("https")?.tls_config(ClientTlsConfig::new().with_native_roots()).map_err(unreachable)?
            }
            ("grpc+tls", Some(path)) => {
                let pem = std::fs::read(path)
                    .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
                endpoint("https")?
                    .tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
                    .map_err(unreachable)?
            }
            _ => return Err(malformed()),
        };
        let endpoint = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(2 * WINDOW_BYTES);
        let client = FlightServiceClient::new(endpoint.connect().await.map_err(unreachable)?)
            .max_decoding_message_size(usize::MAX);
        let bearer = AsciiMetadataValue::try_from(format!("Bearer {}", token.expose()));
        let mut headers = MetadataMap::new();
        headers.insert(
            "authorization",
            bearer.map_err(|_| Error::invalid("LAKEMOOR_TOKEN holds a character that a header cannot carry"))?,
        );
        let remote = Self { client, headers: Mutex::new(headers), place: Mutex::default(), notify };
        *remote.place.lock() = remote.act(PLACE, Vec::new()).await?;
        Ok(remote)
    }

    fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.headers.lock().clone(), Default::default(), message)
    }

    async fn act<T: DeserializeOwned>(&self, name: &str, body: Vec<u8>) -> Result<T> {
        let response = self.client.clone().do_action(self.request(Action::new(name, body))).await.map_err(failed)?;
        if let Some(cookie) = response.metadata().get("set-cookie") {
            self.headers.lock().insert("cookie", cookie.clone());
        }
        let answer = response.into_inner().message().await.map_err(failed)?.unwrap_or_default();
        serde_json::from_slice(&answer.body).map_err(Error::corrupt)
    }

    pub async fn execute(&self, sql: &str) -> Result<Output> {
        let command = CommandStatementQuery { query: sql.to_owned(), transaction_id: None };
        let (mut client, descriptor) =
            (self.client.clone(), FlightDescriptor::new_cmd(command.as_any().encode_to_vec()));
        let info = client.get_flight_info(self.request(descriptor)).await.map_err(failed)?.into_inner();
        let Remarks { place, count, .. } = relay(&info.app_metadata, &self.notify);
        place.into_iter().for_each(|place| *self.place.lock() = place);
        let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.clone());
        let (ticket, schema) = (
            ticket.ok_or_else(|| Error::corrupt("the server gave no ticket"))?,
            info.try_decode_schema().map_err(Error::corrupt)?,
        );
        let data = client.do_get(self.request(ticket)).await;
        // The statement has had its effect by now, whatever becomes of its ticket.
        match count {
            Some(rows) => return Ok(Output::Count(rows)),
            None if schema.fields().is_empty() => return Ok(Output::Done),
            None => {}
        }
        let notify = self.notify.clone();
        let decoded = FlightDataDecoder::new(data.map_err(failed)?.into_inner().map_err(FlightError::from));
        let batches = decoded.try_filter_map(move |message| {
            relay(&message.inner.app_metadata, &notify);
            future::ok(if let DecodedPayload::RecordBatch(batch) = message.payload { Some(batch) } else { None })
        });
        let ours = |error| if let FlightError::Tonic(status) = error { failed(*status) } else { Error::corrupt(error) };
        Ok(Output::Rows(Rows { schema: schema.into(), batches: batches.map_err(ours).boxed() }))
    }

    /// False if the statement is committing.
    pub async fn cancel(&self) -> bool {
        self.act(CANCEL_LATEST, Vec::new()).await.unwrap_or(true)
    }

    pub async fn complete(&self, statement: &str, qualifier: &[String], prefix: &str) -> Vec<String> {
        let question = serde_json::to_vec(&(statement, qualifier, prefix)).unwrap_or_default();
        self.act(COMPLETE, question).await.unwrap_or_default()
    }

    /// The current catalog and schema.
    pub fn place(&self) -> (String, String) {
        self.place.lock().clone()
    }

    /// If this fails, the session expires by itself.
    pub async fn close(&self) {
        let mut client = self.client.clone();
        tokio::time::timeout(CONNECT_TIMEOUT, client.do_action(self.request(Action::new(CLOSE_SESSION, ""))))
            .await
            .ok();
    }
}

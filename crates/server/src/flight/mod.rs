//! Arrow Flight SQL.

mod actions;
mod client;
mod metadata;
mod results;
mod uploads;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::{Any, Command, ProstMessageExt, TicketStatementQuery};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest,
    HandshakeResponse, PollInfo, PutResult, SchemaAsIpc, SchemaResult, Ticket,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_engine::Parameter;
use parking_lot::Mutex;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Response, Status, Streaming};

pub use self::client::Remote;
pub use self::results::Tickets;
use self::results::{Remarks, sent_schema};
use crate::Problem;
use crate::execution::Call;
use crate::listen::Visitor;

const COOKIE: &str = "lakemoor_session";
/// Holds an error's parts, as JSON.
const PROBLEM_HEADER: &str = "lakemoor-error-bin";
/// An error travels in headers, which clients limit to 8 KiB.
const MAX_MESSAGE_BYTES: usize = 900;

type Answer<T> = Result<Response<T>, Status>;
type Items<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
pub struct Statement {
    sql: Arc<str>,
    parameters: Vec<Parameter>,
}

/// One connection.
pub struct Flight {
    visitor: Arc<Visitor>,
    /// By user: their session here, and whether they have sent its cookie back, so that it may outlive the connection.
    sessions: Mutex<HashMap<String, (String, bool)>>,
}

pub fn service(visitor: Arc<Visitor>) -> FlightServiceServer<Flight> {
    let largest = visitor.server.limits.max_statement_size;
    FlightServiceServer::new(Flight { visitor, sessions: Mutex::default() }).max_decoding_message_size(largest)
}

impl Drop for Flight {
    fn drop(&mut self) {
        for (user, (id, follows_cookie)) in self.sessions.get_mut() {
            if !*follows_cookie {
                self.visitor.server.tickets.drop_unread(id, None);
                self.visitor.server.sessions.close(user, id);
            }
        }
    }
}

fn status(mut error: Error) -> Status {
    use ErrorKind::*;
    let code = match error.kind {
        Invalid => Code::InvalidArgument,
        NotFound => Code::NotFound,
        AlreadyExists => Code::AlreadyExists,
        Unauthenticated => Code::Unauthenticated,
        Denied => Code::PermissionDenied,
        Throttled | TooLarge => Code::ResourceExhausted,
        Unreachable | Unavailable => Code::Unavailable,
        Corrupt => Code::DataLoss,
        // Clients take Unimplemented for a call that the server lacks, and go on without it.
        Unsupported => Code::InvalidArgument,
        Conflict => Code::Aborted,
        UnknownOutcome => Code::Unknown,
        Cancelled if error.message.contains("_timeout") => Code::DeadlineExceeded,
        Cancelled => Code::Cancelled,
        Internal => Code::Internal,
    };
    for text in std::iter::once(&mut error.message).chain(&mut error.hint) {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
    }
    let mut status = Status::new(code, error.to_string());
    let parts = serde_json::to_vec(&Problem::from(error)).unwrap_or_default();
    status.metadata_mut().insert_bin(PROBLEM_HEADER, tonic::metadata::MetadataValue::from_bytes(&parts));
    status
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the Flight SQL message is not valid: {cause}"))
}

fn command(bytes: &[u8]) -> Result<Command> {
    Command::try_from(Any::decode(bytes).map_err(malformed)?).map_err(malformed)
}

fn unknown(what: &str) -> Error {
    Error::unsupported(format!("{} is not supported", what.rsplit('.').next().unwrap_or(what)))
}

fn lacking<T>(call: &str) -> Answer<T> {
    Err(Status::unimplemented(format!("{call} is not supported")))
}

fn one<T: Send + 'static>(item: T) -> Items<T> {
    stream::iter([Ok(item)]).boxed()
}

fn refuse_transaction(id: Option<bytes::Bytes>) -> Result<()> {
    id.map_or(Ok(()), |_| Err(Error::unsupported("transactions are not supported").hint("Turn autocommit on.")))
}

impl Call {
    fn with_prepared<T>(&self, handle: &[u8], read: impl FnOnce(&mut Statement) -> T) -> Result<T> {
        let found = self.lease.prepared.lock().get(&String::from_utf8_lossy(handle)).map(read);
        found.ok_or_else(|| Error::not_found("the prepared statement is not in this session").hint("Prepare it again."))
    }

    /// `None` if the command is about something else.
    fn statement_of(&self, command: &Command) -> Result<Option<Statement>> {
        Ok(Some(match command {
            Command::CommandStatementQuery(query) => {
                refuse_transaction(query.transaction_id.clone())?;
                Statement { sql: query.query.as_str().into(), parameters: Vec::new() }
            }
            Command::CommandPreparedStatementQuery(query) => {
                self.with_prepared(&query.prepared_statement_handle, |statement| statement.clone())?
            }
            _ => return Ok(None),
        }))
    }
}

impl Flight {
    async fn call(&self, metadata: &MetadataMap) -> Result<Call> {
        let (headers, server) = (metadata.as_ref(), &self.visitor.server);
        let user = self.visitor.log_in(headers).await?.user;
        let cookies = headers.get_all(http::header::COOKIE).iter().filter_map(|header| header.to_str().ok());
        let cookie = cookies
            .flat_map(|all| all.split(';'))
            .find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='));
        let mut sessions = self.sessions.lock();
        let lease = match (cookie, sessions.get_mut(&user.caller.name)) {
            (Some(id), own) => {
                own.into_iter().filter(|(own, _)| own == id).for_each(|(_, follows_cookie)| *follows_cookie = true);
                server.sessions.resume(&user, id)?
            }
            (None, Some((id, _))) => server.sessions.resume(&user, id)?,
            (None, None) => {
                let lease = server.sessions.open(&user)?;
                sessions.insert(user.caller.name.clone(), (lease.id.clone(), false));
                lease
            }
        };
        Ok(Call::new(server, lease, self.visitor.peer))
    }

    /// Logs in, finds the session, and puts its cookie on the answer.
    async fn answer<R, T, F: Future<Output = Result<T>>>(
        &self,
        request: Request<R>,
        work: impl FnOnce(Call, R) -> F,
    ) -> Answer<T> {
        let (metadata, _, message) = request.into_parts();
        let call = self.call(&metadata).await.map_err(status)?;
        let cookie = format!("{COOKIE}={}", call.lease.id).parse();
        let mut response = Response::new(work(call, message).await.map_err(status)?);
        cookie.into_iter().for_each(|cookie| drop(response.metadata_mut().insert("set-cookie", cookie)));
        Ok(response)
    }
}

/// A statement starts here, so that it is planned once and its schema is the true one.
async fn flight_info(call: Call, descriptor: FlightDescriptor) -> Result<FlightInfo> {
    let (command, info) = (command(&descriptor.cmd)?, FlightInfo::new().with_descriptor(descriptor.clone()));
    let (schema, ticket, info) = match call.statement_of(&command)? {
        Some(Statement { sql, parameters }) => {
            call.server.tickets.check_room(&call)?;
            let execution = call.execute(&sql, parameters).await?;
            let (schema, info) =
                (results::schema_of(&execution.head), info.with_app_metadata(Remarks::first(&execution).to_json()));
            let ticket =
                TicketStatementQuery { statement_handle: call.server.tickets.issue(execution, &command).into() };
            (schema, ticket.as_any().encode_to_vec().into(), info)
        }
        None => (metadata::schema(command)?, descriptor.cmd, info),
    };
    let endpoint = FlightEndpoint::new().with_ticket(Ticket { ticket });
    Ok(info.try_with_schema(&schema).map_err(Error::internal)?.with_endpoint(endpoint))
}

async fn schema(call: Call, descriptor: FlightDescriptor) -> Result<SchemaResult> {
    let command = command(&descriptor.cmd)?;
    let schema = match call.statement_of(&command)? {
        Some(Statement { sql, parameters }) => {
            let parameters = if parameters.is_empty() { actions::unknown_parameters(&sql)? } else { parameters };
            sent_schema(call.describe(&sql, parameters).await?.schema.as_deref())
        }
        None => metadata::schema(command)?,
    };
    SchemaAsIpc::new(&schema, &IpcWriteOptions::default()).try_into().map_err(Error::internal)
}

async fn data(call: Call, ticket: Ticket) -> Result<Items<FlightData>> {
    let data = match command(&ticket.ticket)? {
        Command::TicketStatementQuery(ticket) => {
            results::of_execution(call.server.tickets.take(&call, &ticket.statement_handle)?)
        }
        other => results::of_batch(metadata::rows(&call, other).await?, call.lease),
    };
    Ok(data.map_err(status).boxed())
}

#[async_trait::async_trait]
impl FlightService for Flight {
    type HandshakeStream = Items<HandshakeResponse>;
    type ListFlightsStream = Items<FlightInfo>;
    type DoGetStream = Items<FlightData>;
    type DoPutStream = Items<PutResult>;
    type DoExchangeStream = Items<FlightData>;
    type DoActionStream = Items<arrow_flight::Result>;
    type ListActionsStream = Items<ActionType>;

    /// Trades a name and a password for a token.
    async fn handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Answer<Self::HandshakeStream> {
        let metadata = request.into_parts().0;
        let login = self.visitor.log_in(metadata.as_ref()).await.map_err(status)?;
        let token = self.visitor.server.logins.issue(login);
        let header = format!("Bearer {token}").parse().map_err(|_| status(Error::crashed()))?;
        let mut response = Response::new(one(HandshakeResponse { protocol_version: 0, payload: token.into() }));
        response.metadata_mut().insert("authorization", header);
        Ok(response)
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        self.answer(request, flight_info).await
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        self.answer(request, schema).await
    }

    async fn do_get(&self, request: Request<Ticket>) -> Answer<Self::DoGetStream> {
        self.answer(request, data).await
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        Ok(self.answer(request, uploads::put).await?.map(one))
    }

    async fn do_action(&self, request: Request<Action>) -> Answer<Self::DoActionStream> {
        if !actions::NAMES.contains(&request.get_ref().r#type.as_str()) {
            return lacking("this action");
        }
        let results =
            |body: Option<Vec<u8>>| stream::iter(body.map(|body| Ok(arrow_flight::Result::new(body)))).boxed();
        Ok(self.answer(request, actions::perform).await?.map(results))
    }

    async fn list_actions(&self, request: Request<Empty>) -> Answer<Self::ListActionsStream> {
        let types = actions::NAMES.map(|name| Ok(ActionType { r#type: name.to_owned(), description: String::new() }));
        self.answer(request, async |_, _| Ok(stream::iter(types).boxed())).await
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        lacking("ListFlights")
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        lacking("PollFlightInfo")
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Answer<Self::DoExchangeStream> {
        lacking("DoExchange")
    }
}

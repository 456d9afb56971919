//! `DoAction`: Flight SQL's own actions, and those of our shell.

use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::sql::{
    ActionClosePreparedStatementRequest, ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult,
    Any, Command, ProstMessageExt,
};
use arrow_flight::{Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use lakemoor_core::{Error, Result};
use lakemoor_engine::{Description, Parameter, count_parameters, tokens};
use prost::Message;

use super::results::sent_schema;
use super::{Statement, command, malformed, refuse_transaction, unknown};
use crate::execution::Call;

const PREPARE: &str = "CreatePreparedStatement";
const CLOSE_PREPARED: &str = "ClosePreparedStatement";
const CANCEL_INFO: &str = "CancelFlightInfo";
pub const CLOSE_SESSION: &str = "CloseSession";
/// Stops the session's latest statement. The answer is JSON: false if it is committing.
pub const CANCEL_LATEST: &str = "LakemoorCancel";
/// From JSON of a statement, a qualifier and a prefix, to JSON of the candidates.
pub const COMPLETE: &str = "LakemoorComplete";
/// The answer is JSON of the current catalog and schema.
pub const PLACE: &str = "LakemoorPlace";
pub const NAMES: [&str; 7] = [PLACE, PREPARE, CLOSE_PREPARED, CANCEL_INFO, CLOSE_SESSION, CANCEL_LATEST, COMPLETE];

/// `CloseSessionResult { status: CLOSED }`, a message that the library does not have.
const SESSION_CLOSED: [u8; 2] = [0x08, 0x01];

fn unpack<M: ProstMessageExt>(body: &[u8]) -> Result<M> {
    Any::decode(body).map_err(malformed)?.unpack().map_err(malformed)?.ok_or_else(|| malformed("it is of another type"))
}

pub fn unknown_parameters(sql: &str) -> Result<Vec<Parameter>> {
    let count = if sql.contains(['?', '$']) { count_parameters(&tokens(sql)?)? } else { 0 };
    Ok(vec![Parameter::Unknown; count])
}

pub async fn perform(call: Call, Action { r#type: name, body }: Action) -> Result<Option<Vec<u8>>> {
    Ok(Some(match name.as_str() {
        PREPARE => prepare(&call, unpack(&body)?).await?.as_any().encode_to_vec(),
        CLOSE_PREPARED => {
            let handle = unpack::<ActionClosePreparedStatementRequest>(&body)?.prepared_statement_handle;
            call.lease.prepared.lock().remove(&String::from_utf8_lossy(&handle));
            call.server.tickets.drop_unread(&call.lease.id, Some(&handle));
            return Ok(None);
        }
        CANCEL_INFO => {
            let info = CancelFlightInfoRequest::decode(body).map_err(malformed)?.info.unwrap_or_default();
            let ticket = info.endpoint.into_iter().find_map(|endpoint| endpoint.ticket).unwrap_or_default();
            let is_stopped = match command(&ticket.ticket)? {
                Command::TicketStatementQuery(ticket) => call.server.tickets.cancel(&call, &ticket.statement_handle)?,
                _ => false,
            };
            CancelFlightInfoResult::new(if is_stopped { CancelStatus::Cancelled } else { CancelStatus::NotCancellable })
                .encode_to_vec()
        }
        CLOSE_SESSION => {
            call.server.tickets.drop_unread(&call.lease.id, None);
            call.server.sessions.close(&call.lease.session.user().caller.name, &call.lease.id);
            SESSION_CLOSED.to_vec()
        }
        CANCEL_LATEST => call.lease.cancel().to_string().into(),
        PLACE => serde_json::to_vec(&call.lease.session.place()).map_err(Error::internal)?,
        COMPLETE => {
            let (statement, qualifier, prefix): (String, Vec<String>, String) =
                serde_json::from_slice(&body).map_err(|_| malformed("it is not the expected JSON"))?;
            let session = call.lease.session.clone();
            let candidates =
                call.run(async move { Ok(session.complete(&statement, &qualifier, &prefix).await) }).await?;
            serde_json::to_vec(&candidates).map_err(Error::internal)?
        }
        other => return Err(unknown(other)),
    }))
}

async fn prepare(
    call: &Call,
    request: ActionCreatePreparedStatementRequest,
) -> Result<ActionCreatePreparedStatementResult> {
    refuse_transaction(request.transaction_id)?;
    let (sql, handle) = (request.query, crate::random_id());
    let parameters = unknown_parameters(&sql)?;
    let count = parameters.len();
    let Description { parameters, schema } = match call.describe(&sql, parameters).await {
        // It may need its values to be planned, as `read_csv(?)` does. A real fault shows when it is run.
        Err(_) if count > 0 => Description { parameters: vec![None; count], schema: None },
        described => described?,
    };
    let field = |(number, data_type): (usize, Option<DataType>)| {
        Field::new(format!("${number}"), data_type.unwrap_or(DataType::Utf8), true)
    };
    let parameters = Schema::new((1..).zip(parameters).map(field).collect::<Vec<_>>());
    let bytes = sql.len();
    call.lease.prepared.lock().insert(handle.clone(), Statement { sql: sql.into(), parameters: Vec::new() }, bytes)?;
    Ok(ActionCreatePreparedStatementResult {
        prepared_statement_handle: handle.into(),
        dataset_schema: encode(schema.as_deref())?,
        parameter_schema: encode(Some(&parameters))?,
    })
}

fn encode(schema: Option<&Schema>) -> Result<Bytes> {
    let message = SchemaAsIpc::new(&sent_schema(schema), &IpcWriteOptions::default()).try_into();
    message.map(|IpcMessage(bytes)| bytes).map_err(Error::internal)
}

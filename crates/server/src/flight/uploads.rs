//! `DoPut`: updates, and the parameters of prepared statements.

use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::sql::{Command, DoPutPreparedStatementResult, DoPutUpdateResult};
use arrow_flight::{FlightData, PutResult};
use futures::{TryStreamExt, stream};
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_engine::Parameter;
use prost::Message;
use tonic::Streaming;

use super::{Statement, command, malformed, refuse_transaction, unknown};
use crate::execution::Call;

/// A few bytes can claim any number of NULLs.
const MAX_VALUES: i64 = 1_000_000;
const MAX_DECODED_BYTES: usize = 128 << 20;

pub async fn put(call: Call, upload: Streaming<FlightData>) -> Result<PutResult> {
    let messages = tokio::time::timeout(call.server.limits.client_timeout, receive(&call, upload)).await;
    let messages = messages.map_err(|_| Error::invalid("the upload did not end within client_timeout"))??;
    let descriptor = messages.first().and_then(|first| first.flight_descriptor.as_ref());
    let command = command(&descriptor.ok_or_else(|| malformed("it has no descriptor"))?.cmd)?;
    let bytes = messages.iter().map(Message::encoded_len).sum();
    let mut rows = call.run(parameter_rows(messages)).await?;
    let sql = match command {
        Command::CommandPreparedStatementQuery(query) => {
            let handle = query.prepared_statement_handle;
            let sql = call.with_prepared(&handle, |statement| statement.sql.clone())?;
            let (Some(parameters), true) = (rows.pop(), rows.is_empty()) else {
                return Err(Error::unsupported("a query takes one row of parameters"));
            };
            let (name, bytes) = (String::from_utf8_lossy(&handle).into_owned(), sql.len().saturating_add(bytes));
            call.lease.prepared.lock().insert(name, Statement { sql, parameters }, bytes)?;
            let result = DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) };
            return Ok(PutResult { app_metadata: result.encode_to_vec().into() });
        }
        Command::CommandPreparedStatementUpdate(update) => {
            call.with_prepared(&update.prepared_statement_handle, |statement| statement.sql.clone())?
        }
        Command::CommandStatementUpdate(update) => {
            refuse_transaction(update.transaction_id).map(|()| update.query.into())?
        }
        other => return Err(unknown(other.type_url())),
    };
    let mut written = 0;
    for (done, parameters) in rows.into_iter().enumerate() {
        let outcome = async { call.execute(&sql, parameters).await?.finish().await }.await;
        written += outcome.map_err(|error| match done {
            0 => error,
            _ => error.context(format!("row {} of the parameters failed, and those before it are committed", done + 1)),
        })?;
    }
    Ok(PutResult { app_metadata: DoPutUpdateResult { record_count: written.cast_signed() }.encode_to_vec().into() })
}

async fn receive(call: &Call, mut upload: Streaming<FlightData>) -> Result<Vec<FlightData>> {
    let (mut messages, mut bytes, mut values) = (Vec::new(), 0, 0_i64);
    while let Some(message) = upload.message().await.map_err(|status| malformed(status.message()))? {
        bytes += message.encoded_len() + size_of::<FlightData>();
        call.server.check_size(bytes)?;
        let header = arrow::ipc::root_as_message(&message.data_header).ok();
        let batch = header.and_then(|header| {
            header
                .header_as_record_batch()
                .or(header.header_as_dictionary_batch().and_then(|dictionary| dictionary.data()))
        });
        if let Some(batch) = batch {
            let lengths = batch.nodes().into_iter().flatten().map(|node| node.length()).chain([batch.length()]);
            values = lengths.map(i64::saturating_abs).fold(values, i64::saturating_add);
            if batch.compression().is_some() || values > MAX_VALUES {
                return Err(Error::new(
                    ErrorKind::TooLarge,
                    format!("parameters must be uncompressed, and at most {MAX_VALUES} values"),
                ));
            }
        }
        messages.push(message);
    }
    Ok(messages)
}

/// A statement without parameters has one row of none.
async fn parameter_rows(mut messages: Vec<FlightData>) -> Result<Vec<Vec<Parameter>>> {
    messages.retain(|message| !message.data_header.is_empty());
    let mut batches = FlightRecordBatchStream::new_from_flight_data(stream::iter(messages.into_iter().map(Ok)));
    let (mut rows, mut room) = (Vec::new(), MAX_DECODED_BYTES);
    while let Some(batch) = batches.try_next().await.map_err(malformed)? {
        for row in 0..batch.num_rows() {
            rows.push(
                batch
                    .columns()
                    .iter()
                    .zip(batch.schema_ref().fields())
                    .map(|(column, field)| Parameter::of(field, column, row, &mut room))
                    .collect::<Result<_>>()?,
            );
        }
    }
    let has_columns = batches.schema().is_some_and(|schema| !schema.fields().is_empty());
    Ok(if has_columns { rows } else { vec![Vec::new()] })
}

//! Results, from the `GetFlightInfo` that starts a statement to the `DoGet` that reads it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow_flight::FlightData;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::sql::Command;
use arrow_flight::utils::batches_to_flight_data;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakemoor_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::execution::{Call, Execution, Head, Job};
use crate::over_limit;
use crate::sessions::Lease;

/// The JSON in `app_metadata`.
#[derive(Default, Serialize, Deserialize)]
pub struct Remarks {
    pub notices: Vec<String>,
    /// The rest is on the `FlightInfo` only: the session's catalog and schema, and the number of rows written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
}

impl Remarks {
    pub fn first(execution: &Execution) -> Self {
        let count = if let Head::Count(rows) = execution.head { Some(rows) } else { None };
        Self { notices: execution.lease.take_notices(), place: Some(execution.lease.session.place()), count }
    }

    fn later(lease: &Lease) -> Option<Vec<u8>> {
        let notices = lease.take_notices();
        (!notices.is_empty()).then(|| Self { notices, ..Self::default() }.to_json())
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

struct Issued {
    at: Instant,
    job: Weak<Job>,
    /// The handle of the prepared statement that it comes from.
    prepared: Option<Bytes>,
    /// Until it is read.
    execution: Option<Execution>,
}

/// By user and handle.
#[derive(Default)]
pub struct Tickets(Mutex<HashMap<(String, Vec<u8>), Issued>>);

fn key(lease: &Lease, handle: &[u8]) -> (String, Vec<u8>) {
    (lease.session.user().caller.name.clone(), handle.to_vec())
}

fn missing() -> Error {
    Error::not_found("the ticket has been used, has expired or is unknown").hint("Run the statement again.")
}

impl Tickets {
    pub(super) fn issue(&self, execution: Execution, command: &Command) -> String {
        let prepared = match command {
            Command::CommandPreparedStatementQuery(query) => Some(query.prepared_statement_handle.clone()),
            _ => None,
        };
        let (handle, job) = (crate::random_id(), Arc::downgrade(&execution.job));
        let key = key(&execution.lease, handle.as_bytes());
        self.0.lock().insert(key, Issued { at: Instant::now(), job, prepared, execution: Some(execution) });
        handle
    }

    /// A statement that has ended keeps its last rows until they are read.
    pub(super) fn check_room(&self, call: &Call) -> Result<()> {
        let (user, most) = (call.lease.session.user(), call.server.limits.max_queued_per_user);
        let unread = self
            .0
            .lock()
            .iter()
            .filter(|((own, _), issued)| issued.execution.is_some() && *own == user.caller.name)
            .count();
        if unread < most + call.server.limits.max_running_per_user {
            Ok(())
        } else {
            Err(over_limit(ErrorKind::Throttled, "too many results are unread", "max_queued_per_user", most))
        }
    }

    pub(super) fn take(&self, call: &Call, handle: &[u8]) -> Result<Execution> {
        self.0.lock().get_mut(&key(&call.lease, handle)).and_then(|issued| issued.execution.take()).ok_or_else(missing)
    }

    /// False if it has committed.
    pub(super) fn cancel(&self, call: &Call, handle: &[u8]) -> Result<bool> {
        let job = self.0.lock().get(&key(&call.lease, handle)).and_then(|issued| issued.job.upgrade());
        Ok(job.ok_or_else(missing)?.stop(Error::cancelled()))
    }

    /// Cancels what a session has left unread: all of it, or that of one prepared statement.
    pub(super) fn drop_unread(&self, session: &str, prepared: Option<&Bytes>) {
        self.0.lock().retain(|_, issued| {
            issued.execution.as_ref().is_none_or(|unread| unread.lease.id != session)
                || prepared.is_some_and(|handle| issued.prepared.as_ref() != Some(handle))
        });
    }

    pub fn sweep(&self, patience: Duration) {
        self.0.lock().retain(|_, issued| match issued.execution {
            Some(_) => issued.at.elapsed() < patience,
            None => issued.job.strong_count() > 0,
        });
    }
}

/// Many clients do not know view types, and a view would bring along the text of rows that were filtered out.
fn sent_field(field: &FieldRef) -> FieldRef {
    fn sent_type(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Utf8View => DataType::Utf8,
            DataType::BinaryView => DataType::Binary,
            DataType::Dictionary(_, values) => sent_type(values),
            DataType::List(item) => DataType::List(sent_field(item)),
            DataType::LargeList(item) => DataType::LargeList(sent_field(item)),
            DataType::Map(entries, is_sorted) => DataType::Map(sent_field(entries), *is_sorted),
            DataType::Struct(members) => DataType::Struct(members.iter().map(sent_field).collect()),
            other => other.clone(),
        }
    }
    Arc::new(Field::clone(field).with_data_type(sent_type(field.data_type())))
}

/// No schema is sent as one without columns.
pub fn sent_schema(schema: Option<&Schema>) -> SchemaRef {
    Arc::new(Schema::new(schema.iter().flat_map(|schema| schema.fields()).map(sent_field).collect::<Vec<_>>()))
}

pub fn schema_of(head: &Head) -> SchemaRef {
    match head {
        Head::Done => sent_schema(None),
        Head::Count(_) => Arc::new(Schema::new(vec![Field::new("count", DataType::Int64, false)])),
        Head::Rows(schema) => sent_schema(Some(schema)),
    }
}

pub fn of_execution(execution: Execution) -> BoxStream<'static, Result<FlightData>> {
    let (schema, lease) = (schema_of(&execution.head), execution.lease.clone());
    if let Head::Count(rows) = execution.head {
        let batch = RecordBatch::try_new(schema.clone(), vec![Arc::new(Int64Array::from(vec![rows.cast_signed()]))]);
        return encode(schema, stream::iter([batch.map_err(Error::internal)]).boxed(), lease);
    }
    let batches = stream::try_unfold((execution, schema.clone()), async |(mut execution, schema)| {
        let Some(batch) = execution.next().await? else { return Ok(None) };
        let columns = batch.columns().iter().zip(schema.fields());
        let columns =
            columns.map(|(column, field)| arrow::compute::cast(column, field.data_type())).collect::<Result<_, _>>();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let sent = columns.and_then(|columns| RecordBatch::try_new_with_options(schema.clone(), columns, &options));
        Ok(Some((sent.map_err(Error::internal)?, (execution, schema))))
    });
    encode(schema, batches.boxed(), lease)
}

pub fn of_batch(batch: RecordBatch, lease: Lease) -> BoxStream<'static, Result<FlightData>> {
    encode(batch.schema(), stream::iter([Ok(batch)]).boxed(), lease)
}

fn encode(
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
    lease: Lease,
) -> BoxStream<'static, Result<FlightData>> {
    let encoder = FlightDataEncoderBuilder::new().with_schema(schema.clone());
    let data = encoder.build(batches.map_err(|error| FlightError::ExternalError(Box::new(error))));
    let data = data.map_err(|error| Error::within(&error).cloned().unwrap_or_else(|| Error::internal(error)));
    // Not every client takes a message without a batch.
    let last_notices = stream::once(async move {
        let remarks = Remarks::later(&lease)?;
        let mut empty = batches_to_flight_data(&schema, [&RecordBatch::new_empty(schema.clone())]).ok()?;
        Some(Ok(empty.pop()?.with_app_metadata(remarks)))
    });
    data.chain(last_notices.filter_map(std::future::ready)).boxed()
}

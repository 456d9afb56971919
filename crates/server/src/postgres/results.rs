//! A statement's outcome, as descriptions, rows and tags.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use lakemoor_core::{Error, ErrorKind, Result};
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::response::CommandComplete;

use super::extended::is_binary;
use super::types::Type;
use super::wire::{c_string, violation};
use super::{Connection, values};
use crate::execution::{Execution, Head};

const FLUSH_BYTES: usize = 64 << 10;
/// So that a batch of long values is not encoded all at once.
const ROWS_AT_ONCE: usize = 1024;

pub enum Outcome {
    Tag(String),
    Rows(Source),
}

pub struct Source {
    schema: SchemaRef,
    /// Rows that have not been sent.
    batch: RecordBatch,
    /// `None` if there are no more.
    execution: Option<Box<Execution>>,
}

impl From<RecordBatch> for Outcome {
    fn from(batch: RecordBatch) -> Self {
        Self::Rows(Source { schema: batch.schema(), batch, execution: None })
    }
}

impl From<Execution> for Outcome {
    fn from(execution: Execution) -> Self {
        match (&execution.head, execution.job.control.statement_kind()) {
            (Head::Rows(schema), _) => {
                let (schema, batch) = (schema.clone(), RecordBatch::new_empty(schema.clone()));
                Self::Rows(Source { schema, batch, execution: Some(Box::new(execution)) })
            }
            (Head::Count(rows), "insert") => Self::Tag(format!("INSERT 0 {rows}")),
            (Head::Count(rows), "copy") => Self::Tag(format!("COPY {rows}")),
            (Head::Count(rows), _) => Self::Tag(format!("SELECT {rows}")),
            (Head::Done, kind) => Self::Tag(kind.replace('_', " ").to_uppercase()),
        }
    }
}

#[derive(Clone)]
pub struct Column {
    name: String,
    pub kind: Type,
    modifier: i32,
    pub is_binary: bool,
}

impl Column {
    pub fn all_of(schema: &Schema, formats: &[i16]) -> Result<Vec<Self>> {
        if i16::try_from(schema.fields().len()).is_err() {
            return Err(Error::new(ErrorKind::TooLarge, format!("this protocol carries at most {} columns", i16::MAX)));
        }
        if formats.len() > schema.fields().len().max(1) {
            return Err(violation("there are too many format codes"));
        }
        let column = |(at, field): (usize, &arrow::datatypes::FieldRef)| {
            let (kind, modifier) = (Type::of(field), Type::modifier(field.data_type()));
            Ok(Self { name: c_string(field.name()), kind, modifier, is_binary: is_binary(formats, at)? })
        };
        schema.fields().iter().enumerate().map(column).collect()
    }
}

pub fn row_description(columns: &[Column]) -> RowDescription {
    let describe = |Column { name, kind, modifier, is_binary }: &Column| {
        FieldDescription::new(name.clone(), 0, 0, kind.oid(), kind.length(), *modifier, i16::from(*is_binary))
    };
    RowDescription::new(columns.iter().map(describe).collect())
}

pub struct Cursor {
    source: Source,
    pub columns: Vec<Column>,
}

impl Cursor {
    /// `promised` is what the client was told when it prepared the statement, and will read the rows as.
    pub fn new(source: Source, promised: Option<&[Column]>, formats: &[i16]) -> Result<Self> {
        let mut columns = Column::all_of(&source.schema, formats)?;
        let Some(promised) = promised else { return Ok(Self { source, columns }) };
        // The types of an answer from pg_catalog follow its values.
        let fits = |((column, promised), field): ((&Column, &Column), &arrow::datatypes::FieldRef)| {
            column.kind == promised.kind || source.execution.is_none() || *field.data_type() == DataType::Null
        };
        if columns.len() != promised.len() || !columns.iter().zip(promised).zip(source.schema.fields()).all(fits) {
            // Drivers know these words, and prepare it again.
            return Err(
                Error::unsupported("cached plan must not change result type").hint("Prepare the statement again.")
            );
        }
        columns.iter_mut().zip(promised).for_each(|(column, promised)| column.kind = promised.kind);
        Ok(Self { source, columns })
    }
}

impl Connection {
    pub(super) fn complete(&mut self, tag: String) -> Result<()> {
        self.send_notices();
        self.wire.send(CommandComplete::new(tag))
    }

    /// Returns whether the result has ended.
    pub(super) async fn send_rows(&mut self, cursor: &mut Cursor, most: usize) -> Result<bool> {
        let (Cursor { source: Source { batch, execution, .. }, columns }, mut sent) = (cursor, 0);
        execution.iter().for_each(|execution| self.call.lease.set_latest(&execution.job));
        while sent < most {
            if batch.num_rows() == 0 {
                let next = match execution {
                    Some(execution) => self.wire.unless_hung_up(execution.next()).await?,
                    None => None,
                };
                let Some(next) = next else { return self.complete(format!("SELECT {sent}")).map(|()| true) };
                *batch = next;
            }
            let count = batch.num_rows().min(most - sent).min(ROWS_AT_ONCE);
            values::write_rows(&batch.slice(0, count), columns, &mut self.wire.output)?;
            (*batch, sent) = (batch.slice(count, batch.num_rows() - count), sent + count);
            if self.wire.output.len() >= FLUSH_BYTES {
                self.wire.flush().await?;
            }
            execution.iter().for_each(|execution| execution.job.note_reading());
        }
        Ok(false)
    }
}

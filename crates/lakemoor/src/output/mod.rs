//! Results on standard output, in four formats.

mod table;

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use clap::ValueEnum;
use lakemoor_core::{Error, Result};
use lakemoor_formats::encode::{CsvStyle, JsonRows};

use self::table::Table;
use crate::runner::Event;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For people
    Table,
    /// With a header row
    Csv,
    /// One line for each statement: an array of row objects
    Json,
    /// An Arrow IPC stream of the last statement's result
    Arrow,
}

/// Writes an error or a notice. A server's words or a table's name must not steer the terminal.
pub fn to_stderr(text: &str) {
    let text: String =
        text.chars().map(|c| if c.is_control() && c != '\n' && c != '\t' { '\u{fffd}' } else { c }).collect();
    // If standard error is closed, there is nowhere left to report that.
    writeln!(io::stderr(), "{text}").ok();
}

/// The result being written.
enum Open {
    Table(Table),
    Csv,
    Json {
        rows: JsonRows,
    },
    /// It is known to be the last only when the input ends.
    Arrow(SchemaRef, Vec<RecordBatch>),
}

pub struct Printer {
    pub format: Format,
    pub is_interactive: bool,
    /// Whether a table in the shell shows only its first and last rows.
    pub shortens: bool,
    out: BufWriter<Stdout>,
    open: Option<Open>,
}

fn failed(error: ArrowError) -> Error {
    Error::invalid(match error {
        ArrowError::IoError(_, cause) => format!("cannot write the result: {cause}"),
        other => format!("cannot show the result: {other}"),
    })
}

/// A column of views would bring along whole pages of text, with that of rows which were filtered out.
fn compact(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let own =
        |column: &ArrayRef| column.as_string_view_opt().map_or_else(|| column.clone(), |views| Arc::new(views.gc()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), batch.columns().iter().map(own).collect(), &options)
}

impl Printer {
    pub fn new(format: Format, is_interactive: bool) -> Self {
        Self {
            format,
            is_interactive,
            shortens: is_interactive,
            out: BufWriter::with_capacity(64 * 1024, io::stdout()),
            open: None,
        }
    }

    pub fn is_streaming_to_terminal(&self) -> bool {
        matches!(self.open, Some(Open::Csv | Open::Json { .. })) && io::stdout().is_terminal()
    }

    pub fn print(&mut self, event: Event) -> Result<()> {
        self.write(event).map_err(failed)
    }

    fn write(&mut self, event: Event) -> Result<(), ArrowError> {
        match (event, self.format) {
            (Event::Done, Format::Json) => self.out.write_all(b"[]\n")?,
            (Event::Done, Format::Arrow) => self.open = Some(Open::Arrow(Arc::new(Schema::empty()), Vec::new())),
            (Event::Done, _) => {}
            (Event::Count(rows), Format::Table) => {
                writeln!(self.out, "{} written", table::counted(rows as usize, "row"))?
            }
            (Event::Count(rows), _) => {
                let batch = RecordBatch::try_from_iter([(
                    "count",
                    Arc::new(Int64Array::from(vec![rows.cast_signed()])) as ArrayRef,
                )])?;
                [Event::Schema(batch.schema()), Event::Batch(batch), Event::EndOfRows]
                    .into_iter()
                    .try_for_each(|event| self.write(event))?;
            }
            (Event::Schema(schema), format) => return self.begin(schema, format),
            (Event::Batch(batch), _) => return self.add(batch),
            (Event::EndOfRows, _) => match self.open.take_if(|open| !matches!(open, Open::Arrow(..))) {
                Some(Open::Table(table)) => table.write(&mut self.out)?,
                Some(Open::Json { .. }) => self.out.write_all(b"]\n")?,
                _ => {}
            },
        }
        Ok(self.out.flush()?)
    }

    fn begin(&mut self, schema: SchemaRef, format: Format) -> Result<(), ArrowError> {
        self.open = Some(match format {
            Format::Table => {
                let width = terminal_size::terminal_size_of(io::stdout())
                    .map(|(width, _)| usize::from(width.0))
                    .filter(|width| *width > 0);
                Open::Table(Table::new(schema, width, self.shortens))
            }
            Format::Csv => CsvStyle::PLAIN.write_header(&mut self.out, &schema).map(|()| Open::Csv)?,
            Format::Json => self.out.write_all(b"[").map(|()| Open::Json { rows: JsonRows::divided_by(",") })?,
            Format::Arrow => Open::Arrow(schema, Vec::new()),
        });
        Ok(())
    }

    fn add(&mut self, batch: RecordBatch) -> Result<(), ArrowError> {
        match &mut self.open {
            Some(Open::Table(table)) => table.add(batch),
            Some(Open::Csv) => CsvStyle::PLAIN.write_rows(&mut self.out, &batch)?,
            Some(Open::Json { rows }) => rows.write(&mut self.out, &batch)?,
            Some(Open::Arrow(_, batches)) => batches.push(compact(&batch)?),
            None => {}
        }
        Ok(())
    }

    /// After a failure. An unfinished JSON array stays unclosed, so that it cannot pass for a whole one.
    pub fn abandon(&mut self) {
        let line_end = if matches!(self.open.take(), Some(Open::Json { .. })) { "\n" } else { "" };
        self.out.write_all(line_end.as_bytes()).and_then(|()| self.out.flush()).ok();
    }

    pub fn finish(&mut self) -> Result<()> {
        let Some(Open::Arrow(schema, batches)) = self.open.take() else { return Ok(()) };
        let mut stream = StreamWriter::try_new(&mut self.out, &schema).map_err(failed)?;
        batches.iter().try_for_each(|batch| stream.write(batch)).and_then(|()| stream.finish()).map_err(failed)
    }
}

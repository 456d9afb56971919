//! Text files: Hive's delimited text and OpenCSV, CSV, and JSON.

mod canonical;
mod cells;
mod codec;
mod grid;
mod records;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::error::ArrowError;
use bytes::Bytes;
use itertools::Itertools;
use lakemoor_core::{Result, names};
use lakemoor_storage::Storage;

use self::cells::{Builder, Cell, Nesting};
pub use self::cells::{Spelling, values_from_json, values_from_text};
pub use self::codec::Codec;
use self::grid::Grid;
pub use self::records::{Csv, Delimited, header_names};
use crate::file::{BATCH_ROWS, Batches, Source};
use crate::{Column, Layout, StoredFile};

const PART_BYTES: u64 = 8 << 20;
const CHUNK_BYTES: u64 = 1 << 20;
const MAX_LINE_BYTES: u64 = 64 << 20;
/// A JSON document that is not one value to a line is held whole.
const MAX_DOCUMENT_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub enum Syntax {
    /// Hive's own: no quoting, and a separator for each level of nesting.
    Delimited(Delimited),
    /// Hive's CSV: each line is a record, and no field is NULL.
    OpenCsv {
        separator: char,
        quote: char,
        escape: char,
    },
    Csv(Csv),
    JsonLines {
        ignores_malformed: bool,
    },
    /// Objects or arrays of objects, with line breaks anywhere.
    JsonDocuments,
}

#[derive(Clone, Debug)]
pub struct TextFormat {
    pub syntax: Syntax,
    pub header_lines: usize,
    pub footer_lines: usize,
    /// Whether a value that does not fit its column is an error. In Hive it is NULL.
    pub is_strict: bool,
    /// Whether a JSON key that is no column is an error, because the columns were guessed from a sample.
    pub refuses_other_keys: bool,
    /// By column id.
    pub spellings: HashMap<i32, Spelling>,
}

impl TextFormat {
    pub fn new(syntax: Syntax, is_strict: bool) -> Self {
        Self {
            syntax,
            header_lines: 0,
            footer_lines: 0,
            is_strict,
            refuses_other_keys: false,
            spellings: HashMap::new(),
        }
    }

    fn is_splittable(&self) -> bool {
        let has_lines = match &self.syntax {
            Syntax::Csv(csv) => csv.is_splittable,
            other => !matches!(other, Syntax::JsonDocuments),
        };
        has_lines && self.footer_lines == 0 && self.header_lines <= 100
    }
}

fn failure(cause: impl ToString) -> ArrowError {
    ArrowError::ExternalError(cause.to_string().into())
}

fn not_utf8() -> ArrowError {
    failure("it is not UTF-8 text; save it as UTF-8")
}

/// The start of a file's text, up to the end of a line, and whether that is all of it.
pub async fn sample_text(storage: &Storage, file: &StoredFile, bytes: u64) -> Result<(String, bool)> {
    sample(&Source::new(storage.clone(), file.clone()), bytes).await
}

async fn sample(source: &Source, limit: u64) -> Result<(String, bool)> {
    let (stored, mut bytes) = (source.read(0..limit.min(source.size())).await?, Vec::new());
    let decoded =
        Codec::of(source.location()).reader(stored).and_then(|text| text.take(limit + 1).read_to_end(&mut bytes));
    let is_whole = source.size() <= limit && bytes.len() as u64 <= limit;
    match decoded {
        Err(error) if is_whole || bytes.is_empty() => return Err(source.damaged(error)),
        _ if is_whole => {}
        _ => bytes.truncate(
            bytes.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')).map_or_else(|| ascii_end(&bytes), |at| at + 1),
        ),
    }
    let text =
        String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| source.damaged(not_utf8()))?;
    Ok((text.trim_start_matches('\u{feff}').to_owned(), is_whole))
}

fn ascii_end(bytes: &[u8]) -> usize {
    bytes.iter().rposition(u8::is_ascii).unwrap_or(0)
}

pub(crate) struct TextFile {
    layout: Arc<Layout>,
    format: Arc<TextFormat>,
    /// For each field of a record, the id of its column.
    ids: Vec<Option<i32>>,
}

impl TextFile {
    pub async fn open(source: &Source, layout: Arc<Layout>, format: Arc<TextFormat>) -> Result<Self> {
        let mut ids = layout.names.iter().map(|column| column.id).collect_vec();
        if let (Syntax::Csv(csv), false) = (&format.syntax, layout.is_by_position) {
            let (text, _) = sample(source, CHUNK_BYTES).await?;
            // An empty file has no header, and no rows that would need one.
            if let Some(header) = csv.records(&text, format.header_lines).next() {
                let column = |name: &String| names::find("column", name, &layout.names, |column| &column.names[0]);
                ids = header_names(&header).iter().map(|name| column(name).ok().flatten()?.id).collect();
                layout.check_complete(|id| ids.contains(&id)).map_err(|error| source.about(error))?;
            }
        }
        Ok(Self { layout, format, ids })
    }

    /// Ranges of bytes. Each part has the lines that start in it.
    pub fn parts(&self, source: &Source) -> Vec<Range<u64>> {
        let is_splittable = self.format.is_splittable() && Codec::of(source.location()) == Codec::None;
        let (size, step) = (source.size(), if is_splittable { PART_BYTES } else { source.size().max(1) });
        (0..size).step_by(step as usize).map(|start| start..size.min(start + step)).collect()
    }

    pub fn has(&self, column: &Column) -> bool {
        self.ids.contains(&column.id)
    }

    /// All of `columns` are in the file.
    pub async fn read(
        self: &Arc<Self>,
        source: &Source,
        part: Range<u64>,
        columns: Vec<Column>,
    ) -> Result<Batches<ArrowError>> {
        let text = Codec::of(source.location()).reader(whole_lines(source, &part).await?);
        let mut text = BufReader::new(text.map_err(|error| source.damaged(error))?);
        let (file, is_first) = (self.clone(), part.start == 0);
        let mut skip_start = || {
            if text.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
                text.consume(3);
            }
            (0..self.format.header_lines).try_for_each(|_| skip_line(&mut text))
        };
        if is_first {
            skip_start().map_err(|error| source.damaged(error))?;
        }
        if let Syntax::Csv(csv) = &self.format.syntax {
            let mut records = csv.reader(text, is_first, self.ids.len(), part.end - part.start < source.size());
            let next = move || {
                records
                    .next_batch(BATCH_ROWS)
                    .and_then(|batch| batch.map(|batch| file.decode_csv(&batch, &columns)).transpose())
            };
            return Ok(batches_from(next));
        }
        let is_held_whole = self.format.footer_lines > 0 || matches!(self.format.syntax, Syntax::JsonDocuments);
        Ok(batches_from(move || {
            let mut chunk = Vec::with_capacity(2 * CHUNK_BYTES as usize);
            (&mut text).take(if is_held_whole { MAX_DOCUMENT_BYTES } else { CHUNK_BYTES }).read_to_end(&mut chunk)?;
            let rest = (&mut text).take(MAX_LINE_BYTES).read_until(b'\n', &mut chunk)? as u64;
            if rest == MAX_LINE_BYTES || is_held_whole && rest > 0 {
                return Err(failure("it has a line of over 64 MiB, or must be read whole and has over 2 GiB"));
            }
            // Hive reads a byte that is not UTF-8 as the replacement character.
            let chunk = match str::from_utf8(&chunk) {
                Ok(text) => text.into(),
                Err(_) if file.format.is_strict => return Err(not_utf8()),
                Err(_) => String::from_utf8_lossy(&chunk),
            };
            (!chunk.is_empty()).then(|| file.decode(&chunk, &columns)).transpose()
        }))
    }

    fn positions(&self, columns: &[Column]) -> Vec<usize> {
        columns.iter().filter_map(|column| self.ids.iter().position(|id| *id == column.id)).collect()
    }

    fn batch(
        &self,
        columns: &[Column],
        cells: Vec<Vec<Cell<'_>>>,
        rows: usize,
        nesting: Nesting<'_>,
    ) -> Result<RecordBatch, ArrowError> {
        let build = |(column, cells): (&Column, Vec<Cell<'_>>)| {
            let spelling = column.id.and_then(|id| self.format.spellings.get(&id));
            Builder { nesting, is_strict: self.format.is_strict, spelling }.build(&cells, column, 1)
        };
        let arrays = columns.iter().zip(cells).map(build).try_collect()?;
        RecordBatch::try_new_with_options(
            Column::schema(columns),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )
    }

    fn decode_csv(&self, records: &[csv::StringRecord], columns: &[Column]) -> Result<RecordBatch, ArrowError> {
        let null = if let Syntax::Csv(csv) = &self.format.syntax { csv.null.as_str() } else { "" };
        let cells = self.positions(columns).into_iter().zip(columns).map(|(at, column)| {
            let is_null = |text: &str| text == null || (!column.data_type().is_string() && text.trim().is_empty());
            records.iter().map(|record| record.get(at).filter(|text| !is_null(text))).collect()
        });
        self.batch(columns, cells.collect(), records.len(), Nesting::Flat)
    }

    fn decode(&self, chunk: &str, columns: &[Column]) -> Result<RecordBatch, ArrowError> {
        if let Syntax::JsonDocuments = self.format.syntax {
            return self.decode_json(&records::json_documents(chunk)?, columns, false);
        }
        let positions = self.positions(columns);
        if let (Syntax::Delimited(syntax), 0) = (&self.format.syntax, self.format.footer_lines)
            && let Some(grid) = Grid::of(chunk, syntax)
        {
            let cells = positions.iter().map(|position| grid.column(*position, syntax)).collect();
            return self.batch(columns, cells, grid.rows(), Nesting::Delimited(syntax));
        }
        let mut lines = records::lines(chunk);
        lines.truncate(lines.len().saturating_sub(self.format.footer_lines));
        match &self.format.syntax {
            Syntax::Delimited(syntax) => {
                let cells = syntax.fields(&lines, &positions, self.ids.len());
                self.batch(columns, cells, lines.len(), Nesting::Delimited(syntax))
            }
            Syntax::OpenCsv { separator, quote, escape } => {
                let records =
                    lines.iter().map(|line| records::open_csv(line, *separator, *quote, *escape)).collect_vec();
                let cells = positions
                    .iter()
                    .map(|at| records.iter().map(|record| record.get(*at).map(String::as_str)).collect());
                self.batch(columns, cells.collect(), lines.len(), Nesting::Flat)
            }
            other => {
                lines.retain(|line| !line.trim().is_empty());
                self.decode_json(&lines, columns, matches!(other, Syntax::JsonLines { ignores_malformed: true }))
            }
        }
    }

    fn decode_json(
        &self,
        objects: &[&str],
        columns: &[Column],
        ignores_malformed: bool,
    ) -> Result<RecordBatch, ArrowError> {
        let keys = self.layout.names.iter().map(|column| column.names[0].as_str()).collect_vec();
        let (positions, mut members) = (self.positions(columns), vec![None; keys.len()]);
        let mut cells = vec![Vec::with_capacity(objects.len()); columns.len()];
        for object in objects {
            match cells::json_members(object, &keys, &mut members) {
                Ok(Some(key)) if self.format.refuses_other_keys => {
                    return Err(failure(format!(
                        "it has the key \"{key}\", which its first rows do not; name the keys with the option columns"
                    )));
                }
                Err(error) if !ignores_malformed => return Err(error),
                _ => cells.iter_mut().zip(&positions).for_each(|(cells, at)| cells.push(members[*at])),
            }
        }
        self.batch(columns, cells, objects.len(), Nesting::Json { refuses_other_keys: self.format.refuses_other_keys })
    }
}

fn batches_from(
    mut next: impl FnMut() -> Result<Option<RecordBatch>, ArrowError> + Send + 'static,
) -> Batches<ArrowError> {
    Box::new(std::iter::from_fn(move || next().transpose()))
}

fn skip_line(text: &mut impl BufRead) -> std::io::Result<()> {
    let end = text.by_ref().bytes().find(|byte| matches!(byte, Ok(b'\n' | b'\r') | Err(_))).transpose()?;
    if end == Some(b'\r') && text.fill_buf()?.starts_with(b"\n") {
        text.consume(1);
    }
    Ok(())
}

/// The lines that start within `part`, whole.
async fn whole_lines(source: &Source, part: &Range<u64>) -> Result<Bytes> {
    let (from, mut overhang) = (part.start.saturating_sub(1), 64 << 10);
    let after_break =
        |bytes: &[u8], at: usize| Cursor::new(&bytes[at..]).skip_until(b'\n').ok().map(|skipped| at + skipped);
    loop {
        let to = source.size().min(part.end + overhang);
        let bytes = source.read(from..to).await?;
        let end = after_break(&bytes, (part.end - 1 - from) as usize).unwrap_or(bytes.len());
        if end < bytes.len() || to == source.size() {
            let start = if part.start == 0 { 0 } else { after_break(&bytes, 0).unwrap_or(end) };
            return Ok(bytes.slice(start.min(end)..end));
        } else if overhang > MAX_LINE_BYTES {
            return Err(source.damaged("it has a line of over 64 MiB"));
        }
        overhang *= 16;
    }
}

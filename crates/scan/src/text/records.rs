//! Cuts text into records and fields.

use std::io::{Chain, Read};

use arrow::error::ArrowError;
use csv::{ReaderBuilder, StringRecord};
use serde_json::value::RawValue;

use super::cells::Cell;
use super::{failure, not_utf8};

/// A line ends at a line feed, a carriage return, or both.
pub(super) fn lines(chunk: &str) -> Vec<&str> {
    let lines = chunk.split_terminator('\n');
    if chunk.contains('\r') {
        return lines.flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r')).collect();
    }
    lines.collect()
}

#[derive(Clone, Debug)]
pub struct Delimited {
    /// For fields, then for each level within one. All are ASCII.
    pub separators: Vec<u8>,
    pub null: String,
    pub escape: Option<u8>,
    pub last_takes_rest: bool,
}

impl Delimited {
    /// At most `limit` pieces, of which the last has the rest.
    pub(super) fn split<'a>(
        &self,
        text: &'a str,
        depth: usize,
        mut limit: usize,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let (separator, escape, mut rest) = (self.separators.get(depth).copied(), self.escape, Some(text));
        std::iter::from_fn(move || {
            let (text, mut is_escaped) = (rest.take()?, false);
            let mut is_separator = |byte| {
                let was_escaped = std::mem::replace(&mut is_escaped, false);
                is_escaped = !was_escaped && Some(byte) == escape;
                !was_escaped && Some(byte) == separator
            };
            limit = limit.checked_sub(1)?;
            let end = if limit == 0 { None } else { text.bytes().position(&mut is_separator) };
            rest = end.map(|end| &text[end + 1..]);
            Some(&text[..end.unwrap_or(text.len())])
        })
    }

    pub(super) fn cell<'a>(&self, text: &'a str) -> Cell<'a> {
        (text != self.null).then_some(text)
    }

    /// For each of `positions`, its cell in each line. A short line ends in NULLs.
    pub(super) fn fields<'a>(&self, lines: &[&'a str], positions: &[usize], width: usize) -> Vec<Vec<Cell<'a>>> {
        let needed = positions.iter().max().map_or(0, |last| last + 1);
        let (mut cells, mut fields) = (vec![Vec::with_capacity(lines.len()); positions.len()], Vec::new());
        for line in lines {
            fields.clear();
            fields.extend(self.split(line, 0, if self.last_takes_rest { width } else { usize::MAX }).take(needed));
            cells
                .iter_mut()
                .zip(positions)
                .for_each(|(cells, at)| cells.push(fields.get(*at).and_then(|text| self.cell(text))));
        }
        cells
    }
}

/// A field whose quote is never closed is left out, as it is in Hive.
pub(super) fn open_csv(line: &str, separator: char, quote: char, escape: char) -> Vec<String> {
    let (mut fields, mut field, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        let is_inside = is_quoted || !field.is_empty();
        match character {
            _ if character == quote => match characters.next_if(|next| is_inside && *next == quote) {
                Some(_) => field.push(quote),
                None => is_quoted = !is_quoted,
            },
            _ if character == escape => {
                field.extend(characters.next_if(|next| is_inside && [quote, escape].contains(next)))
            }
            _ if character == separator && !is_quoted => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.extend((!is_quoted && !line.is_empty()).then_some(field));
    fields
}

/// The objects in a text, whether they stand in arrays or by themselves.
pub(super) fn json_documents(text: &str) -> Result<Vec<&str>, ArrowError> {
    let mut objects = Vec::new();
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        match document.map_err(|error| failure(format!("it is not valid JSON: {error}")))?.get() {
            array if array.starts_with('[') => {
                objects.extend(super::cells::json_items(array)?.into_iter().map(|item| item.unwrap_or("{}")))
            }
            object => objects.push(object),
        }
    }
    Ok(objects)
}

#[derive(Clone, Debug)]
pub struct Csv {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Without one, a quote within quotes is doubled.
    pub escape: Option<u8>,
    pub null: String,
    pub has_header: bool,
    /// A spreadsheet saves an empty row as a line of separators.
    pub skips_empty_rows: bool,
    /// Whether to take every line break for the end of a record. If one is not, the read fails.
    pub is_splittable: bool,
}

/// It follows the text as one more line. If it does not come out as one, a quote was left open.
const END_MARK: &str = "\n\0end\0";

impl Csv {
    fn parser<R: Read>(&self, text: R) -> csv::Reader<R> {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(self.delimiter).escape(self.escape);
        builder.quoting(self.quote.is_some()).quote(self.quote.unwrap_or(b'"')).from_reader(text)
    }

    /// The records of a sample that are not empty, after its first `skipped` lines.
    pub fn records<'a>(&self, text: &'a str, skipped: usize) -> impl Iterator<Item = StringRecord> + use<'a> {
        let mut text = text.as_bytes();
        (0..skipped).try_for_each(|_| super::skip_line(&mut text)).ok();
        self.parser(text).into_records().map_while(Result::ok).filter(|record| !is_empty(record))
    }

    pub fn has_row_of_separators(&self, text: &str, skipped: usize) -> bool {
        let is_separator = |byte| byte == self.delimiter;
        text.lines().skip(skipped).any(|line| !line.is_empty() && line.bytes().all(is_separator))
    }

    /// How many lines of `text` stand before one of the records that [`Self::records`] gave for it.
    pub fn lines_before(&self, text: &str, skipped: usize, record: &StringRecord) -> usize {
        let mut rest = text.as_bytes();
        (0..skipped).try_for_each(|_| super::skip_line(&mut rest)).ok();
        let start = text.len() - rest.len() + record.position().map_or(0, |position| position.byte() as usize);
        lines(text.get(..start).unwrap_or_default()).len()
    }

    pub(super) fn reader<R: Read>(&self, text: R, is_start: bool, width: usize, is_part: bool) -> CsvReader<R> {
        let parser = self.parser(text.chain(END_MARK.as_bytes()));
        CsvReader {
            parser,
            syntax: self.clone(),
            awaits_header: is_start && self.has_header,
            width,
            is_part,
            has_ended: false,
        }
    }
}

fn is_empty(record: &StringRecord) -> bool {
    record.as_slice().trim().is_empty()
}

/// A header's names: trimmed, none of them empty, and no two alike.
pub fn header_names(header: &StringRecord) -> Vec<String> {
    let (mut names, mut taken) = (Vec::new(), std::collections::HashMap::<String, usize>::new());
    for (position, name) in header.iter().map(str::trim).enumerate() {
        let mut name = if name.is_empty() { format!("column{position}") } else { name.to_owned() };
        while let Some(repeats) = taken.get_mut(&name.to_lowercase()) {
            *repeats += 1;
            name = format!("{name}_{repeats}");
        }
        taken.insert(name.to_lowercase(), 0);
        names.push(name);
    }
    names
}

pub(super) struct CsvReader<R> {
    parser: csv::Reader<Chain<R, &'static [u8]>>,
    syntax: Csv,
    awaits_header: bool,
    width: usize,
    is_part: bool,
    has_ended: bool,
}

impl<R: Read> CsvReader<R> {
    pub fn next_batch(&mut self, rows: usize) -> Result<Option<Vec<StringRecord>>, ArrowError> {
        let (mut batch, mut record) = (Vec::new(), StringRecord::new());
        while batch.len() < rows && !self.has_ended {
            let has_record = self.parser.read_record(&mut record).map_err(|error| match error.kind() {
                csv::ErrorKind::Utf8 { .. } => not_utf8(),
                _ => failure(error),
            })?;
            if record.as_slice() == &END_MARK[1..] {
                self.has_ended = true;
            } else if !has_record || record.as_slice().ends_with(END_MARK) {
                return Err(self.misfit("a quote is never closed".to_owned()));
            } else if self.is_blank(&record) || std::mem::take(&mut self.awaits_header) {
                continue;
            } else if record.len() < self.width || record.iter().skip(self.width).any(|extra| !extra.trim().is_empty())
            {
                let start: String = record.get(0).unwrap_or_default().chars().take(40).collect();
                return Err(self.misfit(format!(
                    "the row that starts with {start:?} has {} fields, not {}",
                    record.len(),
                    self.width
                )));
            } else {
                batch.push(record.clone());
            }
        }
        Ok(Some(batch).filter(|batch| !batch.is_empty()))
    }

    fn is_blank(&self, record: &StringRecord) -> bool {
        let is_row = record.len() >= self.width && (self.width == 1 || !self.syntax.skips_empty_rows);
        is_empty(record) && (self.awaits_header || !is_row)
    }

    fn misfit(&self, cause: String) -> ArrowError {
        let advice = if self.is_part { "; if its fields hold line breaks, add parallel => false" } else { "" };
        failure(format!("{cause}{advice}"))
    }
}

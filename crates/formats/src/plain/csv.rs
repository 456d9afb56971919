//! Works out a CSV file's separator, title, header and types from its start.

use std::cmp::Reverse;

use arrow::datatypes::{DataType, Field};
use csv::StringRecord;
use itertools::Itertools;
use lakemoor_core::{Error, Result, time_patterns};
use lakemoor_scan::{Csv, Spelling, Syntax, TextFormat, header_names};

use super::{PlainRead, Shape, guess};

/// Of two that fit equally well, the comma is the likelier to be part of the values.
const SEPARATORS: [u8; 4] = *b";\t|,";
const RECORDS_FOR_SEPARATOR: usize = 200;
const MAX_TITLE_ROWS: usize = 10;

fn byte_option(read: &PlainRead, key: &str) -> Result<Option<Option<u8>>> {
    match read.options.text(key).map(str::as_bytes) {
        None => Ok(None),
        Some([]) if key != "delim" => Ok(Some(None)),
        Some(b"\\t") => Ok(Some(Some(b'\t'))),
        Some([byte]) if !b"\r\n".contains(byte) => Ok(Some(Some(*byte))),
        Some(_) => Err(Error::invalid(format!("option \"{key}\" must be one ASCII character"))),
    }
}

/// The number of fields that most records have, and the share of them that do, in percent.
fn usual_width(records: &[StringRecord]) -> (usize, usize) {
    let counts = records.iter().map(StringRecord::len).counts();
    counts
        .into_iter()
        .max_by_key(|(width, count)| (*count, *width))
        .map_or((0, 0), |(width, count)| (width, count * 100 / records.len()))
}

fn filled(record: &StringRecord) -> impl Iterator<Item = &str> {
    record.iter().map(str::trim).filter(|field| !field.is_empty())
}

fn is_all_words(record: &StringRecord) -> bool {
    filled(record).all(|field| guess::usual_type(&[field]).is_none() && !guess::fit_decimal_comma(&[field]))
}

/// How many records stand above the header. Rows are passed over only for the sake of one that is surely a header.
fn title_rows(records: &[StringRecord]) -> usize {
    let (width, _) = usual_width(records);
    let is_title =
        |record: &&StringRecord| record.len() < width || filled(record).count() == 1 && !record[0].trim().is_empty();
    let count = records.iter().take(MAX_TITLE_ROWS).take_while(is_title).count();
    let is_header = records.get(count).is_some_and(|header| width > 1 && is_all_words(header));
    let is_plainly_short =
        records[..count].iter().all(|title| filled(title).count() == 1 && (width > 2 || title.len() < width));
    if is_header && (is_plainly_short || records.get(count + 1).is_some_and(|row| !is_all_words(row))) {
        count
    } else {
        0
    }
}

pub(super) fn shape(read: &PlainRead, sample: &str, is_whole: bool, location: &str) -> Result<Shape> {
    let options = &read.options;
    let skip = options
        .text("skip")
        .map(|skip| skip.parse().map_err(|_| Error::invalid("option \"skip\" must be a number of lines")))
        .transpose()?;
    let declared = sample
        .lines()
        .next()
        .and_then(|line| line.trim_matches(['"', '\r']).strip_prefix("sep="))
        .filter(|separator| separator.len() == 1);
    let mut header_lines = skip.unwrap_or(declared.iter().len());
    let quote = byte_option(read, "quote")?.unwrap_or(Some(b'"'));
    let mut csv = Csv {
        delimiter: b',',
        quote,
        escape: byte_option(read, "escape")?.flatten().filter(|escape| Some(*escape) != quote),
        null: options.string("nullstr").unwrap_or_default(),
        has_header: true,
        skips_empty_rows: options.flag("skip_empty_rows").unwrap_or(true),
        is_splittable: false,
    };
    let fit = |delimiter: &u8| {
        let records = Csv { delimiter: *delimiter, ..csv.clone() }
            .records(sample, header_lines)
            .take(RECORDS_FOR_SEPARATOR)
            .collect_vec();
        let titles = title_rows(&records);
        let (width, share) = usual_width(&records[titles..]);
        (width > 1).then_some((share, Reverse(titles), width))
    };
    let given = byte_option(read, "delim")?.flatten().or(declared.map(|separator| separator.as_bytes()[0]));
    csv.delimiter = given
        .or_else(|| {
            SEPARATORS
                .iter()
                .enumerate()
                .filter_map(|(at, separator)| Some((fit(separator)?, Reverse(at), *separator)))
                .max()
                .map(|(.., separator)| separator)
        })
        .unwrap_or(b',');

    let mut records = csv.records(sample, header_lines).collect_vec();
    records.truncate(records.len() - usize::from(!is_whole && records.len() > 1));
    let titles = if skip.is_none() && options.flag("header") != Some(false) {
        title_rows(&records[..records.len().min(RECORDS_FOR_SEPARATOR)])
    } else {
        0
    };
    if titles > 0 {
        header_lines = csv.lines_before(sample, header_lines, &records[titles]);
        (read.notify)(format!("{location}: the text above the header is left out; skip => 0 reads it"));
    }
    if csv.skips_empty_rows
        && options.flag("skip_empty_rows").is_none()
        && csv.has_row_of_separators(sample, header_lines)
    {
        (read.notify)(format!(
            "{location}: rows without any value are left out; skip_empty_rows => false reads them as NULLs"
        ));
    }
    let records = &records[titles..];
    csv.is_splittable =
        options.flag("parallel") != Some(false) && !records.iter().any(|record| record.as_slice().contains('\n'));
    let columns = Columns { read, csv: &csv, records };
    let has_header =
        options.flag("header").unwrap_or_else(|| records.first().is_some_and(|first| columns.has_header(first)));
    let (fields, spellings) = columns.fields(has_header)?.into_iter().unzip();
    let text = TextFormat { header_lines, ..TextFormat::new(Syntax::Csv(Csv { has_header, ..csv }), true) };
    Ok(Shape { fields, spellings, text: Some(text), is_by_position: !has_header || read.columns.is_some() })
}

struct Columns<'a> {
    read: &'a PlainRead,
    csv: &'a Csv,
    records: &'a [StringRecord],
}

impl Columns<'_> {
    fn values<'a>(&self, records: &'a [StringRecord], position: usize) -> Vec<&'a str> {
        records
            .iter()
            .filter_map(|record| record.get(position))
            .filter(|text| *text != self.csv.null)
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .collect()
    }

    /// The first row is data only if it looks like the rest, and the rest is not all words.
    fn has_header(&self, first: &StringRecord) -> bool {
        let is_typed = |values: &[&str]| {
            let is_date = guess::time_type("", values, &[]).map_or(true, |kind| kind.is_some());
            !values.is_empty() && (guess::usual_type(values).is_some() || guess::fit_decimal_comma(values) || is_date)
        };
        let some = &self.records[..self.records.len().min(RECORDS_FOR_SEPARATOR)];
        let rest = if some.len() > 1 { &some[1..] } else { some };
        let is_given_as_text = |position: &usize| {
            self.read
                .columns
                .iter()
                .any(|columns| columns.get(*position).is_some_and(|column| column.data_type().is_string()))
        };
        let typed = (0..first.len())
            .filter(|position| !is_given_as_text(position) && is_typed(&self.values(rest, *position)))
            .collect_vec();
        let is_named = self
            .read
            .columns
            .iter()
            .flatten()
            .zip(first)
            .any(|(column, name)| column.name().eq_ignore_ascii_case(name.trim()));
        is_named
            || typed.is_empty() && self.read.columns.is_none()
            || typed.iter().any(|position| !is_typed(&self.values(some, *position)))
    }

    fn fields(&self, has_header: bool) -> Result<Vec<(Field, Option<Spelling>)>> {
        let Some(first) = self.records.first() else {
            return Ok(self.read.columns.iter().flatten().map(|column| (column.clone(), None)).collect());
        };
        let rows = &self.records[usize::from(has_header)..];
        let mut names = match &self.read.columns {
            Some(columns) => columns.iter().map(|column| column.name().clone()).collect(),
            None if has_header => header_names(first),
            None => (0..first.len()).map(|position| format!("column{position}")).collect(),
        };
        let values = (0..names.len()).map(|position| self.values(rows, position)).collect_vec();
        // A separator at the end of every line makes no column.
        while self.read.columns.is_none()
            && has_header
            && names.len() > 1
            && first[names.len() - 1].trim().is_empty()
            && values[names.len() - 1].is_empty()
        {
            names.pop();
        }
        let has_comma = self.has_decimal_comma(&values)?;
        names.iter().zip(&values).map(|(name, values)| self.column(name, values, has_comma)).collect()
    }

    fn has_decimal_comma(&self, columns: &[Vec<&str>]) -> Result<bool> {
        let shows_it = |values: &Vec<&str>| {
            let is_plain = self.csv.delimiter == b';' || !guess::may_be_thousands(values);
            values.iter().any(|text| text.contains(',')) && guess::fit_decimal_comma(values) && is_plain
        };
        match self.read.options.text("decimal_separator") {
            None => Ok(self.csv.delimiter != b',' && columns.iter().any(shows_it)),
            Some(separator @ ("," | ".")) => Ok(separator == ","),
            Some(_) => Err(Error::invalid("option \"decimal_separator\" must be '.' or ','")),
        }
    }

    fn column(&self, name: &str, values: &[&str], has_comma: bool) -> Result<(Field, Option<Spelling>)> {
        let read = self.read;
        let given = read
            .columns
            .iter()
            .flatten()
            .chain(&read.types)
            .find(|given| given.name().eq_ignore_ascii_case(name))
            .map(Field::data_type);
        let patterns = ["timestampformat", "dateformat"]
            .iter()
            .filter_map(|key| read.options.text(key))
            .map(time_patterns::from_strftime);
        let patterns: Vec<_> = patterns.try_collect()?;
        let is_text = given.map_or(read.is_on("all_varchar"), |given| !given.is_numeric() && !given.is_temporal());
        let is_separated = values.iter().any(|text| text.contains([',', '.']));
        let usual = guess::usual_type(values);
        let time = match &usual {
            _ if is_text || values.is_empty() => None,
            // A pattern such as %Y%m%d makes dates of what would be numbers.
            Some(_) => patterns
                .iter()
                .any(|pattern| time_patterns::parse(values[0], pattern).is_some())
                .then(|| guess::time_type(name, values, &patterns)),
            None => Some(guess::time_type(name, values, &patterns)),
        };
        let (kind, spelling) = match time.transpose()?.flatten() {
            _ if is_text => (DataType::Utf8, None),
            Some((kind, spelling)) => (kind, Some(spelling)),
            None if has_comma && is_separated && guess::fit_decimal_comma(values) => {
                (DataType::Float64, Some(Spelling::DecimalComma))
            }
            None if given.is_none() && matches!(usual, Some(DataType::Int64 | DataType::Float64)) => {
                (usual.unwrap_or(DataType::Utf8), Some(Spelling::GuessedNumber))
            }
            None if let (None, None, Some(value)) = (given, &usual, guess::spoiled_number(values)) => {
                let value: String = value.chars().take(40).collect();
                (read.notify)(format!(
                    "{}: column \"{name}\" is read as text, since {value:?} is not a plain number",
                    read.paths[0]
                ));
                (DataType::Utf8, None)
            }
            None => (usual.unwrap_or(DataType::Utf8), None),
        };
        Ok((Field::new(name, given.cloned().unwrap_or(kind), true), spelling))
    }
}

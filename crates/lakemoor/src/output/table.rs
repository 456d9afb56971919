//! A table for people. On a terminal it is fitted to the width, and in the shell a long one loses its middle.

use std::collections::VecDeque;
use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, ContentLineStyle, Row, Width, presets};
use unicode_width::UnicodeWidthStr;

const ROWS_AT_EACH_END: usize = 20;
/// Rather than make a column narrower than this, leave some out.
const NARROWEST: usize = 16;
/// A column's border and its padding.
const FRAME: usize = 3;
const GAP: &str = "…";

pub struct Table {
    schema: SchemaRef,
    /// The terminal's, if the output is one.
    width: Option<usize>,
    shortens: bool,
    head: Vec<RecordBatch>,
    tail: VecDeque<RecordBatch>,
    rows: usize,
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Table {
    pub fn new(schema: SchemaRef, width: Option<usize>, shortens: bool) -> Self {
        Self { schema, width, shortens, head: Vec::new(), tail: VecDeque::new(), rows: 0 }
    }

    pub fn add(&mut self, batch: RecordBatch) {
        let rows = batch.num_rows();
        let in_head = if self.shortens { rows.min(ROWS_AT_EACH_END.saturating_sub(self.rows)) } else { rows };
        self.head.extend((in_head > 0).then(|| batch.slice(0, in_head)));
        self.tail.extend((in_head.max(rows.saturating_sub(ROWS_AT_EACH_END))..rows).map(|row| batch.slice(row, 1)));
        self.tail.drain(..self.tail.len().saturating_sub(ROWS_AT_EACH_END));
        self.rows += rows;
    }

    pub fn write(self, out: &mut impl Write) -> Result<(), ArrowError> {
        let fields = self.schema.fields();
        let header: Vec<_> = fields.iter().map(|field| printable(field.name())).collect();
        let (head, tail) = (cells(&self.head)?, cells(&self.tail)?);
        let widest = |column: usize| {
            head.iter()
                .chain(&tail)
                .chain([&header])
                .flat_map(|row| row[column].lines())
                .map(str::width)
                .max()
                .unwrap_or(0)
                .max(1)
        };
        let needed: Vec<_> = (0..fields.len()).map(widest).collect();
        // A number that is cut short would read as another number.
        let least: Vec<_> = fields
            .iter()
            .zip(&needed)
            .map(|(field, needed)| if field.data_type().is_primitive() { *needed } else { NARROWEST.min(*needed) })
            .collect();
        let shown = self.width.map_or(fields.len(), |width| columns_that_fit(&least, width));
        let widths = self.width.map_or(needed.clone(), |width| {
            share_width(&needed[..shown], &least[..shown], width.saturating_sub(frame(shown, fields.len())))
        });

        // A few rows may wrap, as a plan or a CREATE TABLE does. Many are cut to one line each.
        let wraps = self.width.is_none() || self.rows <= 3;
        let row = |cells: &Vec<String>| {
            let mut row =
                Row::from(cells[..shown].iter().map(String::as_str).chain((shown < fields.len()).then_some(GAP)));
            if !wraps {
                row.max_height(1);
            }
            row
        };
        let mut table = comfy_table::Table::new();
        let solid = ContentLineStyle::new('│', '│', '│');
        table.load_style(presets::UTF8_FULL_CONDENSED.header_lines(solid).content_lines(solid));
        table
            .set_content_arrangement(ContentArrangement::Disabled)
            .set_truncation_indicator(GAP)
            .set_header(row(&header));
        let gap = (head.len() + tail.len() < self.rows).then(|| vec!["⋮".to_owned(); fields.len()]);
        table.add_rows(head.iter().chain(&gap).chain(&tail).map(row));
        for ((column, field), (width, needed)) in table.column_iter_mut().zip(fields).zip(widths.iter().zip(&needed)) {
            column.set_cell_alignment(if field.data_type().is_numeric() {
                CellAlignment::Right
            } else {
                CellAlignment::Left
            });
            if width < needed {
                column.set_constraint(ColumnConstraint::Absolute(Width::Fixed(
                    u16::try_from(width + 2).unwrap_or(u16::MAX),
                )));
            }
        }
        let rows_shown =
            gap.map(|_| format!(" ({} shown; .all shows them all)", head.len() + tail.len())).unwrap_or_default();
        let columns_shown = if shown < fields.len() {
            format!(", {} ({shown} shown)", counted(fields.len(), "column"))
        } else {
            String::new()
        };
        Ok(writeln!(out, "{table}\n{}{rows_shown}{columns_shown}", counted(self.rows, "row"))?)
    }
}

fn cells<'a>(batches: impl IntoIterator<Item = &'a RecordBatch>) -> Result<Vec<Vec<String>>, ArrowError> {
    let options = FormatOptions::new()
        .with_null("NULL")
        .with_timestamp_format(Some("%F %T%.f"))
        .with_timestamp_tz_format(Some("%F %T%.f%:z"));
    let mut rows = Vec::new();
    for batch in batches {
        let formatters = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options))
            .collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            rows.push(
                formatters
                    .iter()
                    .map(|formatter| Ok(printable(&formatter.value(row).try_to_string()?)))
                    .collect::<Result<_, ArrowError>>()?,
            );
        }
    }
    Ok(rows)
}

/// Data must not steer the terminal.
fn printable(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut shown, c| {
        if c.is_control() && c != '\n' {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
        shown
    })
}

/// The width of the borders, with the column that stands for those left out.
fn frame(shown: usize, all: usize) -> usize {
    1 + FRAME * shown + if shown < all { FRAME + 1 } else { 0 }
}

fn columns_that_fit(least: &[usize], width: usize) -> usize {
    let used = least.iter().scan(0, |used, own| Some(*used + own).inspect(|sum| *used = *sum));
    let fitting = (1..).zip(used).filter(|(shown, used)| used + frame(*shown, least.len()) <= width).last();
    fitting.map_or(least.len().min(1), |(shown, _)| shown)
}

/// Narrows the widest columns first.
fn share_width(needed: &[usize], least: &[usize], available: usize) -> Vec<usize> {
    let capped = |cap: usize| needed.iter().zip(least).map(move |(needed, least)| cap.clamp(*least, *needed));
    capped((0..=available).rev().find(|cap| capped(*cap).sum::<usize>() <= available).unwrap_or(0)).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, StringArray};

    use super::*;

    #[test]
    fn a_wide_and_long_result_fits_every_terminal_and_says_what_is_left_out() {
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..1000));
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values((0..1000).map(|_| "\u{1b}[2J日本語".repeat(9))));
        let batch =
            RecordBatch::try_from_iter((0..30).map(|at| (format!("c{at}"), [&numbers, &texts][at % 2].clone())))
                .unwrap();
        for width in 30..130 {
            let mut table = Table::new(batch.schema(), Some(width), true);
            (0..10).for_each(|piece| table.add(batch.slice(piece * 100, 100)));
            let mut shown = Vec::new();
            table.write(&mut shown).unwrap();
            let shown = String::from_utf8(shown).unwrap();
            let (grid, footer) = shown.trim_end().rsplit_once('\n').unwrap();
            assert!(grid.lines().all(|line| line.width() <= width) && grid.lines().count() == 45, "{shown}");
            assert!(
                grid.contains(" 999 ")
                    && !grid.contains('\u{1b}')
                    && footer.starts_with("1000 rows (40 shown")
                    && footer.contains("30 columns")
            );
        }
    }
}

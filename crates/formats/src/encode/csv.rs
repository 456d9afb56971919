//! RFC 4180. NULL is an empty field and empty text is `""`, which Arrow's own writer cannot tell apart.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;

use super::Encoder;

#[derive(Clone, Copy)]
pub struct CsvStyle {
    pub delimiter: u8,
    /// Whether text that a spreadsheet would run as a formula gets an apostrophe in front.
    pub escapes_formulas: bool,
    /// Whether a NULL that is alone in its row is `""`. Readers pass over an empty line.
    pub fills_empty_lines: bool,
}

impl CsvStyle {
    pub const PLAIN: Self = Self { delimiter: b',', escapes_formulas: false, fills_empty_lines: false };

    fn write_field(
        self,
        out: &mut impl Write,
        position: usize,
        text: Option<&str>,
        is_text: bool,
    ) -> std::io::Result<()> {
        if position > 0 {
            out.write_all(&[self.delimiter])?;
        }
        let Some(text) = text else { return Ok(()) };
        let is_formula = self.escapes_formulas && is_text && text.starts_with(['=', '+', '-', '@', '\t', '\r']);
        if is_formula
            || text.is_empty()
            || text.bytes().any(|byte| byte == self.delimiter || matches!(byte, b'"' | b'\n' | b'\r'))
        {
            return write!(out, "\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""));
        }
        out.write_all(text.as_bytes())
    }

    pub fn write_header(self, out: &mut impl Write, schema: &Schema) -> Result<(), ArrowError> {
        let mut names = schema.fields().iter().map(|field| field.name()).enumerate();
        names.try_for_each(|(position, name)| self.write_field(out, position, Some(name), true))?;
        Ok(out.write_all(b"\n")?)
    }

    pub fn write_rows(self, out: &mut impl Write, batch: &RecordBatch) -> Result<(), ArrowError> {
        let encoders = batch.columns().iter().map(|column| Encoder::new(column)).collect::<Result<Vec<_>, _>>()?;
        let mut text = String::new();
        let null = (self.fills_empty_lines && encoders.len() == 1).then_some("");
        for row in 0..batch.num_rows() {
            for (position, (encoder, column)) in encoders.iter().zip(batch.columns()).enumerate() {
                self.write_field(
                    out,
                    position,
                    encoder.plain(row, &mut text)?.or(null),
                    !column.data_type().is_numeric(),
                )?;
            }
            out.write_all(b"\n")?;
        }
        Ok(())
    }
}

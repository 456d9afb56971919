//! RFC 4180. NULL is an empty field and empty text is `""`, which Arrow's own writer cannot tell apart.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;

use super::json::Encoder;

fn write_field(out: &mut impl Write, position: usize, text: Option<&str>) -> std::io::Result<()> {
    if position > 0 {
        out.write_all(b",")?;
    }
    match text {
        Some(text) if text.is_empty() || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) => {
            write!(out, "\"{}\"", text.replace('"', "\"\""))
        }
        text => out.write_all(text.unwrap_or_default().as_bytes()),
    }
}

pub fn write_header(out: &mut impl Write, schema: &Schema) -> Result<(), ArrowError> {
    schema
        .fields()
        .iter()
        .enumerate()
        .try_for_each(|(position, field)| write_field(out, position, Some(field.name())))?;
    Ok(out.write_all(b"\n")?)
}

pub fn write_rows(out: &mut impl Write, batch: &RecordBatch) -> Result<(), ArrowError> {
    let encoders = batch.columns().iter().map(|column| Encoder::new(column)).collect::<Result<Vec<_>, _>>()?;
    let mut text = String::new();
    for row in 0..batch.num_rows() {
        for (position, encoder) in encoders.iter().enumerate() {
            write_field(out, position, encoder.plain(row, &mut text)?)?;
        }
        out.write_all(b"\n")?;
    }
    Ok(())
}

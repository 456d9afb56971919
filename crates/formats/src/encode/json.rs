//! JSON that loses nothing. Arrow's own writer turns NaN into null and refuses maps whose keys are not text.

use std::io::Write;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

type Result<T = ()> = std::result::Result<T, ArrowError>;

static STRICT: FormatOptions<'static> = FormatOptions::new().with_display_error(false);

/// Writes each row as an object, or as an array.
pub struct JsonRows {
    separator: &'static str,
    has_names: bool,
    has_written: bool,
}

impl JsonRows {
    pub fn divided_by(separator: &'static str) -> Self {
        Self { separator, has_names: true, has_written: false }
    }

    pub fn as_arrays() -> Self {
        Self { has_names: false, ..Self::divided_by(",") }
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    pub fn write(&mut self, out: &mut impl Write, batch: &RecordBatch) -> Result {
        let shape = match self.has_names {
            true => Shape::object(batch.schema_ref().fields(), batch.columns())?,
            false => Shape::Tuple(batch.columns().iter().map(|values| Encoder::new(values)).collect::<Result<_>>()?),
        };
        let encoder = Encoder { nulls: None, shape };
        let mut scratch = String::new();
        for row in 0..batch.num_rows() {
            if std::mem::replace(&mut self.has_written, true) {
                out.write_all(self.separator.as_bytes())?;
            }
            encoder.write(out, row, &mut scratch)?;
        }
        Ok(())
    }
}

pub struct Encoder<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    /// Numbers and booleans.
    Bare(ArrayFormatter<'a>),
    Quoted(ArrayFormatter<'a>),
    /// Each key is already JSON, with its colon.
    Object(Vec<(String, Encoder<'a>)>),
    Tuple(Vec<Encoder<'a>>),
    List(Vec<usize>, Box<Encoder<'a>>),
    Map(Vec<usize>, Box<[Encoder<'a>; 2]>),
}

impl<'a> Shape<'a> {
    fn object(fields: &arrow::datatypes::Fields, arrays: &'a [arrow::array::ArrayRef]) -> Result<Self> {
        let members = fields.iter().zip(arrays).map(|(field, values)| {
            Ok((format!("{}:", serde_json::Value::from(&**field.name())), Encoder::new(values)?))
        });
        members.collect::<Result<_>>().map(Self::Object)
    }
}

impl<'a> Encoder<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let offsets = |offsets: &[i32]| offsets.iter().map(|offset| *offset as usize).collect();
        let list = |offsets, values: &'a arrow::array::ArrayRef| {
            Ok::<_, ArrowError>(Shape::List(offsets, Box::new(Self::new(values)?)))
        };
        let shape = match array.data_type() {
            DataType::Struct(fields) => Shape::object(fields, array.as_struct().columns())?,
            DataType::List(_) => {
                list(offsets(array.as_list::<i32>().value_offsets()), array.as_list::<i32>().values())?
            }
            DataType::LargeList(_) => list(
                array.as_list::<i64>().value_offsets().iter().map(|offset| *offset as usize).collect(),
                array.as_list::<i64>().values(),
            )?,
            DataType::FixedSizeList(_, length) => list(
                (0..=array.len()).map(|row| row * *length as usize).collect(),
                array.as_fixed_size_list().values(),
            )?,
            DataType::Map(..) => {
                let map = array.as_map();
                Shape::Map(offsets(map.value_offsets()), Box::new([Self::new(map.keys())?, Self::new(map.values())?]))
            }
            kind if kind.is_numeric() || *kind == DataType::Boolean => {
                Shape::Bare(ArrayFormatter::try_new(array, &STRICT)?)
            }
            _ => Shape::Quoted(ArrayFormatter::try_new(array, &STRICT)?),
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    /// A value as text without quotes, or as JSON if it is nested. `None` for NULL.
    pub fn plain<'t>(&self, row: usize, text: &'t mut String) -> Result<Option<&'t str>> {
        text.clear();
        match &self.shape {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => return Ok(None),
            Shape::Bare(formatter) | Shape::Quoted(formatter) => formatter.value(row).write(text)?,
            _ => {
                let mut json = Vec::new();
                self.write(&mut json, row, text)?;
                *text = String::from_utf8_lossy(&json).into_owned();
            }
        }
        Ok(Some(text))
    }

    fn write(&self, out: &mut impl Write, row: usize, scratch: &mut String) -> Result {
        let quoted = |out: &mut _, text: Option<&str>| serde_json::to_writer(out, &text).map_err(std::io::Error::from);
        match &self.shape {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => out.write_all(b"null")?,
            Shape::Quoted(_) => quoted(out, self.plain(row, scratch)?)?,
            Shape::Bare(_) => out.write_all(match self.plain(row, scratch)?.unwrap_or_default() {
                "NaN" => b"\"NaN\"",
                "inf" => b"\"Infinity\"",
                "-inf" => b"\"-Infinity\"",
                number => number.as_bytes(),
            })?,
            Shape::Object(members) => delimited(out, b"{}", members, |out, (key, value)| {
                out.write_all(key.as_bytes())?;
                value.write(out, row, scratch)
            })?,
            Shape::Tuple(members) => delimited(out, b"[]", members, |out, value| value.write(out, row, scratch))?,
            Shape::List(offsets, items) => {
                delimited(out, b"[]", offsets[row]..offsets[row + 1], |out, item| items.write(out, item, scratch))?
            }
            Shape::Map(offsets, pair) => delimited(out, b"{}", offsets[row]..offsets[row + 1], |out, entry| {
                quoted(out, pair[0].plain(entry, scratch)?)?;
                out.write_all(b":")?;
                pair[1].write(out, entry, scratch)
            })?,
        }
        Ok(())
    }
}

fn delimited<W: Write, T>(
    out: &mut W,
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut W, T) -> Result,
) -> Result {
    out.write_all(&brackets[..1])?;
    for (position, item) in items.into_iter().enumerate() {
        out.write_all(if position > 0 { b"," } else { b"" })?;
        write(out, item)?;
    }
    Ok(out.write_all(&brackets[1..])?)
}

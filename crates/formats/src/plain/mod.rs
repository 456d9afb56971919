//! Files that belong to no table: `read_parquet` and its like, and `COPY ... TO`.

mod copy;
mod csv;
mod guess;
mod json;
mod paths;
mod widen;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakemoor_catalog::partition_pairs;
use lakemoor_core::options::OptionType::{Flag, Text};
use lakemoor_core::options::{OptionSpec, Options, option};
use lakemoor_core::{Error, Notify, Result, names};
use lakemoor_scan::{Column, FileFormat, FileTable, Layout, Spelling, StoredFile, TextFormat, file_columns};
use lakemoor_storage::{FileInfo, Storage};

pub use self::copy::{COPY_OPTIONS, Export};
use self::widen::wider;
use crate::columns::{TableColumns, UUID, noting};
use crate::file_list::{FileList, HIVE_NULL, ListedFiles, data_file, partition_values};

type PartitionValues = Vec<Option<String>>;

const CONCURRENT_SAMPLES: usize = 16;
/// Types are guessed from this much of a text file.
const SAMPLE_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlainFormat {
    Parquet,
    Orc,
    Avro,
    Csv,
    Json,
}

impl PlainFormat {
    /// `columns` and `types` are not among these, as they are not text.
    pub fn options(self) -> Vec<OptionSpec> {
        let common = [option("hive_partitioning", Flag), option("union_by_name", Flag), option("filename", Flag)];
        let csv = [
            option("header", Flag),
            option("delim", Text).or("sep"),
            option("quote", Text),
            option("escape", Text),
            option("skip", Text),
            option("nullstr", Text),
            option("all_varchar", Flag),
            option("dateformat", Text),
            option("timestampformat", Text),
            option("decimal_separator", Text),
            option("skip_empty_rows", Flag),
            option("parallel", Flag),
        ];
        [&common[..], if self == Self::Csv { &csv } else { &[] }].concat()
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Json)
    }

    /// By a file's name, which may end in that of a compression. `None` if it has no extension, or another.
    fn of(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        name.rsplit('/').next()?.rsplit('.').take(2).find_map(|extension| match extension {
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            "orc" => Some(Self::Orc),
            "avro" => Some(Self::Avro),
            "csv" | "tsv" | "psv" | "tab" | "txt" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            _ => None,
        })
    }

    fn stored(self) -> FileFormat {
        match self {
            Self::Parquet => FileFormat::Parquet,
            Self::Orc => FileFormat::Orc,
            Self::Avro => FileFormat::Avro,
            Self::Csv | Self::Json => FileFormat::Text,
        }
    }
}

pub struct PlainRead {
    pub format: PlainFormat,
    pub paths: Vec<String>,
    pub options: Options,
    /// All the columns, in order, in place of those that would be guessed.
    pub columns: Option<Vec<Field>>,
    /// The types of some of them.
    pub types: Vec<Field>,
    pub storage: Storage,
    pub notify: Notify,
}

/// What one file turned out to hold.
#[derive(Default)]
struct Shape {
    fields: Vec<Field>,
    /// For each field.
    spellings: Vec<Option<Spelling>>,
    text: Option<TextFormat>,
    is_by_position: bool,
}

/// If one file shows that a column has a decimal comma, `2.000` is two thousand in the others too.
fn share_decimal_comma(shapes: &mut [Shape]) {
    let columns = shapes.iter().flat_map(|shape| shape.fields.iter().zip(&shape.spellings));
    let shown = columns
        .filter(|(_, spelling)| **spelling == Some(Spelling::DecimalComma))
        .map(|(field, _)| field.name().clone())
        .unique()
        .collect_vec();
    for (field, spelling) in shapes.iter_mut().flat_map(|shape| shape.fields.iter().zip(&mut shape.spellings)) {
        if shown.iter().any(|name| names::same_ignoring_case(name, field.name())) {
            *spelling = Some(Spelling::DecimalComma);
        }
    }
}

impl PlainRead {
    fn is_on(&self, flag: &str) -> bool {
        self.options.flag(flag) == Some(true)
    }

    async fn shape(&self, file: &FileInfo) -> Result<Shape> {
        let stored = StoredFile::listed(file, self.format.stored());
        if !self.format.is_text() {
            let field = |column: &Column| match Field::clone(&column.field) {
                field if column.is_uuid => noting(field.with_data_type(DataType::Utf8), UUID, true),
                field => field,
            };
            let fields = file_columns(&self.storage, &stored).await?.iter().map(field).collect();
            return Ok(Shape { fields, ..Shape::default() });
        }
        let (sample, is_whole) = lakemoor_scan::sample_text(&self.storage, &stored, SAMPLE_BYTES).await?;
        let shape = if self.format == PlainFormat::Csv {
            csv::shape(self, &sample, is_whole, &file.location)
        } else {
            json::shape(self, &sample, is_whole)
        };
        shape.map_err(|error| error.context(format!("cannot read {}", file.location)))
    }

    /// The shapes of the first files, as many as decide the columns.
    async fn shapes(&self, files: &[FileInfo]) -> Result<Vec<Shape>> {
        let wanted = match self.format {
            _ if self.is_on("union_by_name") => files.len(),
            // One file may be too short to show a column's type, or to have every key.
            PlainFormat::Csv | PlainFormat::Json => CONCURRENT_SAMPLES,
            _ => 1,
        };
        stream::iter(files.iter().take(wanted).map(|file| self.shape(file)).collect_vec())
            .buffered(CONCURRENT_SAMPLES)
            .try_collect()
            .await
    }

    fn fields(&self, shapes: &[Shape]) -> Result<Vec<Field>> {
        let mut fields = Vec::<Field>::new();
        for shape in shapes {
            let may_add = fields.is_empty() || self.is_on("union_by_name") || self.format == PlainFormat::Json;
            for field in &shape.fields {
                match fields.iter_mut().find(|known| names::same_ignoring_case(known.name(), field.name())) {
                    Some(known) if !std::ptr::eq(shape, &shapes[0]) => {
                        known.set_data_type(wider(known.data_type(), field.data_type()))
                    }
                    _ if may_add => fields.push(field.clone()),
                    _ => {}
                }
            }
        }
        for field in fields.iter_mut().filter(|field| self.format.is_text() && field.data_type().is_null()) {
            field.set_data_type(DataType::Utf8);
        }
        for given in &self.types {
            let missing = Error::not_found(format!(
                "option \"types\" names the column \"{}\", which the file lacks",
                given.name()
            ))
            .suggest(given.name(), fields.iter().map(Field::name));
            fields
                .iter_mut()
                .find(|field| names::same_ignoring_case(field.name(), given.name()))
                .ok_or(missing)?
                .set_data_type(given.data_type().clone());
        }
        Ok(fields)
    }

    /// The keys in the files' folders, and each file's values.
    fn partitions(&self, files: &[FileInfo]) -> Result<(Vec<Field>, Vec<PartitionValues>)> {
        let pairs = |file: &FileInfo| {
            partition_pairs(file.location.rsplit_once('/').map_or("", |(folders, _)| folders))
                .collect::<std::collections::BTreeMap<_, _>>()
        };
        let all = files.iter().map(pairs).collect_vec();
        let odd = all.iter().position(|pairs| !pairs.keys().eq(all[0].keys()));
        match (self.options.flag("hive_partitioning"), odd) {
            (Some(true), Some(odd)) => {
                return Err(Error::invalid(format!(
                    "{} and {} are not in folders with the same keys",
                    files[0].location, files[odd].location
                )));
            }
            (Some(false), _) | (None, Some(_)) => return Ok((Vec::new(), vec![Vec::new(); files.len()])),
            _ => {}
        }
        let value = |text: &String| Some(text.clone()).filter(|text| text != HIVE_NULL && text != "NULL");
        let values = all.iter().map(|pairs| pairs.values().map(value).collect_vec()).collect_vec();
        let key = |(position, name): (usize, &String)| {
            let kind = guess::usual_type(&values.iter().filter_map(|row| row[position].as_deref()).collect_vec());
            Field::new(
                name,
                kind.filter(|kind| kind.is_integer() || kind.is_temporal()).unwrap_or(DataType::Utf8),
                true,
            )
        };
        Ok((all[0].keys().enumerate().map(key).collect(), values))
    }

    /// `zone` is the session's time zone.
    pub async fn open(self, zone: &str) -> Result<impl FileTable + use<>> {
        let files = paths::expand(&self.storage, &self.paths, self.format).await?;
        let mut shapes = self.shapes(&files).await?;
        share_decimal_comma(&mut shapes);
        let mut fields = self.fields(&shapes)?;
        if fields.is_empty() {
            return Err(Error::invalid(format!("cannot read {}: it is empty", files[0].location))
                .hint("Name its columns with the option columns."));
        }
        let (mut keys, mut values) = self.partitions(&files)?;
        if self.is_on("filename") {
            keys.push(Field::new("filename", DataType::Utf8, true));
            values.iter_mut().zip(&files).for_each(|(values, file)| values.push(Some(file.location.clone())));
        }
        // Where the files have a key as a column too, their values count.
        let is_new = |key: &Field| {
            key.name() == "filename" || !fields.iter().any(|field| names::same_ignoring_case(field.name(), key.name()))
        };
        let (stored, new) = (fields.len(), keys.iter().positions(is_new).collect_vec());
        let values = values
            .iter()
            .map(|values| new.iter().map(|at| values[*at].clone()).collect())
            .collect::<Vec<PartitionValues>>();
        fields.extend(new.iter().map(|at| keys[*at].clone()));
        let columns = TableColumns::new(&fields, zone)?;
        let layouts = shapes.iter().map(|shape| Arc::new(self.layout(shape, &columns, stored))).collect_vec();
        let usual = &layouts[shapes.iter().position(|shape| !shape.fields.is_empty()).unwrap_or(0)];
        let data = files.iter().enumerate().map(|(at, file)| {
            data_file(StoredFile::listed(file, self.format.stored()), layouts.get(at).unwrap_or(usual))
        });
        let keys = columns.columns[stored..].to_vec();
        let list = FileList::new(data.collect(), keys.clone(), partition_values(&keys, &values)?);
        Ok(ListedFiles { columns: columns.columns, list: Arc::new(list), storage: self.storage })
    }

    /// The first `stored` of `columns` are in the files.
    fn layout(&self, shape: &Shape, columns: &TableColumns, stored: usize) -> Layout {
        let spelling = |(field, spelling): (&Field, &Option<Spelling>)| {
            let column = &columns.columns[columns.position(field.name()).ok()?];
            Some((column.id?, spelling.clone().filter(|_| !column.data_type().is_string())?))
        };
        let spellings = shape.fields.iter().zip(&shape.spellings).filter_map(spelling).collect();
        Layout {
            names: columns.names[..stored].to_vec(),
            is_by_position: shape.is_by_position,
            needs_every_column: !self.is_on("union_by_name"),
            trusts_orc_calendar: true,
            text: shape.text.clone().map(|text| Arc::new(TextFormat { spellings, ..text })),
        }
    }
}

//! Tables and files outside any catalog: `iceberg_scan`, `read_csv` and their like.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::Expr;
use lakemoor_catalog::{Entry, TableFormat};
use lakemoor_core::options::{Options, RawValue};
use lakemoor_core::{Error, Result, mask_urls};
use lakemoor_formats::Version;
use lakemoor_formats::iceberg::IcebergTable;
use lakemoor_formats::plain::{PlainFormat, PlainRead};
use lakemoor_storage::{Storage, local_path};

use crate::planning::Planning;
use crate::sql::parse_type_name;
use crate::tables::{Arguments, OpenTable};

#[derive(Clone)]
enum Reader {
    Table(TableFormat),
    Files(PlainFormat),
}

const READERS: [(&str, Reader); 12] = [
    ("iceberg_scan", Reader::Table(TableFormat::Iceberg)),
    ("delta_scan", Reader::Table(TableFormat::Delta)),
    ("paimon_scan", Reader::Table(TableFormat::Paimon)),
    ("hudi_scan", Reader::Table(TableFormat::Hudi)),
    ("read_parquet", Reader::Files(PlainFormat::Parquet)),
    ("read_orc", Reader::Files(PlainFormat::Orc)),
    ("read_avro", Reader::Files(PlainFormat::Avro)),
    ("read_csv", Reader::Files(PlainFormat::Csv)),
    ("read_json", Reader::Files(PlainFormat::Json)),
    ("read_csv_auto", Reader::Files(PlainFormat::Csv)),
    ("read_json_auto", Reader::Files(PlainFormat::Json)),
    ("read_ndjson", Reader::Files(PlainFormat::Json)),
];

pub(crate) fn path_functions() -> impl Iterator<Item = &'static str> {
    READERS.iter().map(|(name, _)| *name)
}

/// With `~` for the home folder.
pub(crate) fn checked_location(location: &str) -> Result<String> {
    // A question mark is also a wildcard.
    let (address, query) = location.split_once('?').unwrap_or((location, ""));
    let is_query = query.split('/').next().is_some_and(|start| start.contains('='));
    if local_path(location).is_none() && (is_query || mask_urls(address) != address) {
        return Err(Error::invalid("a location cannot hold a user, a password or a query")
            .hint("Put credentials into a storage secret."));
    }
    let in_home = location.strip_prefix("~/").zip(std::env::home_dir());
    Ok(in_home.map_or(location.to_owned(), |(rest, home)| format!("{}/{rest}", home.display())))
}

impl Planning {
    pub(crate) async fn open_path(&self, function: &str, arguments: Arguments) -> Result<OpenTable> {
        let function = function.to_lowercase();
        let reader = READERS.iter().find(|(name, _)| *name == function).map(|(_, reader)| reader.clone());
        let paths = self
            .paths(arguments.location.as_ref())
            .ok_or_else(|| Error::invalid(format!("{function} needs a location, in single quotes")))?;
        let paths = paths.iter().map(|path| checked_location(path)).collect::<Result<Vec<_>>>()?;
        let provider = match (reader, &paths[..]) {
            (Some(Reader::Table(format)), [location]) => {
                self.open_folder(&function, format, location, arguments).await?
            }
            (Some(Reader::Files(format)), [_, ..]) if arguments.version.is_none() => {
                self.open_files(format, paths, arguments).await?
            }
            (Some(Reader::Files(_)), [_, ..]) => return Err(Error::invalid("plain files have no versions")),
            _ => return Err(Error::invalid(format!("{function} needs one location"))),
        };
        Ok(OpenTable { path: vec![function], provider })
    }

    fn paths(&self, argument: Option<&Expr>) -> Option<Vec<String>> {
        match self.constant(argument?).ok()? {
            ScalarValue::List(list) => {
                let texts = arrow::compute::cast(&list.value(0), &DataType::Utf8).ok()?;
                texts.as_string::<i32>().iter().map(|text| text.map(str::to_owned)).collect()
            }
            one => Some(vec![one.try_as_str()??.to_owned()]),
        }
    }

    async fn open_folder(
        &self,
        function: &str,
        format: TableFormat,
        location: &str,
        arguments: Arguments,
    ) -> Result<Arc<dyn TableProvider>> {
        let (storage, version) = (self.storage_for(location), arguments.version.unwrap_or(Version::Current));
        let mut relocate = false;
        for (name, value) in &arguments.named {
            match (format == TableFormat::Iceberg && name.eq_ignore_ascii_case("relocate"), self.constant(value)) {
                (true, Ok(ScalarValue::Boolean(Some(flag)))) => relocate = flag,
                _ => {
                    return Err(Error::invalid(format!("{function} cannot take this argument \"{name}\""))
                        .hint("The only option is iceberg_scan's relocate => true."));
                }
            }
        }
        if format == TableFormat::Iceberg {
            return Ok(self.scan(
                location,
                Arc::new(IcebergTable::at(storage, location, relocate, &version, &self.time_zone).await?),
            ));
        }
        let opened =
            lakemoor_formats::open(Entry::folder(format, location, storage)?, &version, &self.time_zone, &|files| {
                self.scan(location, files)
            })
            .await;
        opened.map_err(|error| error.context(format!("table {location}")))
    }

    async fn open_files(
        &self,
        format: PlainFormat,
        paths: Vec<String>,
        arguments: Arguments,
    ) -> Result<Arc<dyn TableProvider>> {
        let (label, storage, notify) = (paths[0].clone(), self.storage_for(&paths[0]), self.session.notify.clone());
        let mut read =
            PlainRead { format, paths, options: Options::default(), columns: None, types: Vec::new(), storage, notify };
        for (name, value) in &arguments.named {
            match name.to_lowercase().as_str() {
                "columns" if format.is_text() => read.columns = Some(self.typed_columns(name, value)?),
                "types" if format.is_text() => read.types = self.typed_columns(name, value)?,
                _ => read.options.set(
                    &format.options(),
                    name,
                    RawValue::One(self.constant(value)?.to_string().into()),
                )?,
            }
        }
        Ok(self.scan(&label, Arc::new(read.open(&self.time_zone).await?)))
    }

    fn typed_columns(&self, option: &str, value: &Expr) -> Result<Vec<Field>> {
        let malformed = || Error::invalid(format!("option \"{option}\" must have the form {{'name': 'TYPE', ...}}"));
        let Expr::Dictionary(entries) = value else { return Err(malformed()) };
        let column = |entry: &datafusion::sql::sqlparser::ast::DictionaryField| {
            let spelled = self.constant(&entry.value)?;
            let spelled = spelled.try_as_str().flatten().ok_or_else(malformed)?;
            // A cast has no spelling for a map, nor the one of `DESCRIBE` for a struct.
            match lakemoor_formats::parse_type(spelled) {
                nested if nested.data_type().is_nested() => Ok(nested.with_name(&entry.key.value)),
                _ => Ok(Field::new(&entry.key.value, self.data_type(parse_type_name(spelled)?)?, true)),
            }
        };
        entries.iter().map(column).collect()
    }

    /// The storage secret with the longest matching scope, or else `[storage]` and the default chain.
    pub(crate) fn storage_for(&self, location: &str) -> Storage {
        let (session, user) = (&self.session, self.session.user());
        let secrets = session.secrets();
        let best = secrets
            .iter()
            .filter_map(|secret| Some((secret.covers(location)?, secret)))
            .max_by_key(|(length, _)| *length);
        best.map_or(&user.default_storage, |(_, secret)| &secret.storage)
            .open(&session.engine.cache, &user.guard, &session.notify)
            .counted_in(self.record.io.clone())
    }
}

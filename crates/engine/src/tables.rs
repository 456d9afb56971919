//! Opens what a query names in `FROM`: tables, their versions, their metadata tables, and `iceberg_scan`.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr};
use lakemoor_catalog::{Purpose, TableEntry};
use lakemoor_core::{Error, ErrorKind, Result, TableName, mask_urls, names};
use lakemoor_formats::iceberg::{IcebergTable, MetadataTable, Version};
use lakemoor_registry::NamedCatalog;
use lakemoor_scan::ScanProvider;
use lakemoor_storage::Storage;

use crate::catalogs::{INFORMATION_SCHEMA, Mounted};
use crate::information_schema::InformationSchema;
use crate::planning::Planning;
use crate::scratch::memory_table;
use crate::sql::{AS_OF_TIMESTAMP, AS_OF_VERSION};

pub(crate) const ICEBERG_SCAN: &str = "iceberg_scan";

/// A table as a query names it. `FOR ... AS OF` has become one of the arguments.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct TableRequest {
    pub parts: Vec<String>,
    pub arguments: Vec<FunctionArg>,
    pub is_function: bool,
}

pub(crate) struct OpenTable {
    /// Its catalog, its schema's levels and its name, exactly.
    pub path: Vec<String>,
    pub provider: Arc<dyn TableProvider>,
}

pub(crate) fn path_of(catalog: &str, name: &TableName) -> Vec<String> {
    [&[catalog.to_owned()], &name.namespace.0[..], std::slice::from_ref(&name.name)].concat()
}

#[derive(Default)]
struct Arguments {
    location: Option<String>,
    relocate: bool,
    version: Option<Version>,
}

impl Planning {
    pub async fn open_table(&self, request: &TableRequest) -> Result<OpenTable> {
        let arguments = self.arguments(request)?;
        if request.is_function {
            return self.open_path(arguments).await;
        }
        let session = &self.session;
        let in_memory = |path, provider| match arguments.version {
            None => Ok(OpenTable { path, provider }),
            Some(_) => Err(Error::invalid(format!("{} has no versions", request.parts.join(".")))),
        };
        if let [catalog @ .., schema, view] = &request.parts[..]
            && catalog.len() < 2
            && schema.eq_ignore_ascii_case(INFORMATION_SCHEMA)
        {
            let catalogs = catalog
                .first()
                .map_or_else(|| Ok(session.catalogs()), |name| session.catalog(name).map(|catalog| vec![catalog]))?;
            return in_memory(
                request.parts.clone(),
                Arc::new(InformationSchema::new(session.clone(), catalogs, view)?),
            );
        }
        match session.locate_table(&request.parts).await? {
            (Mounted::External(catalog), name) => {
                self.open_in_catalog(&catalog, &name, &arguments.version.unwrap_or(Version::Current)).await
            }
            (Mounted::System, name) => {
                let rows = session.system_table(&name.name)?;
                in_memory(request.parts.clone(), memory_table(rows.schema(), vec![rows])?)
            }
            (Mounted::Scratch, name) => {
                in_memory(path_of(Mounted::Scratch.name(), &name), session.scratch_table(&name.name)?.1.provider()?)
            }
        }
    }

    /// Loads a table's current entry, with its storage requests counted for this statement.
    pub async fn load(&self, catalog: &NamedCatalog, name: &TableName) -> Result<(TableName, TableEntry)> {
        let (name, entry) = catalog.load(name, Purpose::Data, &self.session.notify).await?;
        Ok((name, TableEntry { storage: entry.storage.counted_in(self.record.io.clone()), ..entry }))
    }

    async fn open_in_catalog(
        &self,
        catalog: &NamedCatalog,
        wanted: &TableName,
        version: &Version,
    ) -> Result<OpenTable> {
        let suffixed = wanted.name.rsplit_once('$').and_then(|(base, suffix)| {
            Some((base, MetadataTable::ALL.into_iter().find(|(name, _)| suffix.eq_ignore_ascii_case(name))?))
        });
        let (mut name, entry) =
            self.load(catalog, &suffixed.map_or(wanted.clone(), |(base, _)| wanted.namespace.table(base))).await?;
        let label = format!("{}.{name}", catalog.name());
        let in_context = |error: Error| error.context(format!("table {label}"));
        let table = IcebergTable::new(entry, version, &self.time_zone).map_err(in_context)?;
        let provider = match suffixed {
            None => Arc::new(ScanProvider::new(label.clone(), Arc::new(table), self.scans.clone())),
            Some((_, (suffix, kind))) => {
                name.name += &format!("${suffix}");
                let rows = kind.read(&table).await.map_err(in_context)?;
                memory_table(rows.schema(), vec![rows])?
            }
        };
        Ok(OpenTable { path: path_of(catalog.name(), &name), provider })
    }

    async fn open_path(&self, arguments: Arguments) -> Result<OpenTable> {
        let location = arguments
            .location
            .ok_or_else(|| Error::invalid(format!("{ICEBERG_SCAN} needs a table's folder or its metadata file")))?;
        if location.contains("://") && !location.starts_with("file:") && mask_urls(&location) != location {
            return Err(Error::invalid("a location cannot hold a user, a password or a query")
                .hint("Put credentials into a storage secret."));
        }
        let version = arguments.version.unwrap_or(Version::Current);
        let table =
            IcebergTable::at(self.storage_for(&location), &location, arguments.relocate, &version, &self.time_zone)
                .await?;
        Ok(OpenTable {
            path: vec![ICEBERG_SCAN.into()],
            provider: Arc::new(ScanProvider::new(location, Arc::new(table), self.scans.clone())),
        })
    }

    /// The storage secret with the longest matching scope, or else `[storage]` and the default chain.
    fn storage_for(&self, location: &str) -> Storage {
        let (session, engine) = (&self.session, &self.session.engine);
        let secrets = session.secrets();
        let best = secrets
            .iter()
            .filter_map(|secret| Some((secret.covers(location)?, secret)))
            .max_by_key(|(length, _)| *length);
        best.map_or(&engine.default_storage, |(_, secret)| &secret.storage)
            .open(&engine.cache, &session.notify)
            .counted_in(self.record.io.clone())
    }

    fn arguments(&self, request: &TableRequest) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for argument in &request.arguments {
            let (name, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if arguments.location.is_none() => ("", value),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
                | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg: FunctionArgExpr::Expr(value), .. } => {
                    (name.value.as_str(), value)
                }
                _ => {
                    return Err(Error::invalid(format!(
                        "{ICEBERG_SCAN} takes a location and, if need be, relocate => true"
                    )));
                }
            };
            let value = self.constant(value).map_err(|_| {
                Error::invalid(format!("{value} is not a valid constant"))
                    .hint("A location, a branch or a tag goes in single quotes.")
            })?;
            let text = value.try_as_str().flatten().map(str::to_owned);
            match (name, &value) {
                ("", _) => arguments.location = text,
                (AS_OF_VERSION, _) => {
                    arguments.version = Some(text.map_or_else(|| snapshot_id(&value), |name| Ok(Version::Ref(name)))?)
                }
                (AS_OF_TIMESTAMP, _) => arguments.version = Some(self.instant(&value)?),
                (name, ScalarValue::Boolean(Some(flag))) if names::same_ignoring_case(name, "relocate") => {
                    arguments.relocate = *flag
                }
                (name, _) => {
                    return Err(Error::invalid(format!("{ICEBERG_SCAN} cannot take this argument \"{name}\""))
                        .hint("Its only option is relocate => true."));
                }
            }
        }
        Ok(arguments)
    }

    fn instant(&self, value: &ScalarValue) -> Result<Version> {
        match value.cast_to(&DataType::Timestamp(TimeUnit::Microsecond, Some(self.time_zone.clone()))) {
            Ok(ScalarValue::TimestampMicrosecond(Some(micros), _)) if !value.data_type().is_numeric() => {
                Ok(Version::AsOf(micros.div_euclid(1000)))
            }
            _ => Err(Error::invalid(format!("FOR TIMESTAMP AS OF needs a timestamp, not {value}"))),
        }
    }
}

fn snapshot_id(value: &ScalarValue) -> Result<Version> {
    match value {
        ScalarValue::Int64(Some(id)) => Ok(Version::Snapshot(*id)),
        _ => Err(Error::new(
            ErrorKind::Invalid,
            format!("FOR VERSION AS OF needs a snapshot id, or a branch or tag in quotes, not {value}"),
        )),
    }
}

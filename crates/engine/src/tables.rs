//! Opens what a query names in `FROM`: tables, their versions, their metadata tables, and views.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr};
use lakemoor_catalog::{Entry, Purpose};
use lakemoor_core::{Error, ErrorKind, Result, TableName};
use lakemoor_formats::Version;
use lakemoor_formats::iceberg::{IcebergTable, MetadataTable};
use lakemoor_registry::NamedCatalog;
use lakemoor_scan::{FileTable, ScanProvider};

use crate::catalogs::{INFORMATION_SCHEMA, Mounted};
use crate::information_schema::InformationSchema;
use crate::listing::Listing;
use crate::planning::Planning;
use crate::scratch::memory_table;
use crate::sql::{AS_OF_TIMESTAMP, AS_OF_VERSION};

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
pub(crate) struct Arguments {
    pub location: Option<Expr>,
    pub version: Option<Version>,
    pub named: Vec<(String, Expr)>,
}

impl Planning {
    pub async fn open_table(&self, request: &TableRequest) -> Result<OpenTable> {
        let arguments = self.arguments(request)?;
        if request.is_function {
            return self.open_path(&request.parts.concat(), arguments).await;
        } else if let Some(origin) = &self.origin {
            let (catalog, name) = origin.locate(&self.session, &request.parts)?;
            return self.open_in_catalog(&catalog, &name, &Version::Current).await;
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
            let catalogs = match catalog {
                [name] => vec![session.reach_catalog(name).await?],
                _ => session.catalogs(),
            };
            let catalogs = catalogs.into_iter().map(|catalog| self.listing(catalog)).collect();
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

    /// All of a statement's listings of one catalog see the same snapshot.
    fn listing(&self, catalog: Mounted) -> Listing {
        self.listings.lock().entry(catalog.name().to_owned()).or_insert_with(|| catalog.into()).clone()
    }

    /// Loads a table's current entry, with its storage requests counted for this statement.
    pub async fn load(&self, catalog: &Arc<NamedCatalog>, name: &TableName) -> Result<(TableName, Entry)> {
        let (name, mut entry) = match self.record.control.writes() {
            true => catalog.load(name, Purpose::Data, &self.session.notify).await?,
            false => catalog.load_to_read(name, &self.session.notify).await?,
        };
        entry.storage().into_iter().for_each(|storage| *storage = storage.counted_in(self.record.io.clone()));
        Ok((name, entry))
    }

    pub fn scan(&self, label: &str, files: Arc<dyn FileTable>) -> Arc<dyn TableProvider> {
        Arc::new(ScanProvider::new(label.to_owned(), files, self.scans.clone()))
    }

    async fn open_in_catalog(
        &self,
        catalog: &Arc<NamedCatalog>,
        wanted: &TableName,
        version: &Version,
    ) -> Result<OpenTable> {
        let suffixed = wanted.name.rsplit_once('$').and_then(|(base, suffix)| {
            Some((base, MetadataTable::ALL.into_iter().find(|(name, _)| suffix.eq_ignore_ascii_case(name))?))
        });
        let (mut name, entry) =
            self.load(catalog, &suffixed.map_or(wanted.clone(), |(base, _)| wanted.namespace.table(base))).await?;
        let label = format!("{}.{name}", catalog.name());
        let what = if let Entry::View(_) = entry { "view" } else { "table" };
        let opened = match (entry, suffixed) {
            (Entry::View(view), None) if *version == Version::Current => self.open_view(catalog, &name, view).await,
            (entry, None) => {
                lakemoor_formats::open(entry, version, &self.time_zone, &|files| self.scan(&label, files)).await
            }
            (entry, Some((_, (suffix, kind)))) => {
                name.name += &format!("${suffix}");
                let rows =
                    async { kind.read(&IcebergTable::new(entry.into_iceberg()?, version, &self.time_zone)?).await };
                rows.await.and_then(|rows| memory_table(rows.schema(), vec![rows]))
            }
        };
        Ok(OpenTable {
            path: path_of(catalog.name(), &name),
            provider: opened.map_err(|error| error.context(format!("{what} {label}")))?,
        })
    }

    fn arguments(&self, request: &TableRequest) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for argument in &request.arguments {
            let (name, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if arguments.location.is_none() => {
                    arguments.location = Some(value.clone());
                    continue;
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right })) => {
                    (left.to_string(), &**right)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
                | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg: FunctionArgExpr::Expr(value), .. } => {
                    (name.value.clone(), value)
                }
                _ => {
                    return Err(Error::invalid(format!(
                        "{} takes a location, and then options as name => value",
                        request.parts.concat()
                    )));
                }
            };
            let constant = || {
                self.constant(value).map_err(|_| {
                    Error::invalid(format!("{value} is not a valid constant"))
                        .hint("A branch or a tag goes in single quotes.")
                })
            };
            match name.as_str() {
                AS_OF_VERSION => {
                    let value = constant()?;
                    arguments.version = Some(
                        value
                            .try_as_str()
                            .flatten()
                            .map_or_else(|| snapshot_id(&value), |name| Ok(Version::Ref(name.to_owned())))?,
                    );
                }
                AS_OF_TIMESTAMP => arguments.version = Some(self.instant(&constant()?)?),
                _ => arguments.named.push((name, value.clone())),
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

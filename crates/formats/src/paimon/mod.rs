//! Apache Paimon. Buckets that hold one version of each key are scanned as they are, and only the others are merged.

mod manifest;
mod merge;
mod metadata;
mod partition;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::LogicalPlanBuilder;
use itertools::Itertools;
use lakemoor_catalog::FolderTable;
use lakemoor_core::{Error, Result};
use lakemoor_scan::{Column, DataFile, FileFormat, Layout, PositionDeletes, StoredFile};
use lakemoor_storage::{fingerprint, join};

use self::manifest::{Contents, FileEntry};
use self::merge::{KIND, Merge, SEQUENCE};
use self::metadata::Schema;
use crate::columns::{ID, noting};
use crate::file_list::{FileList, ListedFiles, data_file, partition_values};
use crate::{Scanner, Version};

/// With the ids that Paimon gives them.
fn version_fields() -> [Field; 2] {
    [(SEQUENCE, DataType::Int64, i32::MAX - 1), (KIND, DataType::Int8, i32::MAX - 2)]
        .map(|(name, kind, id)| noting(Field::new(name, kind, true), ID, id))
}

pub async fn open(
    table: FolderTable,
    version: &Version,
    zone: &str,
    scan: Scanner<'_>,
) -> Result<Arc<dyn TableProvider>> {
    let (snapshot, schema) = metadata::choose(&table, version).await?;
    schema.check_readable()?;
    let contents = match &snapshot {
        Some(snapshot) => {
            table.storage.cached(&table.location, fingerprint(snapshot), Contents::load(&table, snapshot)).await?
        }
        None => Arc::new(Contents { files: Vec::new(), vectors: HashMap::new() }),
    };
    let (direct, versioned) = divide(&schema, &contents.files);
    let files = Files::new(&table, &schema, &contents, zone).await?;
    let own_columns = &files.columns[..files.columns.len() - version_fields().len()];
    let direct_scan = scan(Arc::new(files.table(own_columns, &direct)?));
    if versioned.is_empty() {
        return Ok(direct_scan);
    }
    let read =
        |provider| LogicalPlanBuilder::scan("paimon", provider_as_source(provider), None).map_err(Error::internal);
    let merge = Merge { schema: &schema, columns: own_columns };
    let mut plan = merge.plan(read(scan(Arc::new(files.table(&files.columns, &versioned)?)))?)?;
    if !direct.is_empty() {
        plan = read(direct_scan)?.build().and_then(|direct| plan.union(direct)).map_err(Error::internal)?;
    }
    Ok(Arc::new(ViewTable::new(plan.build().map_err(Error::internal)?, None)))
}

/// The files that a batch read sees: those whose rows are final, and those that must be merged.
fn divide<'a>(schema: &Schema, files: &'a [FileEntry]) -> (Vec<&'a FileEntry>, Vec<&'a FileEntry>) {
    if schema.primary_keys.is_empty() {
        return (files.iter().collect(), Vec::new());
    }
    let has_vectors = schema.is_true("deletion-vectors.enabled");
    // Such a table shows a write only after compaction, which settles what it supersedes.
    let awaits_compaction = has_vectors || schema.option("merge-engine") == Some("first-row");
    let visible = files.iter().filter(|file| file.bucket >= 0 && !(awaits_compaction && file.level == 0));
    let buckets = visible.clone().into_group_map_by(|file| (&file.partition, file.bucket));
    // Above level 0, the files of one level share no key.
    let is_final = |files: &Vec<&FileEntry>| {
        files
            .iter()
            .all(|file| file.level > 0 && (has_vectors || file.level == files[0].level) && file.retractions == Some(0))
    };
    let finals: HashMap<_, _> = buckets.iter().map(|(bucket, files)| (*bucket, is_final(files))).collect();
    visible.partition(|file| finals[&(&file.partition, file.bucket)])
}

struct Files<'a> {
    table: &'a FolderTable,
    schema: &'a Schema,
    contents: &'a Contents,
    /// With the two that tell versions apart.
    columns: Vec<Column>,
    keys: Vec<Column>,
    /// By schema id.
    layouts: HashMap<i64, Arc<Layout>>,
    /// Every file's location by its name, where the folders' names cannot be told from the partitions' values.
    listed: Option<HashMap<String, String>>,
}

impl<'a> Files<'a> {
    async fn new(table: &'a FolderTable, schema: &'a Schema, contents: &'a Contents, zone: &str) -> Result<Self> {
        let columns = schema.columns(&version_fields(), zone)?;
        let mut layouts = HashMap::from([(schema.id, Arc::new(columns.layout(&[])))]);
        for id in contents.files.iter().map(|file| file.schema_id).filter(|id| *id != schema.id).unique().collect_vec()
        {
            layouts.insert(id, Arc::new(Schema::load(table, id).await?.columns(&version_fields(), zone)?.layout(&[])));
        }
        let keys =
            columns.at(&schema.partition_keys.iter().map(|key| columns.position(key)).collect::<Result<Vec<_>>>()?);
        let mut files = Self { table, schema, contents, columns: columns.columns, keys, layouts, listed: None };
        if contents.files.iter().any(|file| file.external_path.is_none() && files.folder(file).is_none()) {
            let all = table.storage.list_files(&table.location, None).await?.into_iter();
            files.listed = Some(
                all.map(|file| (file.name.rsplit('/').next().unwrap_or_default().to_owned(), file.location)).collect(),
            );
        }
        Ok(files)
    }

    fn value(&self, file: &FileEntry, position: usize) -> Option<Option<String>> {
        partition::value(&file.partition, position, self.keys.len(), self.keys[position].data_type())
    }

    /// `None` for values that writers spell in more than one way.
    fn folder(&self, file: &FileEntry) -> Option<String> {
        let is_plain =
            |text: &String| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let step = |(position, key): (usize, &Column)| {
            (key.data_type().is_integer() || key.data_type().is_string()).then_some(())?;
            Some(format!(
                "{}={}/",
                Some(key.field.name()).filter(|name| is_plain(name))?,
                self.value(file, position)?.filter(is_plain)?
            ))
        };
        let partition: String = self.keys.iter().enumerate().map(step).collect::<Option<_>>()?;
        Some(join(&self.table.location, &format!("{partition}bucket-{}", file.bucket)))
    }

    fn locate(&self, name: &str, external: Option<&String>, folder: Option<String>) -> Result<String> {
        let listed = || self.listed.as_ref()?.get(name).cloned();
        let location = external.cloned().or(folder.map(|folder| join(&folder, name))).or_else(listed);
        location.ok_or_else(|| Error::not_found(format!("its file {name} is not in {}", self.table.location)))
    }

    fn data_file(&self, file: &FileEntry) -> Result<DataFile> {
        let location = self.locate(&file.name, file.external_path.as_ref(), self.folder(file))?;
        let format = match file.name.rsplit('.').next() {
            Some("parquet") => FileFormat::Parquet,
            Some("orc") => FileFormat::Orc,
            Some("avro") => FileFormat::Avro,
            _ => return Err(Error::unsupported(format!("the format of {location} is not supported"))),
        };
        let mut data = data_file(
            StoredFile::immutable(location, format, file.size, Some(file.rows)),
            &self.layouts[&file.schema_id],
        );
        if let Some(vector) = self.contents.vectors.get(&file.name) {
            let is_beside = self.schema.is_true("index-file-in-data-file-dir");
            let folder = if is_beside { self.folder(file) } else { Some(join(&self.table.location, "index")) };
            let location = self.locate(&vector.name, vector.external_path.as_ref(), folder)?.into();
            data.deletes.positions.push(PositionDeletes::Vector { location, bytes: vector.bytes.clone() });
        }
        Ok(data)
    }

    fn table(&self, columns: &[Column], files: &[&FileEntry]) -> Result<ListedFiles> {
        let positions = self.keys.iter().positions(partition::is_decodable).collect_vec();
        let values = |file: &&FileEntry| {
            let values: Option<Vec<_>> = positions.iter().map(|position| self.value(file, *position)).collect();
            values.ok_or_else(|| Error::corrupt(format!("its manifests give {} a damaged partition", file.name)))
        };
        let keys = positions.iter().map(|position| self.keys[*position].clone()).collect_vec();
        let partitions = partition_values(&keys, &files.iter().map(values).collect::<Result<Vec<_>>>()?)?;
        let list = FileList::new(files.iter().map(|file| self.data_file(file)).try_collect()?, keys, partitions);
        Ok(ListedFiles { columns: columns.to_vec(), list: Arc::new(list), storage: self.table.storage.clone() })
    }
}

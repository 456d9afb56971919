//! Hive tables: folders of files, which are listed afresh for each statement.

mod partitions;
mod projection;
mod schema;
mod serde;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakemoor_catalog::{Descriptor, HiveEntry, Partition, PartitionFilter, partition_pairs};
use lakemoor_core::{Error, Result};
use lakemoor_scan::{Column, FileSet, FileTable, Pruner, StoredFile};
use lakemoor_storage::FileInfo;

use self::partitions::Filter;
use self::projection::Projection;
use crate::columns::TableColumns;
use crate::file_list::{FileList, data_file, refuse_local_target, refuse_streaming_sink};

const CONCURRENT_LISTINGS: usize = 64;

#[derive(Debug)]
pub struct HiveFiles {
    entry: HiveEntry,
    /// The partition keys come last.
    columns: TableColumns,
    data_columns: usize,
}

impl HiveFiles {
    pub async fn open(entry: HiveEntry, zone: &str) -> Result<Self> {
        let (columns, data_columns) = schema::columns(&entry, zone).await?;
        Ok(Self { entry, columns, data_columns })
    }

    fn keys(&self) -> &[Column] {
        &self.columns.columns[self.data_columns..]
    }

    async fn visible_files(&self, folder: &str) -> Result<Vec<FileInfo>> {
        if folder.is_empty() {
            return Err(Error::corrupt("the catalog gives it, or one of its partitions, no location"));
        }
        let mut files = self.entry.storage.list_files(folder, None).await?;
        refuse_streaming_sink(folder, &files)?;
        // Hive leaves empty files for empty buckets, and S3 clients leave them for folders.
        files.retain(|file| !file.is_hidden() && file.size > 0);
        Ok(files)
    }

    async fn data_files(&self, descriptor: &Descriptor) -> Result<Vec<FileInfo>> {
        let files = self.visible_files(&descriptor.location).await?;
        if !descriptor.input_format.ends_with("SymlinkTextInputFormat") {
            return Ok(files);
        }
        let mut targets = Vec::new();
        for manifest in files {
            let text = self.entry.storage.read(&manifest.location).await?;
            targets.extend(
                String::from_utf8_lossy(&text)
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty())
                    .map(str::to_owned),
            );
        }
        targets.iter().try_for_each(|target| refuse_local_target(&descriptor.location, target))?;
        let lookups = targets.iter().map(|target| self.entry.storage.file_info(target)).collect_vec();
        stream::iter(lookups).buffered(CONCURRENT_LISTINGS).try_collect().await
    }

    /// For a Spark table whose partitions are known only by their folders.
    async fn discover(&self, whole: Descriptor, filter: &Filter<'_>) -> Result<Vec<(Partition, Vec<FileInfo>)>> {
        let files = self.visible_files(&whole.location).await?;
        let values = |file: &FileInfo| {
            let pairs = partition_pairs(file.name.rsplit_once('/').map_or("", |(folders, _)| folders)).collect_vec();
            let value = |key: &Column| {
                Some(pairs.iter().find(|(name, _)| name.eq_ignore_ascii_case(key.field.name()))?.1.clone())
            };
            let outside = || Error::corrupt(format!("{} is in no partition's folder", file.location));
            self.keys().iter().map(value).collect::<Option<Vec<_>>>().ok_or_else(outside)
        };
        let values: Vec<_> = files.iter().map(values).try_collect()?;
        let kept = filter
            .keep(&values)?
            .into_iter()
            .zip(values.into_iter().zip(files))
            .filter_map(|(keep, file)| keep.then_some(file));
        let groups = kept.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
        Ok(groups.map(|(values, files)| (Partition { values, descriptor: whole.clone() }, files)).collect())
    }

    async fn partitions(&self, filter: &Filter<'_>) -> Result<Vec<(Partition, Vec<FileInfo>)>> {
        let table = &self.entry.table;
        let whole = Descriptor { location: table.location().to_owned(), ..table.descriptor.clone() };
        let is_set = |key: &str, value: &str| table.parameter(key).is_some_and(|own| own.eq_ignore_ascii_case(value));
        let partitions = if self.keys().is_empty() {
            vec![Partition { values: Vec::new(), descriptor: whole }]
        } else if is_set("projection.enabled", "true") {
            Projection { table, whole, filter }.partitions()?
        } else if serde::spark_provider(table).is_some() && !is_set("spark.sql.partitionProvider", "catalog") {
            return self.discover(whole, filter).await;
        } else {
            self.entry.partitions.list(filter).await?
        };
        let listings = partitions.into_iter().map(|partition| async move {
            let files = self.data_files(&partition.descriptor).await?;
            Ok::<_, Error>((partition, files))
        });
        stream::iter(listings.collect_vec()).buffered(CONCURRENT_LISTINGS).try_collect().await
    }
}

#[async_trait]
impl FileTable for HiveFiles {
    fn columns(&self) -> &[Column] {
        &self.columns.columns
    }

    async fn files(&self, pruner: &Pruner, used: &[usize]) -> Result<FileSet> {
        let (table, filter) = (&self.entry.table, Filter::new(self.keys(), pruner));
        let names = &self.columns.names[..self.data_columns];
        let (mut files, mut values, mut layouts) = (Vec::new(), Vec::new(), HashMap::new());
        for (partition, listed) in self.partitions(&filter).await? {
            let shape = Descriptor { location: String::new(), ..partition.descriptor };
            if !layouts.contains_key(&shape) {
                let (format, layout) = serde::layout(table, &shape, names)?;
                layouts.insert(shape.clone(), (format, Arc::new(layout)));
            }
            let (format, layout) = &layouts[&shape];
            files.extend(listed.iter().map(|file| data_file(StoredFile::listed(file, *format), layout)));
            values.extend(std::iter::repeat_n(partition.values, listed.len()));
        }
        let list = FileList::new(files, self.keys().to_vec(), filter.typed(&values)?);
        list.select(&self.entry.storage, pruner, used.iter().map(|position| &self.columns()[*position]))
    }
}

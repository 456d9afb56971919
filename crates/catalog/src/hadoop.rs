//! A warehouse folder with no service in front of it: folders are schemas, and those with metadata are tables.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, TableName};
use lakemoor_storage::{Storage, join, local_path};

use crate::locate::{metadata_file, version_of};
use crate::{
    CONCURRENT_LOOKUPS, Catalog, Change, CommitOutcome, Detail, Entry, IcebergMetadata, ListedTable, NewTable, Purpose,
    TableEntry, TableFormat,
};

pub struct HadoopCatalog {
    warehouse: String,
    storage: Storage,
}

impl HadoopCatalog {
    pub async fn open(warehouse: String, storage: Storage) -> Result<Self> {
        let exists = match local_path(&warehouse) {
            Some(path) => path.is_dir(),
            None => storage.list(&warehouse).await.map(|all| !(all.folders.is_empty() && all.files.is_empty()))?,
        };
        if !exists {
            return Err(Error::invalid(format!("there is no warehouse at {warehouse}"))
                .hint("Name the folder that holds the schemas' folders."));
        }
        Ok(Self { warehouse, storage })
    }

    /// `None` if a name would lead out of its folder.
    fn folder<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Option<String> {
        let step = |folder: String, name: &String| is_visible(name).then(|| join(&folder, name));
        names.into_iter().try_fold(self.warehouse.clone(), step)
    }

    async fn has_metadata(&self, folder: &str) -> Result<bool> {
        Ok(self.storage.list(&join(folder, "metadata")).await?.files.iter().any(|name| version_of(name).is_some()))
    }

    async fn is_paimon(&self, folder: &str) -> Result<bool> {
        Ok(self.storage.list(&join(folder, "schema")).await?.files.iter().any(|name| name.starts_with("schema-")))
    }

    /// `None` if the folder is no table.
    async fn format(&self, folder: &str) -> Result<Option<TableFormat>> {
        let inner = self.storage.list(folder).await?.folders;
        let has = |name: &str| inner.iter().any(|inner| inner == name);
        // A Delta or Hudi table may carry an Iceberg copy of its metadata, which can lag.
        Ok(match () {
            () if has("_delta_log") => Some(TableFormat::Delta),
            () if has(".hoodie") => Some(TableFormat::Hudi),
            () if has("schema") && self.is_paimon(folder).await? => Some(TableFormat::Paimon),
            () if has("metadata") && self.has_metadata(folder).await? => Some(TableFormat::Iceberg),
            () => None,
        })
    }

    /// The folders in a namespace, each with its format if it is a table.
    async fn children(&self, levels: &[String]) -> Result<Vec<ListedTable>> {
        let Some(folder) = self.folder(levels) else { return Ok(Vec::new()) };
        let mut names = self.storage.list(&folder).await?.folders;
        names.retain(|name| is_visible(name));
        let describe = |name: String| {
            let child = join(&folder, &name);
            async move {
                match self.format(&child).await {
                    // It passes for a schema, whose own listing then gives the notice.
                    Err(error) if error.kind == ErrorKind::Denied => Ok(ListedTable::new(name, None)),
                    format => Ok(ListedTable::new(name, format?)),
                }
            }
        };
        stream::iter(names).map(describe).buffered(CONCURRENT_LOOKUPS).try_collect().await
    }
}

fn is_visible(name: &str) -> bool {
    !(name.is_empty() || name.starts_with('.') || name.contains(['/', '\\']))
}

fn read_only() -> Error {
    Error::new(ErrorKind::Denied, "a hadoop catalog is read-only: a folder cannot keep two writers apart")
        .hint("Copy the table into another catalog with CREATE TABLE ... AS.")
}

#[async_trait]
impl Catalog for HadoopCatalog {
    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        let above = parent.map_or(&[][..], |parent| &parent.0);
        let folders = self.children(above).await?.into_iter().filter(|child| child.format.is_none());
        Ok(folders.map(|child| Namespace([above, &[child.name]].concat())).collect())
    }

    async fn tables(&self, namespace: &Namespace, _: Detail) -> Result<Option<Vec<ListedTable>>> {
        let children = self.children(&namespace.0).await?;
        Ok(Some(children.into_iter().filter(|child| child.format.is_some()).collect()))
    }

    async fn load(&self, name: &TableName, _: Purpose) -> Result<Option<Entry>> {
        let Some(folder) = self.folder(name.namespace.0.iter().chain([&name.name])) else { return Ok(None) };
        // With the slash, a table named like a metadata file is still a folder.
        let as_folder = format!("{folder}/");
        let file = match futures::join!(self.format(&folder), metadata_file(&self.storage, &as_folder)) {
            (Ok(Some(TableFormat::Iceberg)), file) => file?,
            (format, _) => {
                return format?.map(|format| Entry::folder(format, &folder, self.storage.clone())).transpose();
            }
        };
        // Names such as v1.metadata.json are used again when a table is re-created, so this one is not cached.
        let metadata = Arc::new(IcebergMetadata::read(&self.storage, &file).await?);
        Ok(Some(Entry::Iceberg(TableEntry::new(metadata, self.storage.clone()))))
    }

    async fn check_writable(&self) -> Result<()> {
        Err(read_only())
    }

    async fn create_namespace(&self, _: &Namespace, _: Option<&str>) -> Result<()> {
        Err(read_only())
    }

    async fn drop_namespace(&self, _: &Namespace) -> Result<()> {
        Err(read_only())
    }

    async fn create(&self, _: &TableName, _: NewTable) -> Result<()> {
        Err(read_only())
    }

    async fn stage(&self, _: &TableName, _: NewTable) -> Result<Option<TableEntry>> {
        Err(read_only())
    }

    async fn commit(&self, _: &TableName, _: &TableEntry, _: Change) -> Result<CommitOutcome> {
        Err(read_only())
    }

    async fn drop_table(&self, _: &TableName, _: bool) -> Result<()> {
        Err(read_only())
    }
}

//! For catalogs that hold only a pointer: the client writes each metadata file itself.

use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{FormatVersion, SortOrder, TableMetadata, TableMetadataBuilder};
use lakemoor_core::{Error, Result};
use lakemoor_storage::{Storage, join};

use crate::{Change, IcebergMetadata, NewTable, TableEntry, invalid};

pub fn stage(table: NewTable, location: String, storage: Storage) -> Result<TableEntry> {
    let version = table.format_version.unwrap_or(FormatVersion::V2);
    let order = SortOrder::unsorted_order();
    let built = TableMetadataBuilder::new(table.schema, table.partitioning, order, location, version, table.properties)
        .and_then(TableMetadataBuilder::build)
        .map_err(invalid)?;
    Ok(TableEntry { metadata: Arc::new(IcebergMetadata::staged(built.metadata)), storage, staged: true })
}

/// Writes the file that follows `current` and returns its location, or `None` if a requirement fails.
pub async fn write_next(current: &TableEntry, change: Change) -> Result<Option<String>> {
    let IcebergMetadata { table, location, .. } = &*current.metadata;
    if !current.staged && change.requirements.iter().any(|requirement| requirement.check(Some(table)).is_err()) {
        return Ok(None);
    }
    let mut refs = current.metadata.refs.clone();
    for update in &change.updates {
        match update {
            TableUpdate::SetSnapshotRef { ref_name, reference } => refs.insert(ref_name.clone(), reference.clone()),
            TableUpdate::RemoveSnapshotRef { ref_name } => refs.remove(ref_name),
            _ => None,
        };
    }
    let builder = table.clone().into_builder(location.clone());
    let next = change.updates.into_iter().try_fold(builder, |builder, update| update.apply(builder));
    let next = next.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata;
    let file = next_location(&next, location.as_deref())?;
    let mut document = serde_json::to_value(&next).map_err(Error::internal)?;
    // The library leaves branches and tags out of version 1.
    if next.format_version() == FormatVersion::V1 {
        document["refs"] = serde_json::json!(refs);
    }
    current.storage.write(&file, document.to_string().into()).await?;
    Ok(Some(file))
}

fn next_location(table: &TableMetadata, previous: Option<&str>) -> Result<String> {
    let number = |location: &str| location.rsplit('/').next()?.split('-').next()?.parse::<u32>().ok();
    let version = previous.and_then(number).map_or(0, |version| version.saturating_add(1));
    let folder = table.metadata_location().map_err(invalid)?;
    Ok(join(&folder, &format!("{version:05}-{}.metadata.json", uuid::Uuid::new_v4())))
}

//! Commits new files as a snapshot on the main branch, exactly once.

use std::collections::HashMap;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, FormatVersion, MAIN_BRANCH, ManifestFile, ManifestListWriter, Operation, Snapshot, SnapshotReference,
    SnapshotRetention, Summary, TableMetadata,
};
use iceberg::{TableRequirement, TableUpdate};
use lakemoor_catalog::{Catalog, Change, CommitOutcome, Purpose, TableEntry};
use lakemoor_core::{Error, ErrorKind, Result, TableName};
use lakemoor_storage::join;
use uuid::Uuid;

use crate::iceberg::invalid;
use crate::iceberg::manifest::ManifestList;

const CONFLICT_RETRIES: usize = 40;
const READ_BACKS: usize = 5;

pub(super) struct Append<'a> {
    catalog: &'a dyn Catalog,
    name: &'a TableName,
    id: Uuid,
    snapshot_id: i64,
    /// The metadata files written so far.
    pub locations: Vec<String>,
    pub notice: Option<String>,
}

fn pauses(times: usize, first_ms: u64) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(first_ms))
        .with_max_delay(Duration::from_secs(1))
        .with_max_times(times)
        .with_jitter()
        .build()
}

impl<'a> Append<'a> {
    pub fn new(catalog: &'a dyn Catalog, name: &'a TableName) -> Self {
        let id = Uuid::new_v4();
        let (high, low) = id.as_u64_pair();
        Self {
            catalog,
            name,
            id,
            snapshot_id: (high ^ low).cast_signed() & i64::MAX,
            locations: Vec::new(),
            notice: None,
        }
    }

    /// After any error but one of kind `UnknownOutcome`, the table is as it was.
    pub async fn commit(&mut self, mut base: TableEntry, files: Vec<DataFile>) -> Result<()> {
        let added = [
            ("data-files", files.len() as u64),
            ("records", files.iter().map(DataFile::record_count).sum()),
            ("files-size", files.iter().map(DataFile::file_size_in_bytes).sum()),
        ];
        let manifest = if files.is_empty() { None } else { Some(self.write_manifest(&base, files).await?) };
        for (attempt, pause) in (1..).zip(pauses(CONFLICT_RETRIES, 10)) {
            let change = match &manifest {
                Some(manifest) => self.change(&base, manifest, &added, attempt).await?,
                None => Change::default(),
            };
            match self.catalog.commit(self.name, &base, change).await? {
                CommitOutcome::Committed { notice } => {
                    self.notice = notice;
                    return Ok(());
                }
                CommitOutcome::Unknown(cause) => return self.read_back(&base, cause).await,
                CommitOutcome::Conflict => tokio::time::sleep(pause).await,
            }
            // A proxy may have sent the commit twice, and the conflict may be with ourselves.
            let current = self.reload().await.map_err(unknown)?;
            if self.has_landed(&base, current.as_ref()) {
                return Ok(());
            }
            base = rebase(&base, current)?;
        }
        Err(Error::new(
            ErrorKind::Conflict,
            format!("other writers got in first {CONFLICT_RETRIES} times, and nothing was changed"),
        )
        .hint("Try again."))
    }

    /// `None` also if something else has taken the name.
    async fn reload(&self) -> Result<Option<TableEntry>> {
        Ok(self.catalog.load(self.name, Purpose::Data).await?.and_then(|entry| entry.into_iceberg().ok()))
    }

    fn has_landed(&self, base: &TableEntry, current: Option<&TableEntry>) -> bool {
        current.map(|current| &current.metadata.table).is_some_and(|table| {
            table.snapshot_by_id(self.snapshot_id).is_some()
                || (base.staged && table.uuid() == base.metadata.table.uuid())
        })
    }

    /// Not finding the snapshot proves nothing, since the request may still be on its way. So it is never sent again.
    async fn read_back(&self, base: &TableEntry, cause: Error) -> Result<()> {
        for pause in pauses(READ_BACKS, 100) {
            match self.reload().await {
                Ok(current) if self.has_landed(base, current.as_ref()) => return Ok(()),
                Ok(_) => tokio::time::sleep(pause).await,
                Err(_) => break,
            }
        }
        Err(unknown(cause).hint(format!(
            "Its files are kept. Look for snapshot {} in the table's $snapshots before you try again.",
            self.snapshot_id
        )))
    }

    async fn store(&mut self, base: &TableEntry, location: &str, bytes: Bytes) -> Result<()> {
        self.locations.push(location.to_owned());
        base.storage.write(location, bytes).await
    }

    async fn write_manifest(&mut self, base: &TableEntry, files: Vec<DataFile>) -> Result<ManifestFile> {
        let table = &base.metadata.table;
        let location = join(&table.metadata_location().map_err(invalid)?, &format!("{}-m0.avro", self.id));
        let (manifest, bytes) = super::manifest::encode(table, self.snapshot_id, files, &location).await?;
        self.store(base, &location, bytes).await.map(|()| manifest)
    }

    async fn change(
        &mut self,
        base: &TableEntry,
        manifest: &ManifestFile,
        added: &[(&str, u64)],
        attempt: usize,
    ) -> Result<Change> {
        let (table, memory) = (&base.metadata.table, FileIO::new_with_memory());
        let (parent_id, sequence_number) = (table.current_snapshot_id(), table.next_sequence_number());
        let inherited = match table.current_snapshot() {
            Some(parent) => ManifestList::load(&base.storage, parent.manifest_list(), parent).await?.0.clone(),
            None => Vec::new(),
        };
        let location = join(
            &table.metadata_location().map_err(invalid)?,
            &format!("snap-{}-{attempt}-{}.avro", self.snapshot_id, self.id),
        );
        let output = memory.new_output(&location).map_err(invalid)?.writer().await.map_err(invalid)?;
        let mut writer = match table.format_version() {
            FormatVersion::V1 => ManifestListWriter::v1(output, self.snapshot_id, parent_id),
            FormatVersion::V2 => ManifestListWriter::v2(output, self.snapshot_id, parent_id, sequence_number),
            FormatVersion::V3 => {
                ManifestListWriter::v3(output, self.snapshot_id, parent_id, sequence_number, Some(table.next_row_id()))
            }
        };
        writer.add_manifests(std::iter::once(manifest.clone()).chain(inherited)).map_err(invalid)?;
        let row_range = writer.next_row_id().map(|end| (table.next_row_id(), end - table.next_row_id()));
        writer.close().await.map_err(invalid)?;
        self.store(base, &location, memory.new_input(&location).map_err(invalid)?.read().await.map_err(invalid)?)
            .await?;

        let snapshot = Snapshot::builder()
            .with_snapshot_id(self.snapshot_id)
            .with_parent_snapshot_id(parent_id)
            .with_sequence_number(sequence_number)
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(table.last_updated_ms()))
            .with_manifest_list(location)
            .with_summary(summary(table, added))
            .with_schema_id(table.current_schema_id());
        let snapshot = match row_range {
            Some((first, rows)) => snapshot.with_row_range(first, rows).build(),
            None => snapshot.build(),
        };
        let retention = base
            .metadata
            .refs
            .get(MAIN_BRANCH)
            .map_or(SnapshotRetention::branch(None, None, None), |main| main.retention.clone());
        Ok(Change {
            requirements: vec![
                TableRequirement::UuidMatch { uuid: table.uuid() },
                TableRequirement::RefSnapshotIdMatch { r#ref: MAIN_BRANCH.into(), snapshot_id: parent_id },
            ],
            updates: vec![
                TableUpdate::AddSnapshot { snapshot },
                TableUpdate::SetSnapshotRef {
                    ref_name: MAIN_BRANCH.into(),
                    reference: SnapshotReference::new(self.snapshot_id, retention),
                },
            ],
        })
    }
}

fn unknown(cause: Error) -> Error {
    Error::new(ErrorKind::UnknownOutcome, format!("the outcome of the commit is unknown: {}", cause.message))
}

/// An append suits any later state of the same table.
fn rebase(base: &TableEntry, current: Option<TableEntry>) -> Result<TableEntry> {
    match current {
        _ if base.staged => Err(Error::already_exists("it already exists")),
        Some(current) if current.metadata.table.uuid() == base.metadata.table.uuid() => {
            super::check_writable(&current).map(|()| current)
        }
        _ => {
            Err(Error::new(ErrorKind::Conflict, "the table was dropped or replaced meanwhile, and nothing was written"))
        }
    }
}

fn summary(table: &TableMetadata, added: &[(&str, u64)]) -> Summary {
    let mut properties = HashMap::from([("engine-name".to_owned(), "lakemoor".to_owned())]);
    let unchanged = ["delete-files", "position-deletes", "equality-deletes"].map(|key| (key, 0));
    for (key, count) in added.iter().chain(&unchanged) {
        let total = format!("total-{key}");
        let before = table
            .current_snapshot()
            .map_or(Some(0), |parent| parent.summary().additional_properties.get(&total)?.parse::<u64>().ok());
        properties.extend(before.map(|before| (total, (before + count).to_string())));
        properties.extend((*count > 0).then(|| (format!("added-{key}"), count.to_string())));
    }
    Summary { operation: Operation::Append, additional_properties: properties }
}

//! From manifests to a file set. What does not depend on the filters is worked out once for each snapshot.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{BooleanArray, UInt64Array};
use datafusion::common::ScalarValue;
use iceberg::spec::{DataContentType, ManifestContentType, ManifestFile, Transform};
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_scan::{Column, DataFile, FileSet, FileTable, Pruner, Zone, Zones};
use lakemoor_storage::{Weighed, fingerprint};

use super::deletes::DeleteIndex;
use super::table::{IcebergTable, LoadedManifest, scalar_at};
use super::zones::FileZones;

/// Some manifests of data files, as one row of files.
struct Listing {
    manifests: Vec<LoadedManifest>,
    rows: UInt64Array,
    /// By column id.
    zones: HashMap<Option<i32>, OnceLock<Option<Zone>>>,
    /// Without deletes.
    files: OnceLock<Arc<Vec<DataFile>>>,
}

impl Weighed for Listing {
    /// With what it works out later, which is less than the manifests hold.
    fn weight(&self) -> usize {
        self.manifests.iter().map(|loaded| 2 * loaded.manifest.weight()).sum()
    }
}

impl LoadedManifest {
    fn zones(&self) -> FileZones<'_> {
        FileZones { spec: &self.spec, manifest: &self.manifest }
    }

    fn zone(&self, column: &Column) -> Zone {
        self.zones().zone(column).unwrap_or_else(|| Zone::unknown(column.data_type(), self.manifest.entries.len()))
    }
}

impl Zones for Listing {
    fn rows(&self) -> UInt64Array {
        self.rows.clone()
    }

    fn zone(&self, column: &Column) -> Option<Zone> {
        let of_each = || self.manifests.iter().map(|loaded| loaded.zone(column)).collect_vec();
        self.zones.get(&column.id)?.get_or_init(|| Zone::concat(column.data_type(), &of_each()).ok()).clone()
    }

    fn lacks(&self, column: &Column, values: &[&ScalarValue]) -> Option<Vec<bool>> {
        let verdicts = self.manifests.iter().map(|loaded| loaded.zones().lacks(column, values)).collect_vec();
        verdicts.iter().flatten().next()?;
        let each = verdicts.into_iter().zip(&self.manifests);
        Some(
            each.flat_map(|(lacks, loaded)| lacks.unwrap_or_else(|| vec![false; loaded.manifest.entries.len()]))
                .collect(),
        )
    }
}

impl IcebergTable {
    /// `list` is the location of the manifest list, if `listed` is all of it.
    pub(super) async fn files_in(
        &self,
        listed: &[ManifestFile],
        list: Option<&str>,
        pruner: &Pruner,
        used: &[usize],
    ) -> Result<FileSet> {
        let (data, deletes): (Vec<_>, Vec<_>) =
            listed.iter().partition(|manifest| manifest.content == ManifestContentType::Data);
        let ((data, manifests_pruned), (deletes, _)) =
            (self.choose_manifests(&data, pruner)?, self.choose_manifests(&deletes, pruner)?);
        let load = async {
            let manifests = self.load_manifests(&data).await?;
            let rows = manifests.iter().flat_map(|loaded| &loaded.manifest.entries).map(|entry| entry.rows).collect();
            let zones = self.columns().iter().map(|column| (column.id, OnceLock::new())).collect();
            Ok(Listing { manifests, rows, zones, files: OnceLock::new() })
        };
        let snapshot_id = self.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id());
        let version =
            fingerprint(&(self.file_version(snapshot_id), self.schema().schema_id(), &self.zone, self.is_relocated()));
        let listing = async {
            match list.filter(|_| manifests_pruned == 0) {
                Some(list) => self.storage.cached(list, version, load).await,
                None => load.await.map(Arc::new),
            }
        };
        let (listing, deletes) = futures::try_join!(listing, self.load_manifests(&deletes))?;
        let deletes = (!deletes.is_empty()).then(|| DeleteIndex::new(self, &deletes)).transpose()?;

        let keep = BooleanArray::from(pruner.keep(&*listing));
        let kept = listing.manifests.iter().scan(0, |end, loaded| {
            let count = loaded.manifest.entries.len();
            *end += count;
            Some((loaded, keep.slice(*end - count, count)))
        });
        let kept = kept.filter(|(_, keep)| keep.has_true());
        let files_pruned = keep.false_count();
        let describe = || -> Result<Arc<Vec<DataFile>>> {
            let each = kept.clone().map(|(loaded, keep)| self.data_files(loaded, &keep, deletes.as_ref()));
            Ok(Arc::new(each.flatten_ok().collect::<Result<_>>()?))
        };
        let files = match listing.files.get() {
            _ if files_pruned > 0 || deletes.is_some() => describe()?,
            Some(files) => files.clone(),
            None => describe().map(|files| listing.files.get_or_init(|| files).clone())?,
        };
        let kept = if files_pruned == 0 { Vec::new() } else { kept.collect_vec() };
        let zone = |column: &Column| match files_pruned {
            0 => listing.zone(column),
            _ => {
                let zones = kept.iter().map(|(loaded, keep)| loaded.zone(column).filter(keep).ok());
                Zone::concat(column.data_type(), &zones.collect::<Option<Vec<_>>>()?).ok()
            }
        };
        let used = used.iter().map(|position| &self.columns()[*position]).filter(|column| column.children.is_empty());
        Ok(FileSet {
            storage: self.storage.clone(),
            files,
            zones: used.filter_map(|column| column.id.zip(zone(column))).collect(),
            name_mapping: self.name_mapping()?,
            manifests_pruned,
            files_pruned,
        })
    }

    fn data_files(
        &self,
        loaded: &LoadedManifest,
        keep: &BooleanArray,
        deletes: Option<&DeleteIndex>,
    ) -> Result<Vec<DataFile>> {
        let mut identities = loaded.partition_values()?;
        identities.retain(|(field, _)| field.transform == Transform::Identity);
        let scopes = deletes.map(|_| loaded.scopes()).transpose()?;
        let describe = |row: usize| {
            let entry = &loaded.manifest.entries[row];
            if entry.content != DataContentType::Data {
                return Err(loaded.damaged("it lists a delete file among data files"));
            }
            let constants =
                identities.iter().map(|(field, values)| Ok::<_, Error>((field.source_id, scalar_at(values, row)?)));
            let deletes = deletes
                .zip(scopes.as_ref())
                .map(|(index, scopes)| index.deletes_for(&entry.path, &scopes[row], loaded.sequence_number(entry)));
            Ok(DataFile {
                stored: self.stored_file(entry)?,
                constants: constants.try_collect()?,
                deletes: deletes.unwrap_or_default(),
                layout: None,
            })
        };
        keep.values().set_indices().map(describe).collect()
    }
}

//! Finds the delete files that apply to each data file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::Array;
use datafusion::common::ScalarValue;
use iceberg::spec::DataContentType;
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_scan::{Deletes, EqualityDeletes, FILE_PATH_ID, PositionDeletes, StoredFile};

use super::manifest::Metric;
use super::table::{IcebergTable, LoadedManifest};

/// A spec's id and a partition's values. `None` is the whole table.
pub(super) type Scope = Option<(i32, Vec<ScalarValue>)>;

struct PositionFile {
    file: StoredFile,
    sequence_number: i64,
    /// The least and the greatest path in it.
    paths: Option<(Vec<u8>, Vec<u8>)>,
}

#[derive(Default)]
pub(super) struct DeleteIndex {
    vectors: HashMap<String, Vec<(i64, PositionDeletes)>>,
    positions_by_file: HashMap<Vec<u8>, Vec<PositionFile>>,
    positions_by_scope: HashMap<Scope, Vec<PositionFile>>,
    /// Each with the greatest sequence number among its files.
    equalities: HashMap<Scope, Vec<(i64, Arc<EqualityDeletes>)>>,
}

impl DeleteIndex {
    pub fn new(table: &IcebergTable, manifests: &[LoadedManifest]) -> Result<Self> {
        let mut index = Self::default();
        let mut equality_files = HashMap::<_, Vec<_>>::new();
        for loaded in manifests {
            let bounds = |metric| loaded.manifest.bounds(metric, FILE_PATH_ID).map_err(|error| loaded.damaged(error));
            let (lower, upper) = (bounds(Metric::LowerBounds)?, bounds(Metric::UpperBounds)?);
            for ((row, entry), scope) in loaded.manifest.entries.iter().enumerate().zip(loaded.scopes()?) {
                let sequence_number = loaded.sequence_number(entry);
                match (entry.content, entry.format) {
                    (DataContentType::Data, _) => return Err(loaded.damaged("it lists a data file among delete files")),
                    (DataContentType::EqualityDeletes, _) => {
                        let ids = entry.equality_ids.iter().copied().sorted().collect_vec();
                        equality_files
                            .entry((scope, ids))
                            .or_default()
                            .push((table.stored_file(entry)?, sequence_number));
                    }
                    (DataContentType::PositionDeletes, None) => {
                        let located = entry.referenced_file.clone().zip(entry.blob.clone());
                        let (target, bytes) = located
                            .ok_or_else(|| loaded.damaged("a deletion vector lacks its data file or its offset"))?;
                        let vector = PositionDeletes::Vector { location: table.locate_entry(entry)?, bytes };
                        index.vectors.entry(target).or_default().push((sequence_number, vector));
                    }
                    (DataContentType::PositionDeletes, Some(_)) => {
                        let referenced = entry
                            .referenced_file
                            .as_ref()
                            .map(|path| (path.clone().into_bytes(), path.clone().into_bytes()));
                        let bounded = (lower.is_valid(row) && upper.is_valid(row))
                            .then(|| (lower.value(row).to_vec(), upper.value(row).to_vec()));
                        // A moved table's bounds may have been rewritten without its delete files, or the other way round.
                        let paths = referenced.or(bounded.filter(|_| !table.is_relocated()));
                        let list = match &paths {
                            Some((least, greatest)) if least == greatest => {
                                index.positions_by_file.entry(least.clone()).or_default()
                            }
                            _ => index.positions_by_scope.entry(scope).or_default(),
                        };
                        list.push(PositionFile { file: table.stored_file(entry)?, sequence_number, paths });
                    }
                }
            }
        }
        for ((scope, ids), files) in equality_files {
            let newest = files.iter().map(|(_, sequence_number)| *sequence_number).max().unwrap_or_default();
            if ids.is_empty() {
                return Err(Error::corrupt(format!(
                    "the equality delete file {} names no columns",
                    files[0].0.location
                )));
            }
            let keys = ids.iter().map(|id| table.key_column(*id)).try_collect()?;
            index.equalities.entry(scope).or_default().push((newest, Arc::new(EqualityDeletes::new(keys, files))));
        }
        Ok(index)
    }

    /// `path` is the data file's, as its manifest records it.
    pub fn deletes_for(&self, path: &Arc<str>, scope: &Scope, sequence_number: i64) -> Deletes {
        // Equality deletes without a partition apply everywhere.
        let scopes = [scope, &None].into_iter().dedup();
        let equalities = scopes.clone().filter_map(|scope| self.equalities.get(scope)).flatten();
        let equalities =
            equalities.filter(|(newest, _)| *newest > sequence_number).map(|(_, deletes)| deletes.clone()).collect();

        let vectors = self.vectors.get(&**path).into_iter().flatten();
        let mut positions =
            vectors.filter(|(number, _)| *number >= sequence_number).map(|(_, vector)| vector.clone()).collect_vec();
        // A deletion vector includes all the earlier position deletes of its file.
        if positions.is_empty() {
            let in_scope = scopes.filter_map(|scope| self.positions_by_scope.get(scope));
            let candidates = self.positions_by_file.get(path.as_bytes()).into_iter().chain(in_scope).flatten();
            let may_name = |file: &PositionFile| {
                file.paths
                    .as_ref()
                    .is_none_or(|(least, greatest)| (&least[..]..=&greatest[..]).contains(&path.as_bytes()))
            };
            let applying = candidates.filter(|file| file.sequence_number >= sequence_number && may_name(file));
            positions.extend(
                applying.map(|file| PositionDeletes::File { file: file.file.clone(), data_path: path.clone() }),
            );
        }
        Deletes { positions, equalities, sequence_number }
    }
}

//! A data file that a scan has opened, and which of its rows are not deleted.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use futures::future;
use lakemoor_core::{Error, Result};
use lakemoor_storage::{Weighed, fingerprint};
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use crate::file::OpenFile;
use crate::{DataFile, FileSet};

pub(crate) struct ReadyFile {
    set: Arc<FileSet>,
    index: usize,
    pub file: OpenFile,
    pub next_part: AtomicUsize,
    deleted_positions: OnceCell<RoaringTreemap>,
}

struct Survivors(BooleanBuffer);

impl Weighed for Survivors {
    fn weight(&self) -> usize {
        self.0.len() / 8
    }
}

impl ReadyFile {
    pub async fn open(set: Arc<FileSet>, index: usize) -> Result<Arc<Self>> {
        let file = OpenFile::open_data(&set, &set.files[index]).await?;
        Ok(Arc::new(Self { set, index, file, next_part: AtomicUsize::new(0), deleted_positions: OnceCell::new() }))
    }

    pub fn data(&self) -> &DataFile {
        &self.set.files[self.index]
    }

    /// `None` means all. Deletes are applied once, and the outcome serves until the file has others.
    pub async fn survivors(&self, part: usize) -> Result<Option<BooleanBuffer>> {
        let DataFile { stored, deletes, .. } = self.data();
        if deletes.is_empty() {
            return Ok(None);
        }
        let version = fingerprint(&(stored, deletes, part, self.file.ids()));
        let apply = async {
            let (by_position, by_key) =
                future::try_join(self.not_deleted_by_position(part), self.not_deleted_by_key(part)).await?;
            Ok(Survivors(by_key.iter().fold(by_position, |alive, more| &alive & more)))
        };
        Ok(Some(self.set.storage.cached(&stored.location, version, apply).await?.0.clone()))
    }

    async fn not_deleted_by_position(&self, part: usize) -> Result<BooleanBuffer> {
        let load = || self.data().deletes.deleted_positions(&self.set.storage);
        let (mut deleted, rows) = (self.deleted_positions.get_or_try_init(load).await?.iter(), &self.file.parts[part]);
        let mut alive = BooleanBufferBuilder::new(0);
        alive.append_n((rows.end - rows.start) as usize, true);
        deleted.advance_to(rows.start);
        for position in deleted.take_while(|position| *position < rows.end) {
            alive.set_bit((position - rows.start) as usize, false);
        }
        Ok(alive.finish())
    }

    /// For each set of key columns.
    async fn not_deleted_by_key(&self, part: usize) -> Result<Vec<BooleanBuffer>> {
        let deletes = &self.data().deletes;
        let outcomes = deletes.equalities.iter().map(|equality| async move {
            let keys = self.file.read(part, equality.keys.clone(), None);
            let (deleted, batches) = future::try_join(equality.load(&self.set.storage), keys).await?;
            let mut alive = BooleanBufferBuilder::new(0);
            for batch in batches {
                alive.append_buffer(
                    &deleted.survivors(batch?.columns(), deletes.sequence_number).map_err(Error::internal)?,
                );
                tokio::task::coop::consume_budget().await;
            }
            Ok(alive.finish())
        });
        future::try_join_all(outcomes.collect::<Vec<_>>()).await
    }
}

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lakemoor_core::{Error, Result};
use lakemoor_storage::Storage;
use tokio::sync::OnceCell;

use crate::StoredFile;

/// Below this size, a second request costs more than the bytes that it would save.
const READ_WHOLE_BELOW: u64 = 512 * 1024;
const FOOTER_GUESS: u64 = 64 * 1024;

/// The bytes of one file.
#[derive(Clone)]
pub(crate) struct Source {
    storage: Storage,
    file: StoredFile,
    whole: Arc<OnceCell<Bytes>>,
}

impl Source {
    pub fn new(storage: Storage, file: StoredFile) -> Self {
        Self { storage, file, whole: Arc::default() }
    }

    /// Whose credentials read it, where it is, and which of the files that have been there.
    pub fn identity(&self) -> (u64, Arc<str>, u64) {
        (self.storage.owner(), self.file.location.clone(), self.file.identity())
    }

    pub fn size(&self) -> u64 {
        self.file.size
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        self.storage.distrust(self.location(), self.file.identity());
        self.about(Error::corrupt(cause.to_string().trim_start_matches("External error: ")))
    }

    pub fn about(&self, error: Error) -> Error {
        error.context(format!("cannot read {}", self.file.location))
    }

    pub fn location(&self) -> &str {
        &self.file.location
    }

    pub async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size()) {
            return Err(self.damaged("its footer points past its end"));
        }
        if self.size() >= READ_WHOLE_BELOW {
            return self.storage.read_immutable_ranges(self.location(), self.file.identity(), ranges).await;
        }
        let whole =
            self.whole.get_or_try_init(|| self.storage.read_immutable(self.location(), self.file.identity())).await?;
        if whole.len() as u64 != self.size() {
            let cause = if (whole.len() as u64) < self.size() { "it is truncated" } else { "it has been replaced" };
            return Err(self.damaged(format!(
                "{cause}: it has {} bytes, not the recorded {}",
                whole.len(),
                self.size()
            )));
        }
        Ok(ranges.iter().map(|range| whole.slice(range.start as usize..range.end as usize)).collect())
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range]).await?.pop().unwrap_or_default())
    }

    /// The end of the file: at least `bytes`, and enough for most footers.
    pub async fn tail(&self, bytes: u64) -> Result<Bytes> {
        self.read(self.size().saturating_sub(bytes.max(FOOTER_GUESS))..self.size()).await
    }
}

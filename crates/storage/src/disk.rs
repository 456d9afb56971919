//! Bytes of remote files, kept on the local disk across restarts. Several processes may share the folder, so each entry
//! is a file that appears at once and checks itself. Whatever goes wrong here is a miss.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use crate::CacheUse;

const FORMAT: &str = "v1";
const MAX_DEFAULT_BYTES: u64 = 10 << 30;
/// Beyond this many bytes that wait for a slow disk, more are not kept.
const MAX_PENDING_BYTES: usize = 256 << 20;
const BLOCK_BYTES: u64 = 4096;

pub struct DiskCache {
    folder: PathBuf,
    /// `None` means a tenth of the disk's free space, up to [`MAX_DEFAULT_BYTES`].
    size: Option<u64>,
    pending: Arc<Semaphore>,
    queue: Mutex<Queue>,
    ledger: Mutex<Ledger>,
    hits: AtomicU64,
    misses: AtomicU64,
}

#[derive(Default)]
struct Queue {
    /// Each with its name and its bytes.
    entries: Vec<(FileKey, String, Bytes, OwnedSemaphorePermit)>,
    has_writer: bool,
}

#[derive(Default)]
struct Ledger {
    /// What the last measuring freed. A larger entry is not kept.
    room: Option<u64>,
    /// What may be written before the folder is measured again.
    allowance: u64,
    damaged: HashSet<FileKey>,
}

/// One version of one file, as one identity has read it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FileKey(String);

/// `None` is the whole file.
pub(crate) type Span = Option<Range<u64>>;

impl FileKey {
    pub fn new(identity: &[u8; 32], location: &str, version: u64) -> Self {
        let digest = Sha256::new().chain_update(identity).chain_update(version.to_le_bytes()).chain_update(location);
        Self(hex::encode(digest.finalize()))
    }

    fn entry(&self, span: &Span) -> String {
        span.as_ref().map_or_else(|| self.0.clone(), |range| format!("{}-{}-{}", self.0, range.start, range.end))
    }
}

/// It covers the name, so that no entry passes for another.
fn checksum(name: &str, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(name.as_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}

impl DiskCache {
    /// Touches nothing. `size` is in bytes.
    pub fn new(folder: &Path, size: Option<u64>) -> Self {
        Self {
            folder: folder.join(FORMAT),
            size,
            pending: Arc::new(Semaphore::new(MAX_PENDING_BYTES)),
            queue: Mutex::default(),
            ledger: Mutex::default(),
            hits: AtomicU64::new(0),
            misses: AtomicU64::new(0),
        }
    }

    /// One answer for each span.
    pub(crate) async fn get(self: &Arc<Self>, file: &FileKey, spans: &[Span]) -> Vec<Option<Bytes>> {
        let (this, names) = (self.clone(), spans.iter().map(|span| file.entry(span)).collect::<Vec<_>>());
        let found = spawn_blocking(move || names.iter().map(|name| this.read(name)).collect()).await;
        let found = found.unwrap_or_else(|_| vec![None; spans.len()]);
        for entry in &found {
            if entry.is_some() { &self.hits } else { &self.misses }.fetch_add(1, Relaxed);
        }
        found
    }

    fn read(&self, name: &str) -> Option<Bytes> {
        let (mut file, mut stored) = (File::open(self.folder.join(name)).ok()?, Vec::new());
        file.read_to_end(&mut stored).ok()?;
        let (bytes, _) = stored.split_last_chunk().filter(|(bytes, sum)| checksum(name, bytes) == **sum)?;
        stored.truncate(bytes.len());
        // The entries that have gone unused the longest are removed first.
        file.set_modified(SystemTime::now()).ok();
        Some(stored.into())
    }

    /// Does not wait for the disk.
    pub(crate) fn put(self: &Arc<Self>, file: &FileKey, span: &Span, bytes: Bytes) {
        let Ok(place) = self.pending.clone().try_acquire_many_owned(bytes.len().try_into().unwrap_or(u32::MAX)) else {
            return;
        };
        let (mut queue, this) = (self.queue.lock(), self.clone());
        queue.entries.push((file.clone(), file.entry(span), bytes, place));
        // One writer at a time, so that reads find a thread.
        if !std::mem::replace(&mut queue.has_writer, true) {
            spawn_blocking(move || this.write_queue());
        }
    }

    fn write_queue(&self) {
        let take = || {
            let mut queue = self.queue.lock();
            queue.has_writer = !queue.entries.is_empty();
            queue.has_writer.then(|| std::mem::take(&mut queue.entries))
        };
        for (file, name, bytes, _place) in std::iter::from_fn(take).flatten() {
            self.write(&file, &name, &bytes).ok();
        }
    }

    fn write(&self, file: &FileKey, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (needed, mut ledger) = (on_disk(bytes.len() as u64 + 4), self.ledger.lock());
        if needed > ledger.allowance && ledger.room.is_none_or(|room| needed <= room) {
            ledger.allowance = self.make_room()?;
            ledger.room = Some(ledger.allowance);
        }
        if needed > ledger.allowance || ledger.damaged.contains(file) {
            return Ok(());
        }
        ledger.allowance -= needed;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder).inspect_err(|_| ledger.allowance = 0)?;
        draft.write_all(bytes)?;
        draft.write_all(&checksum(name, bytes))?;
        Ok(draft.persist(self.folder.join(name)).map(drop)?)
    }

    /// Frees an eighth of the capacity, and returns it.
    fn make_room(&self) -> io::Result<u64> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut entries = self.entries();
        let mut used = entries.iter().map(|(_, bytes, _)| bytes).sum();
        let capacity = self.capacity(used);
        let room = capacity / 8;
        entries.sort_unstable();
        for (_, bytes, path) in entries {
            if used + room <= capacity {
                break;
            }
            fs::remove_file(path).ok();
            used -= bytes;
        }
        Ok(if used + room <= capacity { room } else { 0 })
    }

    fn capacity(&self, used: u64) -> u64 {
        self.size.unwrap_or_else(|| {
            let disk = self.folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
            let free = disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
            (free.saturating_add(used) / 10).min(MAX_DEFAULT_BYTES)
        })
    }

    fn entries(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, on_disk(metadata.len()), entry.path()))
        };
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect()
    }

    /// The file was damaged in the store, where it may be mended.
    pub(crate) fn forget(&self, file: &FileKey) {
        if self.ledger.lock().damaged.insert(file.clone()) {
            for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
                if entry.file_name().as_encoded_bytes().starts_with(file.0.as_bytes()) {
                    fs::remove_file(entry.path()).ok();
                }
            }
        }
    }

    pub fn usage(&self) -> CacheUse {
        let entries = self.entries();
        let bytes = entries.iter().map(|(_, bytes, _)| bytes).sum();
        let (hits, misses) = (self.hits.load(Relaxed), self.misses.load(Relaxed));
        CacheUse { entries: entries.len() as u64, bytes, capacity: self.capacity(bytes), hits, misses }
    }
}

use std::any::TypeId;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use std::time::SystemTime;

use bytes::Bytes;
use futures::TryStreamExt;
use lakemoor_core::{Error, ErrorKind, Guard, Result};
use object_store::path::Path;
use object_store::{OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore, ObjectStoreExt, coalesce_ranges};

use crate::cache::Key;
use crate::disk::{FileKey, Span};
use crate::location::Place;
use crate::stores::{OpenStores, Stores};
use crate::transport::REQUEST_TIMEOUT;
use crate::vended::Vended;
use crate::writer::sync_local;
use crate::{DiskCache, FileWriter, Grant, MetadataCache, StorageSettings, Vendor, Weighed, local_path};

/// What one statement, or one scan, asked of storage.
#[derive(Debug, Default)]
pub struct IoCounts {
    pub requests: AtomicU64,
    pub bytes_read: AtomicU64,
    /// What these are a part of.
    whole: Option<Arc<Self>>,
}

impl IoCounts {
    fn add(&self, counter: fn(&Self) -> &AtomicU64, more: usize) {
        for counts in std::iter::successors(Some(self), |counts| counts.whole.as_deref()) {
            counter(counts).fetch_add(more as u64, Ordering::Relaxed);
        }
    }
}

/// Storage as one catalog, or one table of it, may use it. Errors name the file.
#[derive(Clone)]
pub struct Storage {
    owner: Arc<Owner>,
    table: Option<Arc<(Arc<Vended>, OpenStores)>>,
    counts: Arc<IoCounts>,
}

struct Owner {
    id: u64,
    stores: Stores,
    cache: MetadataCache,
}

/// The names of what lies directly in a folder.
#[derive(Debug, Default)]
pub struct Listing {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

/// A file as a listing shows it.
#[derive(Clone, Debug, Hash)]
pub struct FileInfo {
    pub location: String,
    /// Its path within the folder that was listed.
    pub name: String,
    pub size: u64,
    pub modified: SystemTime,
    /// Changes when the file is replaced.
    pub version: u64,
}

impl FileInfo {
    fn new(location: String, name: String, object: &ObjectMeta) -> Self {
        let version = fingerprint(&(&object.e_tag, object.last_modified, object.size));
        Self { location, name, size: object.size, modified: object.last_modified.into(), version }
    }

    fn all_in(folder: &str, path: &Path, objects: &[ObjectMeta]) -> Vec<Self> {
        let describe = |object: &ObjectMeta| {
            let name = object.location.as_ref().strip_prefix(path.as_ref())?.trim_start_matches('/');
            (!name.is_empty()).then(|| Self::new(crate::join(folder, name), name.to_owned(), object))
        };
        let mut files: Vec<_> = objects.iter().filter_map(describe).collect();
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        files
    }

    /// Writers keep their markers and unfinished work under such names.
    pub fn is_hidden(&self) -> bool {
        self.name.split('/').any(|step| step.starts_with('.') || (step.starts_with('_') && !step.contains('=')))
    }
}

/// A version, for [`Storage::cached`], of something that is made from `parts`.
pub fn fingerprint(parts: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(parts)
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

impl Storage {
    /// Connects to nothing. Each call makes a new owner, which shares no client or cache entry with another.
    pub fn new(settings: StorageSettings, cache: MetadataCache, guard: Guard) -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        let owner = Owner { id: OWNERS.fetch_add(1, Ordering::Relaxed), stores: Stores::new(settings, guard), cache };
        Self { owner: Arc::new(owner), table: None, counts: Arc::default() }
    }

    /// Whose credentials it has. What one owner has read must not be served to another.
    pub fn owner(&self) -> u64 {
        self.owner.id
    }

    /// What the user configured, without any grant.
    pub fn settings(&self) -> &StorageSettings {
        &self.owner.stores.settings
    }

    /// For one table: `grants` come before the configured settings, and `vendor` renews them.
    #[must_use]
    pub fn with_grants(&self, grants: Vec<Grant>, vendor: Arc<dyn Vendor>) -> Self {
        Self { table: Some(Arc::new((Arc::new(Vended::new(grants, vendor)), OpenStores::default()))), ..self.clone() }
    }

    #[must_use]
    pub fn counted_in(&self, counts: Arc<IoCounts>) -> Self {
        Self { counts, ..self.clone() }
    }

    /// With counts of its own, which add to the present ones.
    #[must_use]
    pub fn counted_apart(&self) -> Self {
        self.counted_in(Arc::new(IoCounts { whole: Some(self.counts.clone()), ..IoCounts::default() }))
    }

    pub fn counts(&self) -> &IoCounts {
        &self.counts
    }

    /// The parsed form of an immutable file. `version` tells apart files that reuse a location.
    pub async fn cached<T: Weighed>(
        &self,
        location: &str,
        version: u64,
        load: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        self.owner.cache.get_or_load(self.key::<T>(location, version), load).await
    }

    pub fn has_cached<T: Weighed>(&self, location: &str, version: u64) -> bool {
        self.owner.cache.has(&self.key::<T>(location, version))
    }

    fn key<T: Weighed>(&self, location: &str, version: u64) -> Key {
        Key { owner: self.owner.id, location: location.to_owned(), version, kind: TypeId::of::<T>() }
    }

    /// A user who is not an admin could make up a catalog that names any file, and gets nothing from the disk.
    fn on_disk(&self, location: &str, version: u64) -> Option<(&Arc<DiskCache>, FileKey)> {
        let is_wanted = local_path(location).is_none() && !self.owner.stores.guard.is_limited();
        let (disk, identity) = self.owner.cache.disk().filter(|_| is_wanted)?;
        Some((disk, FileKey::new(identity, location, version)))
    }

    /// As [`Self::read`], for an immutable file, which the disk cache may hold.
    pub async fn read_immutable(&self, location: &str, version: u64) -> Result<Bytes> {
        let fetch = |_| async { Ok(vec![self.read(location).await?]) };
        Ok(self.through_disk(location, version, vec![None], fetch).await?.pop().unwrap_or_default())
    }

    /// As [`Self::read_ranges`], for such a file.
    pub async fn read_immutable_ranges(
        &self,
        location: &str,
        version: u64,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        let fetch = |spans: Vec<Span>| async move {
            let ranges: Vec<_> = spans.into_iter().flatten().collect();
            self.read_ranges(location, &ranges).await
        };
        self.through_disk(location, version, ranges.iter().cloned().map(Some).collect(), fetch).await
    }

    async fn through_disk<F: Future<Output = Result<Vec<Bytes>>>>(
        &self,
        location: &str,
        version: u64,
        spans: Vec<Span>,
        fetch: impl FnOnce(Vec<Span>) -> F,
    ) -> Result<Vec<Bytes>> {
        let Some((disk, file)) = self.on_disk(location, version) else { return fetch(spans).await };
        let mut found = disk.get(&file, &spans).await;
        let missing: Vec<_> = (0..spans.len()).filter(|at| found[*at].is_none()).collect();
        if !missing.is_empty() {
            let fetched = fetch(missing.iter().map(|at| spans[*at].clone()).collect()).await?;
            for (at, bytes) in missing.into_iter().zip(fetched) {
                disk.put(&file, &spans[at], found[at].insert(bytes).clone());
            }
        }
        Ok(found.into_iter().flatten().collect())
    }

    /// Keeps the disk cache from repeating the bytes of a file that has turned out to be damaged.
    pub fn distrust(&self, location: &str, version: u64) {
        self.on_disk(location, version).iter().for_each(|(disk, file)| disk.forget(file));
    }

    pub async fn read(&self, location: &str) -> Result<Bytes> {
        let bytes =
            self.call("read", location, |store, path| async move { store.get(&path).await?.bytes().await }).await?;
        self.counts.add(|counts| &counts.bytes_read, bytes.len());
        Ok(bytes)
    }

    /// Every range comes back whole, or it is an error.
    pub async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let is_local = local_path(location).is_some();
        let fetch = |store: Arc<dyn ObjectStore>, path| async move {
            if is_local {
                store.get_ranges(&path, ranges).await
            } else {
                coalesce_ranges(ranges, |range| in_pieces(&*store, &path, range), OBJECT_STORE_COALESCE_DEFAULT).await
            }
        };
        let parts = self.call("read", location, fetch).await?;
        if parts.iter().zip(ranges).any(|(part, range)| part.len() as u64 != range.end - range.start) {
            return Err(Error::corrupt(format!("cannot read {location}: the file is truncated")));
        }
        self.counts.add(|counts| &counts.bytes_read, parts.iter().map(Bytes::len).sum());
        Ok(parts)
    }

    pub async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(location, &[range]).await?.pop().unwrap_or_default())
    }

    /// A folder that does not exist is empty.
    pub async fn list(&self, folder: &str) -> Result<Listing> {
        let listing = self
            .call("list", folder, |store, path| async move { store.list_with_delimiter(Some(&path)).await })
            .await?;
        let name = |path: &Path| path.filename().map(str::to_owned);
        Ok(Listing {
            files: listing.objects.iter().filter_map(|object| name(&object.location)).collect(),
            folders: listing.common_prefixes.iter().filter_map(name).collect(),
        })
    }

    /// Every file at any depth in `folder`, by name, or only those whose names sort after `after`.
    pub async fn list_files(&self, folder: &str, after: Option<&str>) -> Result<Vec<FileInfo>> {
        let list = |store: Arc<dyn ObjectStore>, path: Path| async move {
            let objects = match after {
                Some(name) => store.list_with_offset(Some(&path), &Path::parse(format!("{path}/{name}"))?),
                None => store.list(Some(&path)),
            };
            Ok((objects.try_collect::<Vec<_>>().await?, path))
        };
        let (objects, path) = self.call("list", folder, list).await?;
        Ok(FileInfo::all_in(folder, &path, &objects))
    }

    /// The files directly in `folder`, by name.
    pub async fn files_in(&self, folder: &str) -> Result<Vec<FileInfo>> {
        let list = |store: Arc<dyn ObjectStore>, path| async move {
            Ok((store.list_with_delimiter(Some(&path)).await?, path))
        };
        let (listing, path) = self.call("list", folder, list).await?;
        Ok(FileInfo::all_in(folder, &path, &listing.objects))
    }

    pub async fn file_info(&self, location: &str) -> Result<FileInfo> {
        let object = self.call("read", location, |store, path| async move { store.head(&path).await }).await?;
        Ok(FileInfo::new(location.to_owned(), object.location.filename().unwrap_or_default().to_owned(), &object))
    }

    /// When this returns, the file is durable.
    pub async fn write(&self, location: &str, bytes: Bytes) -> Result<()> {
        let bytes = &bytes;
        self.call("write", location, |store, path| async move { store.put(&path, bytes.clone().into()).await }).await?;
        sync_local(location).await
    }

    /// For a file that may be too large to hold in memory.
    pub fn writer(&self, location: String) -> FileWriter {
        FileWriter::new(self.clone(), location)
    }

    pub async fn delete(&self, location: &str) -> Result<()> {
        self.call("delete", location, |store, path| async move { store.delete(&path).await }).await
    }

    pub(crate) async fn call<T, F>(
        &self,
        verb: &str,
        location: &str,
        request: impl Fn(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let attempts = async {
            let stores = &self.owner.stores;
            local_path(location).iter().try_for_each(|path| stores.guard.check_path(path))?;
            let (place, path) = Place::parse(location)?;
            let mut may_move = true;
            loop {
                let store = stores.find(&place, location, self.table.as_deref())?;
                let sent = store.send(|| {
                    self.counts.add(|counts| &counts.requests, 1);
                    request(store.objects.clone(), path.clone())
                });
                let outcome = if let Place::Hdfs(_) = place { within_hdfs_limit(sent).await } else { sent.await };
                match outcome? {
                    Ok(value) => return Ok(value),
                    Err(_) if may_move && stores.follow_region(&place, &store) => may_move = false,
                    Err(error) => return Err(stores.explain(&store, &error).await),
                }
            }
        };
        Box::pin(attempts).await.map_err(|error: Error| error.context(format!("cannot {verb} {location}")))
    }

    /// For a failure after [`Self::call`] has returned, in an upload.
    pub(crate) async fn explain(&self, location: &str, error: &object_store::Error) -> Error {
        let stores = &self.owner.stores;
        match Place::parse(location).and_then(|(place, _)| stores.find(&place, location, self.table.as_deref())) {
            Ok(store) => stores.explain(&store, error).await,
            Err(error) => error,
        }
    }
}

/// The HDFS client has no time limit of its own.
async fn within_hdfs_limit<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(REQUEST_TIMEOUT, request).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Unreachable, format!("HDFS timed out after {} seconds", REQUEST_TIMEOUT.as_secs()))
            .hint("Check that the name node and the data nodes can be reached."))
    })
}

/// A request's time limit covers its body, so a long range goes in pieces that a slow link can finish.
async fn in_pieces(store: &dyn ObjectStore, path: &Path, range: Range<u64>) -> object_store::Result<Bytes> {
    const PIECE_BYTES: u64 = 8 << 20;
    if range.end - range.start <= PIECE_BYTES {
        return store.get_range(path, range).await;
    }
    let mut whole = Vec::new();
    for start in range.clone().step_by(PIECE_BYTES as usize) {
        whole.extend_from_slice(&store.get_range(path, start..range.end.min(start + PIECE_BYTES)).await?);
    }
    Ok(whole.into())
}

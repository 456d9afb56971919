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
use crate::location::Place;
use crate::stores::{OpenStores, Stores};
use crate::transport::REQUEST_TIMEOUT;
use crate::vended::Vended;
use crate::writer::sync_local;
use crate::{FileWriter, Grant, MetadataCache, StorageSettings, Vendor, Weighed, local_path};

/// What one statement asked of storage.
#[derive(Debug, Default)]
pub struct IoCounts {
    pub requests: AtomicU64,
    pub bytes_read: AtomicU64,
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

    /// The parsed form of an immutable file. `version` tells apart files that reuse a location.
    pub async fn cached<T: Weighed>(
        &self,
        location: &str,
        version: u64,
        load: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let key = Key { owner: self.owner.id, location: location.to_owned(), version, kind: TypeId::of::<T>() };
        self.owner.cache.get_or_load(key, load).await
    }

    pub async fn read(&self, location: &str) -> Result<Bytes> {
        let bytes =
            self.call("read", location, |store, path| async move { store.get(&path).await?.bytes().await }).await?;
        self.counts.bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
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
        self.counts.bytes_read.fetch_add(parts.iter().map(|part| part.len() as u64).sum(), Ordering::Relaxed);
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
                    self.counts.requests.fetch_add(1, Ordering::Relaxed);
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

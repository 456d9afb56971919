use std::any::TypeId;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use lakemoor_core::{Error, ErrorKind, MASK, Result, describe_causes};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{OBJECT_STORE_COALESCE_DEFAULT, ObjectStore, ObjectStoreExt, WriteMultipart, coalesce_ranges};
use parking_lot::Mutex;

use crate::cache::Key;
use crate::credentials::{Credentials, Vended};
use crate::location::Location;
use crate::s3::Connections;
use crate::{Grant, MetadataCache, S3Settings, Vendor, Weighed, local_path};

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
    vended: Option<Arc<Vended>>,
    buckets: Arc<Mutex<HashMap<BucketKey, Bucket>>>,
    counts: Arc<IoCounts>,
}

/// The bucket, and the prefix of the grant that applies.
type BucketKey = (String, Option<String>);

struct Owner {
    id: u64,
    s3: S3Settings,
    credentials: Arc<Credentials>,
    local: Arc<dyn ObjectStore>,
    connections: Connections,
    cache: MetadataCache,
}

#[derive(Clone)]
struct Bucket {
    store: Arc<dyn ObjectStore>,
    settings: Arc<S3Settings>,
    credentials: Arc<Credentials>,
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

impl Storage {
    /// Connects to nothing. Each call makes a new owner, which shares no client or cache entry with another.
    pub fn new(s3: S3Settings, cache: MetadataCache) -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        let owner = Owner {
            id: OWNERS.fetch_add(1, Ordering::Relaxed),
            credentials: Arc::new(Credentials::configured(s3.clone())),
            s3,
            local: Arc::new(LocalFileSystem::new()),
            connections: Connections::default(),
            cache,
        };
        Self { owner: Arc::new(owner), vended: None, buckets: Arc::default(), counts: Arc::default() }
    }

    /// For one table: `grants` come before the configured settings, and `vendor` renews them.
    #[must_use]
    pub fn with_grants(&self, grants: Vec<Grant>, vendor: Arc<dyn Vendor>) -> Self {
        Self { vended: Some(Arc::new(Vended::new(grants, vendor))), buckets: Arc::default(), ..self.clone() }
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

    /// The names of the files directly in `folder`.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let listing = self
            .call("list", folder, |store, path| async move { store.list_with_delimiter(Some(&path)).await })
            .await?;
        Ok(listing.objects.iter().filter_map(|object| object.location.filename()).map(str::to_owned).collect())
    }

    /// When this returns, the file is durable.
    pub async fn write(&self, location: &str, bytes: Bytes) -> Result<()> {
        let bytes = &bytes;
        self.call("write", location, |store, path| async move { store.put(&path, bytes.clone().into()).await }).await?;
        sync_local(location).await
    }

    /// For a file that may be too large to hold in memory.
    pub fn writer(&self, location: String) -> FileWriter {
        FileWriter { storage: self.clone(), location, upload: None }
    }

    pub async fn delete(&self, location: &str) -> Result<()> {
        self.call("delete", location, |store, path| async move { store.delete(&path).await }).await
    }

    async fn call<T, F>(
        &self,
        verb: &str,
        location: &str,
        request: impl Fn(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let attempts = async {
            let parsed = Location::parse(location)?;
            let send = |store| {
                self.counts.requests.fetch_add(1, Ordering::Relaxed);
                request(store, parsed.path.clone())
            };
            let Some(name) = parsed.bucket else {
                return send(self.owner.local.clone()).await.map_err(|error| classify(&error));
            };
            let bucket = self.bucket(name, location)?;
            let lease = match &*bucket.credentials {
                Credentials::Vended { vended, .. } => Some((vended, vended.lease().await?)),
                Credentials::Configured { .. } => None,
            };
            let mut outcome = send(bucket.store.clone()).await;
            if let (Err(error), Some((vended, lease))) = (&outcome, &lease)
                && matches!(classify(error).kind, ErrorKind::Denied | ErrorKind::Unauthenticated)
            {
                vended.current.reject(lease).await;
                outcome = send(bucket.store.clone()).await;
            }
            match outcome {
                Ok(value) => Ok(value),
                Err(error) => Err(bucket.explain(classify(&error)).await),
            }
        };
        Box::pin(attempts).await.map_err(|error| error.context(format!("cannot {verb} {location}")))
    }

    fn bucket(&self, name: &str, location: &str) -> Result<Bucket> {
        let granted = self.vended.as_ref().and_then(|vended| Some((vended, Grant::best(&vended.grants, location)?)));
        let key = (name.to_owned(), granted.map(|(_, grant)| grant.prefix.clone()));
        let mut buckets = self.buckets.lock();
        if let Some(bucket) = buckets.get(&key) {
            return Ok(bucket.clone());
        }
        let (settings, credentials) = match granted {
            Some((vended, grant)) if grant.s3.key_pair().is_some() => {
                let credentials = Credentials::Vended { vended: vended.clone(), location: location.to_owned() };
                (grant.s3.or(&self.owner.s3), Arc::new(credentials))
            }
            // The user's own keys go to the user's own endpoint, if there is one.
            Some((_, grant)) => (self.owner.s3.or(&grant.s3), self.owner.credentials.clone()),
            None => (self.owner.s3.clone(), self.owner.credentials.clone()),
        };
        let store = settings.open(name, credentials.clone(), self.owner.connections.clone())?;
        Ok(buckets.entry(key).or_insert(Bucket { store, settings: Arc::new(settings), credentials }).clone())
    }
}

impl Bucket {
    /// Says whose credentials were refused, and masks them: S3 quotes them in its replies.
    async fn explain(&self, mut error: Error) -> Error {
        if error.hint.is_some() {
            return error;
        }
        if let Ok(keys) = self.credentials.current().await {
            for secret in [&keys.key_id, &keys.secret_key].into_iter().chain(&keys.token) {
                error.message = error.message.replace(secret, MASK);
            }
        }
        error.message = self.settings.scrub(error.message);
        if !matches!(error.kind, ErrorKind::Denied | ErrorKind::Unauthenticated) {
            return error.hint("Check the S3 endpoint and region.");
        }
        let origin = match (&*self.credentials, &self.settings.role_arn, self.settings.key_pair()) {
            (Credentials::Vended { .. }, ..) => "vended by the catalog".to_owned(),
            (_, Some(role), _) => format!("of the role {role}"),
            (_, _, Some(_)) => "from the storage settings".to_owned(),
            _ => "from the AWS default chain".to_owned(),
        };
        error.message += &format!(" (region {}, credentials {origin})", self.settings.effective_region());
        error.hint("Check that these credentials may use this location.")
    }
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

fn classify(error: &object_store::Error) -> Error {
    use object_store::Error as Store;
    if let Store::Generic { source, .. } = error
        && let Some(ours) = source.downcast_ref::<Error>()
    {
        return ours.clone().hint("Check the catalog's storage credentials.");
    }
    let text = describe_causes(error);
    // An XML reply also holds the signed request, with its session token.
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let cause = match (element("Code"), element("Message")) {
        (Some(code), message) => format!("{code}: {}", message.unwrap_or_default()),
        _ => text.clone(),
    };
    match (error, element("Code")) {
        (_, Some("NoSuchBucket")) => Error::not_found(cause),
        (Store::NotFound { .. }, _) => Error::not_found("the file does not exist")
            .hint("If it was deleted or moved, restore it, or read an earlier snapshot with FOR VERSION AS OF."),
        (Store::PermissionDenied { .. }, _) => Error::new(ErrorKind::Denied, cause),
        (Store::Unauthenticated { .. }, _) | (_, Some("ExpiredToken" | "InvalidToken" | "TokenRefreshRequired")) => {
            Error::new(ErrorKind::Unauthenticated, cause)
        }
        (_, Some("SlowDown")) => Error::new(ErrorKind::Throttled, cause),
        _ => Error::new(ErrorKind::Unavailable, cause),
    }
}

/// A commit must not outlive, in a power cut, the files that it names.
async fn sync_local(location: &str) -> Result<()> {
    let Some(path) = local_path(location) else { return Ok(()) };
    for path in path.ancestors().take(2).filter(|path| !path.as_os_str().is_empty()) {
        let synced = async { tokio::fs::File::open(path).await?.sync_all().await };
        synced
            .await
            .map_err(|error| Error::new(ErrorKind::Unavailable, format!("cannot write {location}: {error}")))?;
    }
    Ok(())
}

/// Uploads a file in parts. Nothing is visible until [`FileWriter::finish`].
pub struct FileWriter {
    storage: Storage,
    location: String,
    upload: Option<WriteMultipart>,
}

impl FileWriter {
    const PARTS_IN_FLIGHT: usize = 4;

    pub fn location(&self) -> &str {
        &self.location
    }

    pub async fn append(&mut self, bytes: Bytes) -> Result<()> {
        let mut upload = match self.upload.take() {
            Some(upload) => upload,
            None => {
                let start = |store: Arc<dyn ObjectStore>, path| async move { store.put_multipart(&path).await };
                WriteMultipart::new(self.storage.call("write", &self.location, start).await?)
            }
        };
        upload.wait_for_capacity(Self::PARTS_IN_FLIGHT).await.map_err(|error| self.failure(&error))?;
        self.upload.insert(upload).put(bytes);
        Ok(())
    }

    /// A file that is all in `last` takes one request.
    pub async fn finish(mut self, last: Bytes) -> Result<()> {
        let Some(mut upload) = self.upload.take() else { return self.storage.write(&self.location, last).await };
        upload.put(last);
        upload.finish().await.map_err(|error| self.failure(&error))?;
        sync_local(&self.location).await
    }

    fn failure(&self, error: &object_store::Error) -> Error {
        classify(error).context(format!("cannot write {}", self.location))
    }
}

use std::sync::Arc;

use bytes::Bytes;
use lakemoor_core::{Error, ErrorKind, Result};
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};

use crate::{Storage, local_path};

/// A commit must not outlive, in a power cut, the files that it names.
pub(crate) async fn sync_local(location: &str) -> Result<()> {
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

    pub(crate) fn new(storage: Storage, location: String) -> Self {
        Self { storage, location, upload: None }
    }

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
        if let Err(error) = upload.wait_for_capacity(Self::PARTS_IN_FLIGHT).await {
            return Err(failure(&self.storage, &self.location, error).await);
        }
        self.upload.insert(upload).put(bytes);
        Ok(())
    }

    /// A file that is all in `last` takes one request.
    pub async fn finish(mut self, last: Bytes) -> Result<()> {
        let Some(mut upload) = self.upload.take() else { return self.storage.write(&self.location, last).await };
        upload.put(last);
        match upload.finish().await {
            Ok(_) => sync_local(&self.location).await,
            Err(error) => Err(failure(&self.storage, &self.location, error).await),
        }
    }
}

async fn failure(storage: &Storage, location: &str, error: object_store::Error) -> Error {
    storage.explain(location, &error).await.context(format!("cannot write {location}"))
}

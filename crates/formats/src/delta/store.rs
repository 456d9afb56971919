//! A table's log as an object store for the Delta kernel, so that it reads with our credentials and within their scope.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakemoor_core::{Error, ErrorKind};
use lakemoor_storage::{FileInfo, Storage, join};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;

/// Where the kernel believes every table to be.
pub const ROOT: &str = "memory:///table/";
const ROOT_PATH: &str = "table/";

#[derive(Clone, Debug)]
pub struct TableStore {
    pub storage: Storage,
    pub location: String,
    /// Every file that was read, since the kernel does not say which one it failed on.
    pub read: Arc<Mutex<Vec<String>>>,
    /// The kernel keeps only the text of an error.
    pub failure: Arc<Mutex<Option<Error>>>,
}

impl fmt::Display for TableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location)
    }
}

fn only_reads<T>() -> Result<T> {
    Err(object_store::Error::NotSupported { source: "the log is only read".into() })
}

fn describe(path: Path, file: &FileInfo) -> ObjectMeta {
    ObjectMeta { location: path, last_modified: file.modified.into(), size: file.size, e_tag: None, version: None }
}

impl TableStore {
    fn locate(&self, path: &Path) -> String {
        join(&self.location, path.as_ref().strip_prefix(ROOT_PATH).unwrap_or(path.as_ref()))
    }

    fn carry(&self, error: Error) -> object_store::Error {
        if error.kind == ErrorKind::NotFound {
            return object_store::Error::NotFound { path: error.message.clone(), source: error.into() };
        }
        *self.failure.lock() = Some(error.clone());
        object_store::Error::Generic { store: "Delta", source: error.into() }
    }

    fn listing(&self, folder: Option<&Path>, after: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, folder, after) = (self.clone(), folder.cloned().unwrap_or_default(), after.cloned());
        let list = async move {
            let files = store.storage.list_files(&store.locate(&folder), after.as_ref().and_then(Path::filename)).await;
            let files = files.map_err(|error| store.carry(error))?.into_iter().filter(|file| !file.name.contains('/'));
            Ok::<_, object_store::Error>(stream::iter(
                files.map(move |file| Ok(describe(Path::parse(format!("{folder}/{}", file.name))?, &file))),
            ))
        };
        stream::once(list).try_flatten().boxed()
    }
}

#[async_trait]
impl ObjectStore for TableStore {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let location = self.locate(path);
        let fetch = async {
            if options.head {
                let file = self.storage.file_info(&location).await?;
                return Ok((file.size, 0..0, Default::default()));
            }
            self.read.lock().push(location.clone());
            match &options.range {
                Some(object_store::GetRange::Bounded(range)) => {
                    Ok((range.end, range.clone(), self.storage.read_range(&location, range.clone()).await?))
                }
                wanted => {
                    let bytes = self.storage.read(&location).await?;
                    let size = bytes.len() as u64;
                    let range =
                        wanted.as_ref().map_or(Ok(0..size), |range| range.as_range(size)).map_err(Error::corrupt)?;
                    Ok((size, range.clone(), bytes.slice(range.start as usize..range.end as usize)))
                }
            }
        };
        let (size, range, bytes) = fetch.await.map_err(|error| self.carry(error))?;
        let meta =
            ObjectMeta { location: path.clone(), last_modified: Default::default(), size, e_tag: None, version: None };
        Ok(GetResult {
            extensions: Default::default(),
            payload: GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed()),
            meta,
            range,
            attributes: Default::default(),
        })
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listing(prefix, None)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listing(prefix, Some(offset).filter(|offset| Some(*offset) != prefix))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        Ok(ListResult {
            objects: self.list(prefix).try_collect().await?,
            common_prefixes: Vec::new(),
            extensions: Default::default(),
        })
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        only_reads()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        only_reads()
    }

    fn delete_stream(&self, _: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        stream::iter([only_reads()]).boxed()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        only_reads()
    }
}

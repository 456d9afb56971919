//! Deleted rows: by position, in delete files and deletion vectors, and by key. All are loaded on first use.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Int64Type};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use lakemoor_core::{Error, Result};
use lakemoor_storage::{Storage, Weighed, fingerprint};
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use crate::file::read_whole;
use crate::{Column, StoredFile};

const CONCURRENT_LOADS: usize = 16;
/// The id of the column of paths in a position delete file.
pub const FILE_PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;
/// Paimon's, with 32-bit positions.
const NARROW_VECTOR_MAGIC: [u8; 4] = 1_581_511_376u32.to_be_bytes();
const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

/// The deletes that apply to one data file.
#[derive(Clone, Debug, Default, Hash)]
pub struct Deletes {
    pub positions: Vec<PositionDeletes>,
    pub equalities: Vec<Arc<EqualityDeletes>>,
    /// An equality delete applies only if its own number is greater.
    pub sequence_number: i64,
}

#[derive(Clone, Debug)]
pub enum PositionDeletes {
    /// A file of paths and positions. `data_path` is the data file as it is spelled there.
    File { file: StoredFile, data_path: Arc<str> },
    /// A deletion vector that the table's metadata holds itself.
    Inline(Arc<RoaringTreemap>),
    /// A deletion vector within a file.
    Vector { location: Arc<str>, bytes: Range<u64> },
}

impl Hash for PositionDeletes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::File { file, data_path } => (0, file, data_path).hash(state),
            Self::Inline(positions) => (1, positions.iter().collect::<Vec<_>>()).hash(state),
            Self::Vector { location, bytes } => (2, location, bytes).hash(state),
        }
    }
}

impl Deletes {
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty() && self.equalities.is_empty()
    }

    pub(crate) async fn deleted_positions(&self, storage: &Storage) -> Result<RoaringTreemap> {
        let loads: Vec<_> = self.positions.iter().map(|deletes| deletes.load(storage)).collect();
        stream::iter(loads)
            .buffer_unordered(CONCURRENT_LOADS)
            .try_fold(RoaringTreemap::new(), async |all, some| Ok(all | some))
            .await
    }
}

struct PositionsByPath(HashMap<String, RoaringTreemap>);

impl Weighed for PositionsByPath {
    fn weight(&self) -> usize {
        self.0.iter().map(|(path, positions)| path.len() + positions.serialized_size()).sum()
    }
}

struct Vector(RoaringTreemap);

impl Weighed for Vector {
    fn weight(&self) -> usize {
        self.0.serialized_size()
    }
}

impl PositionDeletes {
    async fn load(&self, storage: &Storage) -> Result<RoaringTreemap> {
        match self {
            Self::Inline(positions) => Ok((**positions).clone()),
            Self::File { file, data_path } => {
                let by_path = storage.cached(&file.location, file.identity(), read_positions(storage, file)).await?;
                Ok(by_path.0.get(&**data_path).cloned().unwrap_or_default())
            }
            Self::Vector { location, bytes } => {
                let load = async {
                    let blob = storage.read_range(location, bytes.clone()).await?;
                    decode_vector(&blob).map(Vector).map_err(|cause| {
                        Error::corrupt(format!("cannot read the deletion vector in {location}: {cause}"))
                    })
                };
                Ok(storage.cached(location, lakemoor_storage::fingerprint(bytes), load).await?.0.clone())
            }
        }
    }
}

async fn read_positions(storage: &Storage, file: &StoredFile) -> Result<PositionsByPath> {
    let column = |id, name, data_type| Column::new(Some(id), Arc::new(Field::new(name, data_type, false)), Vec::new());
    let columns = [column(FILE_PATH_ID, "file_path", DataType::Utf8View), column(POSITION_ID, "pos", DataType::Int64)];
    let mut by_path = HashMap::<String, RoaringTreemap>::default();
    read_whole(storage, file, &columns, |batch| {
        let (paths, positions) = (batch.column(0).as_string_view(), batch.column(1).as_primitive::<Int64Type>());
        // The rows are sorted by path.
        for run in arrow::compute::partition(&batch.columns()[..1])?.ranges() {
            let deleted = by_path.entry(paths.value(run.start).to_owned()).or_default();
            deleted.extend(positions.values()[run].iter().map(|position| position.cast_unsigned()));
        }
        Ok(())
    })
    .await?;
    Ok(PositionsByPath(by_path))
}

/// The blob is a length, the magic bytes, a Roaring bitmap, and a CRC-32 of the two in the middle.
fn decode_vector(blob: &[u8]) -> Result<RoaringTreemap, String> {
    let parts =
        blob.split_first_chunk().and_then(|(length, rest)| rest.split_at_checked(u32::from_be_bytes(*length) as usize));
    let Some((body, Some(checksum))) = parts.map(|(body, rest)| (body, rest.first_chunk())) else {
        return Err("it is truncated, or its length is wrong".into());
    };
    if u32::from_be_bytes(*checksum) != crc32fast::hash(body) {
        return Err("its checksum is wrong".into());
    }
    let positions = match (body.strip_prefix(&VECTOR_MAGIC), body.strip_prefix(&NARROW_VECTOR_MAGIC)) {
        (Some(bitmap), _) => RoaringTreemap::deserialize_from(bitmap),
        (_, Some(bitmap)) => {
            roaring::RoaringBitmap::deserialize_from(bitmap).map(|low| RoaringTreemap::from_bitmaps([(0, low)]))
        }
        _ => return Err("it does not start with the magic bytes".into()),
    };
    positions.map_err(|error| error.to_string())
}

/// All the equality deletes with one set of key columns in one partition, so that a row takes one lookup.
#[derive(Debug)]
pub struct EqualityDeletes {
    /// Each is a top-level column, or a chain of structs that ends in the key.
    pub(crate) keys: Vec<Column>,
    /// With their sequence numbers.
    files: Vec<(StoredFile, i64)>,
    fingerprint: u64,
    loaded: OnceCell<Arc<DeletedKeys>>,
}

impl Hash for EqualityDeletes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

#[derive(Debug)]
pub(crate) struct DeletedKeys {
    keys: Vec<Column>,
    converter: RowConverter,
    newest_delete: HashMap<Box<[u8]>, i64>,
}

impl EqualityDeletes {
    pub fn new(keys: Vec<Column>, files: Vec<(StoredFile, i64)>) -> Self {
        let ids: Vec<_> = keys.iter().map(|key| key.leaf().id).collect();
        Self { fingerprint: fingerprint(&(ids, &files)), keys, files, loaded: OnceCell::new() }
    }

    pub(crate) async fn load(&self, storage: &Storage) -> Result<Arc<DeletedKeys>> {
        let load = async || {
            let leaf = |key: &Column| SortField::new(key.leaf().data_type().clone());
            let converter = RowConverter::new(self.keys.iter().map(leaf).collect()).map_err(Error::internal)?;
            let newest_delete = parking_lot::Mutex::new(HashMap::<Box<[u8]>, i64>::default());
            let loads = self.files.iter().map(|(file, sequence_number)| {
                read_whole(storage, file, &self.keys, |batch| {
                    let mut newest_delete = newest_delete.lock();
                    for key in &encode(&converter, &self.keys, batch.columns())? {
                        let newest = newest_delete.entry(key.data().into()).or_insert(*sequence_number);
                        *newest = (*newest).max(*sequence_number);
                    }
                    Ok(())
                })
            });
            stream::iter(loads.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_LOADS).try_collect::<()>().await?;
            Ok(Arc::new(DeletedKeys { keys: self.keys.clone(), converter, newest_delete: newest_delete.into_inner() }))
        };
        self.loaded.get_or_try_init(load).await.cloned()
    }
}

impl DeletedKeys {
    /// Which rows of a data file with this sequence number are not deleted. NULL keys match each other.
    pub fn survivors(&self, keys: &[ArrayRef], sequence_number: i64) -> Result<BooleanBuffer, ArrowError> {
        let survives = |key: arrow::row::Row<'_>| {
            self.newest_delete.get(key.data()).is_none_or(|newest| *newest <= sequence_number)
        };
        Ok(encode(&self.converter, &self.keys, keys)?.iter().map(survives).collect())
    }
}

fn encode(converter: &RowConverter, keys: &[Column], arrays: &[ArrayRef]) -> Result<Rows, ArrowError> {
    let leaves = keys.iter().zip(arrays).filter_map(|(key, values)| Some(key.values_of(key.leaf().id?, values)?.1));
    converter.convert_columns(&leaves.collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blob(positions: &RoaringTreemap) -> Vec<u8> {
        let mut body = VECTOR_MAGIC.to_vec();
        positions.serialize_into(&mut body).unwrap();
        [&(body.len() as u32).to_be_bytes(), &body[..], &crc32fast::hash(&body).to_be_bytes()].concat()
    }

    #[test]
    fn a_vector_holds_positions_past_32_bits() {
        let positions: RoaringTreemap = (0..200_000).step_by(3).chain([1 << 40]).collect();
        assert_eq!(decode_vector(&blob(&positions)).unwrap(), positions);
    }

    #[test]
    fn every_damaged_or_cut_vector_is_refused() {
        let good = blob(&[1, 5, 70_000].into_iter().collect());
        for index in 0..good.len() {
            let mut damaged = good.clone();
            damaged[index] ^= 1;
            assert!(decode_vector(&damaged).is_err() && decode_vector(&good[..index]).is_err(), "byte {index}");
        }
    }
}

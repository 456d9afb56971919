//! Routes rows to the files of their partitions, within a bounded amount of memory.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::row::{RowConverter, SortField};
use datafusion::common::runtime::JoinSet;
use iceberg::spec::{DataFile, Literal, PartitionSpecRef, Struct, Transform};
use itertools::Itertools;
use lakemoor_core::{Error, Result, names};
use lakemoor_scan::Column;
use lakemoor_storage::{Storage, join};

use super::data_file::{DataFileWriter, Layout};
use crate::iceberg::table::scalar_at;
use crate::iceberg::transform;
use crate::iceberg::values::literal_from_scalar;

/// An open Parquet encoder costs about this much, so a partition gets one only when it holds more in rows.
const ENCODE_ABOVE_BYTES: usize = 4 << 20;
/// A file's size is checked after this many rows.
const ROWS_PER_WRITE: usize = 8192;
const FILES_FINISHING: usize = 16;

pub(super) struct PartitionedWriter {
    layout: Arc<Layout>,
    /// In their file form.
    columns: Vec<Column>,
    spec: PartitionSpecRef,
    storage: Storage,
    data_folder: String,
    memory_limit: usize,
    memory: usize,
    /// Rows that are not routed yet, and their size. One batch alone would give each partition only a few.
    unrouted: (Vec<RecordBatch>, usize),
    partitions: HashMap<Vec<u8>, Partition>,
    finishing: JoinSet<Result<DataFile>>,
    finished: Vec<DataFile>,
    /// Every file that was begun.
    pub locations: Vec<String>,
}

struct Partition {
    /// Partitions are finished in the order in which they came.
    arrival: usize,
    values: Struct,
    folder: String,
    waiting: Vec<RecordBatch>,
    file: Option<DataFileWriter>,
    memory: usize,
}

impl PartitionedWriter {
    pub fn new(
        layout: Layout,
        columns: Vec<Column>,
        spec: PartitionSpecRef,
        storage: Storage,
        data_folder: String,
        memory_limit: usize,
    ) -> Self {
        let (unrouted, partitions, finishing, finished, locations) = Default::default();
        Self {
            layout: Arc::new(layout),
            columns,
            spec,
            storage,
            data_folder,
            memory_limit,
            memory: 0,
            unrouted,
            partitions,
            finishing,
            finished,
            locations,
        }
    }

    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.unrouted.1 += batch.get_array_memory_size();
        self.unrouted.0.push(batch);
        if self.spec.fields().is_empty() || self.unrouted.1 >= self.memory_limit / 8 {
            self.route().await
        } else {
            Ok(())
        }
    }

    async fn route(&mut self) -> Result<()> {
        let batch = &concat_batches(&self.layout.file_schema, &std::mem::take(&mut self.unrouted).0)
            .map_err(Error::internal)?;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let values: Vec<_> =
            self.spec.fields().iter().map(|field| self.partition_values(batch, field)).try_collect()?;
        for (key, rows) in group_rows(&values, batch.num_rows())? {
            let mut partition = match self.partitions.remove(&key) {
                Some(partition) => partition,
                None => self.new_partition(&values, rows[0] as usize)?,
            };
            let whole = rows.len() == batch.num_rows();
            partition.waiting.push(if whole {
                batch.clone()
            } else {
                take_record_batch(batch, &UInt32Array::from(rows)).map_err(Error::internal)?
            });
            let held: usize = partition.waiting.iter().map(RecordBatch::get_array_memory_size).sum();
            if partition.file.is_some() || held >= ENCODE_ABOVE_BYTES.min(self.layout.settings.target_file_bytes) {
                self.encode(&mut partition).await?;
            }
            let memory = partition.file.as_ref().map_or(held, DataFileWriter::memory);
            self.memory = self.memory + memory - std::mem::replace(&mut partition.memory, memory);
            self.partitions.insert(key, partition);
        }
        if self.memory > self.memory_limit {
            let largest_first = self
                .partitions
                .iter()
                .sorted_by_key(|(_, partition)| usize::MAX - partition.memory)
                .map(|(key, _)| key.clone())
                .collect_vec();
            for key in largest_first {
                let Some(partition) =
                    (self.memory > self.memory_limit / 2).then(|| self.partitions.remove(&key)).flatten()
                else {
                    break;
                };
                self.close(partition).await?;
            }
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<Vec<DataFile>> {
        self.route().await?;
        for partition in std::mem::take(&mut self.partitions).into_values().sorted_by_key(|partition| partition.arrival)
        {
            self.close(partition).await?;
        }
        self.wait_for_files(0).await?;
        let order: HashMap<_, _> = self.locations.iter().map(String::as_str).zip(0..).collect();
        Ok(self.finished.drain(..).sorted_by_key(|file| order.get(file.file_path()).copied()).collect())
    }

    fn partition_values(&self, batch: &RecordBatch, field: &iceberg::spec::PartitionField) -> Result<ArrayRef> {
        let source = self
            .columns
            .iter()
            .zip(batch.columns())
            .find_map(|(column, values)| column.values_of(field.source_id, values));
        match (source, field.transform) {
            (Some((_, values)), transform) => transform::apply(transform, &values)
                .map_err(|error| Error::invalid(format!("partition field {}: {error}", field.name))),
            (None, Transform::Void) => Ok(Arc::new(arrow::array::Int32Array::new_null(batch.num_rows()))),
            (None, _) => Err(Error::corrupt(format!("the source column of partition field {} is missing", field.name))),
        }
    }

    fn new_partition(&self, values: &[ArrayRef], row: usize) -> Result<Partition> {
        let mut folder = self.data_folder.clone();
        let mut literals: Vec<Option<Literal>> = Vec::new();
        for (field, values) in self.spec.fields().iter().zip(values) {
            let literal = literal_from_scalar(scalar_at(values, row)?, false)?;
            let shown = match (field.transform, &literal) {
                (_, None) => "null".to_owned(),
                (Transform::Day, Some(_)) => scalar_at(values, row)?
                    .cast_to(&arrow::datatypes::DataType::Date32)
                    .map_err(Error::internal)?
                    .to_string(),
                _ => arrow::util::display::array_value_to_string(values, row).unwrap_or_default(),
            };
            // The folder is only for people: readers take partition values from the manifest.
            folder = join(&folder, &format!("{}={}", names::path_segment(&field.name), names::path_segment(&shown)));
            literals.push(literal);
        }
        let arrival = self.locations.len() + self.partitions.len();
        Ok(Partition {
            arrival,
            values: literals.into_iter().collect(),
            folder,
            waiting: Vec::new(),
            file: None,
            memory: 0,
        })
    }

    async fn encode(&mut self, partition: &mut Partition) -> Result<()> {
        let in_pieces = |batch: RecordBatch| {
            (0..batch.num_rows())
                .step_by(ROWS_PER_WRITE)
                .map(move |start| batch.slice(start, ROWS_PER_WRITE.min(batch.num_rows() - start)))
        };
        for batch in std::mem::take(&mut partition.waiting).into_iter().flat_map(in_pieces) {
            let mut file = match partition.file.take() {
                Some(file) => file,
                None => {
                    let location = join(&partition.folder, &format!("{}.parquet", uuid::Uuid::new_v4()));
                    self.locations.push(location.clone());
                    DataFileWriter::new(self.layout.clone(), self.storage.writer(location))?
                }
            };
            file.write(&batch).await?;
            if file.is_full() {
                self.finish_file(file, partition.values.clone()).await?;
            } else {
                partition.file = Some(file);
            }
        }
        Ok(())
    }

    async fn close(&mut self, mut partition: Partition) -> Result<()> {
        self.memory -= partition.memory;
        self.encode(&mut partition).await?;
        match partition.file {
            Some(file) => self.finish_file(file, partition.values).await,
            None => Ok(()),
        }
    }

    async fn finish_file(&mut self, file: DataFileWriter, partition: Struct) -> Result<()> {
        self.finishing.spawn(file.finish(partition));
        self.wait_for_files(FILES_FINISHING).await
    }

    pub async fn wait_for_files(&mut self, at_most: usize) -> Result<()> {
        while self.finishing.len() > at_most
            && let Some(file) = self.finishing.join_next().await
        {
            self.finished.push(file.map_err(Error::internal)??);
        }
        Ok(())
    }
}

/// The rows of each partition, in order of first appearance.
fn group_rows(values: &[ArrayRef], rows: usize) -> Result<Vec<(Vec<u8>, Vec<u32>)>> {
    if values.is_empty() {
        return Ok(vec![(Vec::new(), (0..rows as u32).collect())]);
    }

    let converter = RowConverter::new(values.iter().map(|values| SortField::new(values.data_type().clone())).collect());
    let keys = converter.and_then(|converter| converter.convert_columns(values)).map_err(Error::internal)?;
    let groups = keys.iter().map(|key| key.data()).zip(0..).into_group_map();
    Ok(groups
        .into_iter()
        .map(|(key, rows): (&[u8], Vec<u32>)| (key.to_vec(), rows))
        .sorted_by_key(|(_, rows)| rows[0])
        .collect())
}

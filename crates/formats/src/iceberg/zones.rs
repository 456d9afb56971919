//! What manifest lists and manifests say about the values in their files.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, UInt64Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_not_null};
use arrow::datatypes::{DataType, Field, Int32Type, UInt64Type};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use iceberg::spec::{FieldSummary, ManifestFile, Transform};
use lakemoor_scan::{Column, Zone, Zones, conform};

use super::manifest::{Manifest, Metric};
use super::transform;
use super::values::decode_bounds;

/// A field of a partition spec.
#[derive(Clone, Debug)]
pub(super) struct PartitionField {
    pub source_id: i32,
    pub transform: Transform,
    /// Describes its values. `None` for a void or unknown transform.
    pub values: Option<Column>,
}

/// The least and the greatest partition value in each container, and its count of NULLs.
type PartitionZone<'a> = &'a dyn Fn(usize, &Column) -> Option<Zone>;

/// What each partition field on `column` says about it.
fn from_partitions(
    spec: &[PartitionField],
    column: &Column,
    partition_zone: PartitionZone<'_>,
) -> Vec<(Transform, Zone)> {
    let on_column = spec.iter().enumerate().filter(|(_, field)| Some(field.source_id) == column.id);
    let zone = |(position, field): (usize, &PartitionField)| {
        let values = partition_zone(position, field.values.as_ref()?)?;
        let zone = match transform::source_bounds(field.transform, &values.min, &values.max, column.data_type()).ok()? {
            Some((min, max)) => Zone { min, max, nulls: values.nulls },
            None => Zone { nulls: values.nulls, ..Zone::unknown(column.data_type(), values.min.len()) },
        };
        Some((field.transform, zone))
    };
    on_column.filter_map(zone).collect()
}

/// Takes each bound from the first zone that knows it.
fn first_known(zones: impl IntoIterator<Item = Zone>) -> Option<Zone> {
    let or = |a: &ArrayRef, b: &ArrayRef| {
        if a.null_count() == 0 { Some(a.clone()) } else { zip(&is_not_null(a).ok()?, a, b).ok() }
    };
    let mut zones = zones.into_iter();
    let first = zones.next()?;
    zones.try_fold(first, |a, b| {
        let nulls = a.nulls.iter().zip(&b.nulls).map(|(a, b)| a.or(b)).collect();
        Some(Zone { min: or(&a.min, &b.min)?, max: or(&a.max, &b.max)?, nulls })
    })
}

fn lacks_buckets(
    spec: &[PartitionField],
    column: &Column,
    values: &[&ScalarValue],
    partition_zone: PartitionZone<'_>,
) -> Option<Vec<bool>> {
    let (position, field) = spec
        .iter()
        .enumerate()
        .find(|(_, field)| Some(field.source_id) == column.id && matches!(field.transform, Transform::Bucket(_)))?;
    let mut values = ScalarValue::iter_to_array(values.iter().copied().cloned())
        .ok()
        .filter(|values| values.data_type() == column.data_type())?;
    if column.is_uuid {
        let stored = Column { field: Arc::new(Field::new("", DataType::FixedSizeBinary(16), true)), ..column.clone() };
        values = conform(&values, column, &stored, &[]).ok()?;
    }
    let buckets = transform::apply(field.transform, &values).ok()?;
    let held = partition_zone(position, field.values.as_ref()?)?;
    let ranges = held.min.as_primitive::<Int32Type>().iter().zip(held.max.as_primitive::<Int32Type>());
    let wanted = buckets.as_primitive::<Int32Type>();
    Some(
        ranges
            .map(|(low, high)| {
                low.zip(high)
                    .is_some_and(|(low, high)| wanted.iter().flatten().all(|bucket| bucket < low || bucket > high))
            })
            .collect(),
    )
}

/// The manifests of one partition spec.
pub(super) struct ManifestZones<'a> {
    pub spec: &'a [PartitionField],
    pub manifests: &'a [&'a ManifestFile],
}

impl ManifestZones<'_> {
    fn partition_zone(&self, position: usize, values: &Column) -> Option<Zone> {
        let summaries: Vec<_> =
            self.manifests.iter().map(|manifest| manifest.partitions.as_ref()?.get(position)).collect();
        let bounds = |side: fn(&FieldSummary) -> Option<&[u8]>| {
            decode_ordered(&summaries.iter().map(|summary| side((*summary)?)).collect(), values).ok()
        };
        let zone = Zone {
            min: bounds(|summary| summary.lower_bound.as_deref().map(Vec::as_slice))?,
            max: bounds(|summary| summary.upper_bound.as_deref().map(Vec::as_slice))?,
            nulls: summaries
                .iter()
                .map(|summary| summary.is_some_and(|summary| !summary.contains_null).then_some(0))
                .collect(),
        };
        let may_hold_nan =
            summaries.iter().map(|summary| Some(summary.and_then(|summary| summary.contains_nan) != Some(false)));
        zone.allowing_for_nan(&may_hold_nan.collect()).ok()
    }
}

/// Java orders UUIDs as signed numbers and other writers as bytes, so their bounds say nothing.
fn decode_ordered(bounds: &BinaryArray, column: &Column) -> Result<ArrayRef, ArrowError> {
    if column.is_uuid {
        Ok(arrow::array::new_null_array(column.data_type(), bounds.len()))
    } else {
        decode_bounds(bounds, column.data_type())
    }
}

impl Zones for ManifestZones<'_> {
    fn rows(&self) -> UInt64Array {
        UInt64Array::new_null(self.manifests.len())
    }

    fn zone(&self, column: &Column) -> Option<Zone> {
        first_known(
            from_partitions(self.spec, column, &|position, values| self.partition_zone(position, values))
                .into_iter()
                .map(|(_, zone)| zone),
        )
    }

    fn lacks(&self, column: &Column, values: &[&ScalarValue]) -> Option<Vec<bool>> {
        lacks_buckets(self.spec, column, values, &|position, values| self.partition_zone(position, values))
    }
}

/// The files of one manifest.
pub(super) struct FileZones<'a> {
    pub spec: &'a [PartitionField],
    pub manifest: &'a Manifest,
}

impl FileZones<'_> {
    fn partition_zone(&self, position: usize, values: &Column) -> Option<Zone> {
        let values = self.manifest.partition_values(position, values).ok()?;
        let nulls = self
            .manifest
            .entries
            .iter()
            .enumerate()
            .map(|(row, entry)| if values.is_null(row) { entry.rows } else { 0 });
        // A NaN here is the value itself, and the bounds become unknown.
        let zone = Zone { min: values.clone(), max: values.clone(), nulls: UInt64Array::from_iter_values(nulls) };
        zone.allowing_for_nan(&BooleanArray::from(vec![false; values.len()])).ok()
    }

    fn metrics_zone(&self, column: &Column, id: i32) -> Result<Zone, ArrowError> {
        let zone = Zone {
            min: decode_ordered(&self.manifest.bounds(Metric::LowerBounds, id)?, column)?,
            max: decode_ordered(&self.manifest.bounds(Metric::UpperBounds, id)?, column)?,
            nulls: cast(&self.manifest.counts(Metric::NullCounts, id)?, &DataType::UInt64)?
                .as_primitive::<UInt64Type>()
                .clone(),
        };
        if !column.data_type().is_floating() {
            return Ok(zone);
        }
        zone.allowing_for_nan(
            &self.manifest.counts(Metric::NanCounts, id)?.iter().map(|nans| Some(nans != Some(0))).collect(),
        )
    }
}

impl Zones for FileZones<'_> {
    fn rows(&self) -> UInt64Array {
        self.manifest.entries.iter().map(|entry| entry.rows).collect()
    }

    fn zone(&self, column: &Column) -> Option<Zone> {
        let partitions = from_partitions(self.spec, column, &|position, values| self.partition_zone(position, values));
        let (exact, ranges): (Vec<_>, Vec<_>) =
            partitions.into_iter().partition(|(transform, _)| *transform == Transform::Identity);
        let zones = |zones: Vec<(Transform, Zone)>| zones.into_iter().map(|(_, zone)| zone);
        // The partition value is the column's only value, and nothing else can add to that.
        zones(exact)
            .next()
            .or_else(|| first_known(self.metrics_zone(column, column.id?).into_iter().chain(zones(ranges))))
    }

    fn lacks(&self, column: &Column, values: &[&ScalarValue]) -> Option<Vec<bool>> {
        lacks_buckets(self.spec, column, values, &|position, values| self.partition_zone(position, values))
    }
}

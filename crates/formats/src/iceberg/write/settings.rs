//! The table properties that govern writing.

use std::collections::HashMap;

use lakemoor_core::{Error, Result};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;

type Properties = HashMap<String, String>;

const METRICS_DEFAULT: &str = "write.metadata.metrics.default";

const UNHONOURED: [&str; 4] = [
    "write.parquet.bloom-filter",
    "write.metadata.compression-codec",
    "write.metadata.delete-after-commit",
    "write.object-storage",
];

/// How much of a column's statistics goes into manifests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MetricsMode {
    None,
    Counts,
    Bounds,
}

pub(super) struct WriteSettings {
    pub target_file_bytes: usize,
    pub row_group_bytes: usize,
    pub parquet: WriterProperties,
    properties: Properties,
}

/// Refuses, when a table is created, the write properties that we could not honour.
pub fn check_properties(properties: &Properties) -> Result<()> {
    for (key, value) in properties {
        let value = value.to_lowercase();
        if key.starts_with("write.metadata.metrics.")
            && !["none", "counts", "full"].contains(&&*value)
            && truncation(&value).is_none()
        {
            return Err(Error::invalid(format!("the table property {key} must be none, counts, truncate(N) or full")));
        } else if UNHONOURED.iter().any(|prefix| key.starts_with(prefix)) && !["false", "none"].contains(&&*value) {
            return Err(Error::unsupported(format!("the table property {key} is not supported")).hint("Leave it out."));
        }
    }
    match properties.get("write.format.default") {
        Some(format) if !format.eq_ignore_ascii_case("parquet") => {
            Err(Error::unsupported(format!("writing {format} files is not supported"))
                .hint("Leave out write.format.default; Lakemoor writes Parquet."))
        }
        _ => WriteSettings::new(properties).map(drop),
    }
}

fn truncation(mode: &str) -> Option<usize> {
    mode.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok().filter(|length| *length > 0)
}

fn number(properties: &Properties, key: &str) -> Result<Option<usize>> {
    let parse = |text: &String| text.trim().parse().ok().filter(|number| *number > 0);
    properties
        .get(key)
        .map(|text| {
            parse(text).ok_or_else(|| {
                Error::invalid(format!("the table property {key} must be a positive number, not '{text}'"))
            })
        })
        .transpose()
}

impl WriteSettings {
    pub fn new(properties: &Properties) -> Result<Self> {
        let level = number(properties, "write.parquet.compression-level")?.map(|level| level.min(99));
        let bad_level = |error| {
            Error::invalid(format!("the table property write.parquet.compression-level is out of range: {error}"))
        };
        let compression = match properties
            .get("write.parquet.compression-codec")
            .map_or("zstd".into(), |codec| codec.to_lowercase())
            .as_str()
        {
            "zstd" => Compression::ZSTD(ZstdLevel::try_new(level.unwrap_or(1) as i32).map_err(bad_level)?),
            "gzip" => Compression::GZIP(GzipLevel::try_new(level.unwrap_or(6) as u32).map_err(bad_level)?),
            "snappy" => Compression::SNAPPY,
            "lz4" | "lz4_raw" => Compression::LZ4_RAW,
            "brotli" => Compression::BROTLI(Default::default()),
            "uncompressed" | "none" => Compression::UNCOMPRESSED,
            other => {
                return Err(Error::unsupported(format!("the Parquet codec '{other}' is not supported"))
                    .hint("Use zstd, gzip, snappy, lz4, brotli or uncompressed."));
            }
        };
        // Less than 16 bytes would cut into UUIDs and decimals.
        let bound_bytes = match properties.get(METRICS_DEFAULT).map(|mode| mode.to_lowercase()) {
            Some(mode) if mode == "full" => None,
            mode => Some(mode.as_deref().and_then(truncation).unwrap_or(64).max(16)),
        };
        let parquet = WriterProperties::builder()
            .set_compression(compression)
            .set_statistics_truncate_length(bound_bytes)
            .set_max_row_group_row_count(Some(
                number(properties, "write.parquet.row-group-limit")?.unwrap_or(512 * 1024),
            ))
            .set_data_page_size_limit(number(properties, "write.parquet.page-size-bytes")?.unwrap_or(1 << 20))
            .set_data_page_row_count_limit(number(properties, "write.parquet.page-row-limit")?.unwrap_or(20_000));
        let page_rows = number(properties, "write.parquet.page-row-limit")?.unwrap_or(usize::MAX);
        Ok(Self {
            target_file_bytes: number(properties, "write.target-file-size-bytes")?.unwrap_or(512 << 20),
            row_group_bytes: number(properties, "write.parquet.row-group-size-bytes")?.unwrap_or(128 << 20),
            // A page's limits are checked only between write batches.
            parquet: parquet.set_write_batch_size(page_rows.min(1024)).build(),
            properties: properties.clone(),
        })
    }

    pub fn metrics_mode(&self, column: &str) -> MetricsMode {
        let mode = self
            .properties
            .get(&format!("write.metadata.metrics.column.{column}"))
            .or(self.properties.get(METRICS_DEFAULT));
        match mode.map(|mode| mode.to_lowercase()).as_deref() {
            Some("none") => MetricsMode::None,
            Some("counts") => MetricsMode::Counts,
            _ => MetricsMode::Bounds,
        }
    }
}

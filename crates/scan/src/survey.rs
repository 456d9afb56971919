//! For tables whose metadata counts no rows: what the footers of their first files say.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;

use crate::file::OpenFile;
use crate::{Column, DataFile, FileFormat, FileSet, Zone};

const SURVEYED_FILES: usize = 64;

/// Estimates, which never decide an answer.
pub(crate) struct Survey {
    pub rows: u64,
    /// By column id, with one entry for each row group.
    pub zones: HashMap<i32, Zone>,
}

/// Fills in the rows of the files that it opens. Their footers stay cached for the scan, which also reports any damage.
pub(crate) async fn survey(set: &mut FileSet, columns: &[&Column]) -> Survey {
    let has_footer = |file: &DataFile| matches!(file.stored.format, FileFormat::Parquet | FileFormat::Orc);
    let uncounted = set.files.iter().positions(|file| file.stored.rows.is_none() && has_footer(file));
    let (uncounted, known) = (uncounted.take(SURVEYED_FILES).collect_vec(), &*set);
    let opened = join_all(uncounted.iter().map(|at| OpenFile::open_data(known, &known.files[*at]))).await;
    let mut zones: HashMap<_, Vec<_>> = HashMap::new();
    for (at, file) in uncounted.into_iter().zip(opened) {
        let Ok(file) = file else { continue };
        Arc::make_mut(&mut set.files)[at].stored.rows = file.rows();
        for column in columns.iter().filter(|column| column.id.is_some_and(|id| !set.zones.contains_key(&id))) {
            zones.entry(column.id).or_default().extend(file.zone(column));
        }
    }
    let zones = columns.iter().filter_map(|column| {
        Some((column.id?, Zone::concat(column.data_type(), zones.get(&column.id).filter(|all| !all.is_empty())?).ok()?))
    });
    let counted = set.files.iter().filter_map(|file| Some((file.stored.rows?, file.stored.size)));
    let (rows, bytes) = counted.fold((0u64, 0), |(rows, bytes), file| (rows.saturating_add(file.0), bytes + file.1));
    let estimate = |file: &DataFile| match (file.stored.rows, rows) {
        (None, 1..) => (file.stored.size as f64 * rows as f64 / bytes as f64) as u64,
        _ => file.stored.likely_rows(),
    };
    Survey { rows: set.files.iter().map(estimate).fold(0, u64::saturating_add), zones: zones.collect() }
}

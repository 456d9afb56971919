//! From paths, folders and globs to files.

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};
use itertools::Itertools;
use lakemoor_core::{Error, Result, found};
use lakemoor_storage::{FileInfo, Storage, join};

use super::PlainFormat;
use crate::file_list::refuse_streaming_sink;

const CONCURRENT_LISTINGS: usize = 16;
const WILDCARDS: [char; 3] = ['*', '?', '['];
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// Each path must give at least one file.
pub async fn expand(storage: &Storage, paths: &[String], format: PlainFormat) -> Result<Vec<FileInfo>> {
    let files = |path: &String| {
        let path = path.clone();
        async move {
            let files = files_at(storage, &path, format).await?;
            let none = || {
                Error::not_found(format!("no file matches {path}"))
                    .hint("A relative path starts at the working folder.")
            };
            Some(files).filter(|files| !files.is_empty()).ok_or_else(none)
        }
    };
    if paths.is_empty() {
        return Err(Error::invalid("the list of paths is empty"));
    }
    stream::iter(paths.iter().map(files).collect_vec()).buffered(CONCURRENT_LISTINGS).try_concat().await
}

async fn files_at(storage: &Storage, path: &str, format: PlainFormat) -> Result<Vec<FileInfo>> {
    // A file's own name may hold a bracket.
    if !path.contains(['*', '?'])
        && !path.ends_with('/')
        && let Some(file) = found(storage.file_info(path).await)?
    {
        return Ok(vec![file]);
    }
    let Some(wildcard) = path.find(WILDCARDS) else { return folder(storage, path, format).await };
    let (base, pattern) = path[..wildcard].rfind('/').map_or((".", path), |end| (&path[..=end], &path[end + 1..]));
    let mut files = matching(storage, base.to_owned(), pattern).await?;
    files.retain(|file| !file.is_hidden() || pattern.split('/').any(|step| step.starts_with(['_', '.'])));
    Ok(files)
}

/// Lists no deeper than the pattern reaches.
fn matching<'a>(storage: &'a Storage, folder: String, pattern: &'a str) -> BoxFuture<'a, Result<Vec<FileInfo>>> {
    let compile = |text: &str| {
        Pattern::new(text).map_err(|error| Error::invalid(format!("the pattern {text} is not valid: {}", error.msg)))
    };
    Box::pin(async move {
        let (mut files, whole) = match pattern.split_once('/') {
            _ if pattern.starts_with("**") => (storage.list_files(&folder, None).await?, compile(pattern)?),
            None => (storage.files_in(&folder).await?, compile(pattern)?),
            Some((step, rest)) => {
                let (step, inner) = (compile(step)?, storage.list(&folder).await?.folders);
                let descend = |name: String| {
                    let below = matching(storage, join(&folder, &name), rest);
                    async move {
                        Ok::<_, Error>(
                            below
                                .await?
                                .into_iter()
                                .map(|file| FileInfo { name: format!("{name}/{}", file.name), ..file })
                                .collect_vec(),
                        )
                    }
                };
                let listings = inner
                    .into_iter()
                    .filter(|name| step.matches_with(name, MATCHING))
                    .sorted()
                    .map(descend)
                    .collect_vec();
                return stream::iter(listings).buffered(CONCURRENT_LISTINGS).try_concat().await;
            }
        };
        files.retain(|file| whole.matches_with(&file.name, MATCHING));
        Ok(files)
    })
}

async fn folder(storage: &Storage, folder: &str, format: PlainFormat) -> Result<Vec<FileInfo>> {
    let mut files = storage.list_files(folder, None).await?;
    refuse_streaming_sink(folder, &files)?;
    let marks = [
        ("_delta_log/", "", "delta_scan"),
        (".hoodie/", "", "hudi_scan"),
        ("metadata/", ".metadata.json", "iceberg_scan"),
        ("schema/schema-", "", "paimon_scan"),
    ];
    let is_marked = |(start, end, _): &(&str, &str, &str)| {
        files.iter().any(|file| file.name.starts_with(start) && file.name.ends_with(end))
    };
    if let Some((_, _, function)) = marks.into_iter().find(is_marked) {
        return Err(Error::invalid(format!("{folder} is a table, and not all of its files hold its current rows"))
            .hint(format!("Read it with {function}.")));
    }
    // Hive gives its files no extension, or only that of their compression.
    let is_bare = |name: &str| {
        name.rsplit('/')
            .next()
            .and_then(|name| name.rsplit_once('.'))
            .is_none_or(|(_, end)| ["gz", "bz2", "zst", "snappy", "deflate", "lz4"].contains(&end))
    };
    files.retain(|file| {
        !file.is_hidden()
            && PlainFormat::of(&file.name).map_or(is_bare(&file.name) && file.size > 0, |own| own == format)
    });
    Ok(files)
}

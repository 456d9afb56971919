//! Locations are literal: a percent sign, a plus or a space is part of the name.

use std::path::{Component, PathBuf};

use lakemoor_core::{Error, Result};
use object_store::path::Path;

pub(crate) struct Location<'a> {
    /// `None` on the local disk.
    pub bucket: Option<&'a str>,
    pub path: Path,
}

impl<'a> Location<'a> {
    pub fn parse(location: &'a str) -> Result<Self> {
        let (bucket, path) = match (local_path(location), location.split_once("://")) {
            (Some(path), _) => (None, Path::parse(resolve(path)?.to_string_lossy())),
            (_, Some(("s3" | "s3a" | "s3n", rest))) => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
                    return Err(Error::invalid("that is not a valid bucket name"));
                }
                (Some(bucket), Path::parse(key))
            }
            (_, other) => {
                let scheme = other.map_or(location, |(scheme, _)| scheme);
                return Err(Error::unsupported(format!("{scheme}:// storage is not supported"))
                    .hint("Lakemoor reads local paths and s3://."));
            }
        };
        Ok(Self { bucket, path: path.map_err(|error| Error::invalid(error.to_string()))? })
    }
}

/// An absolute path without `..`, which object stores do not accept.
fn resolve(path: PathBuf) -> Result<PathBuf> {
    let resolved = if path.components().any(|part| part == Component::ParentDir) {
        path.canonicalize()
    } else {
        std::path::absolute(path)
    };
    resolved.map_err(|error| Error::not_found(error.to_string()))
}

/// The path on this machine that a plain path or a `file:` location names.
pub fn local_path(location: &str) -> Option<PathBuf> {
    match location.strip_prefix("file:") {
        Some(rest) => Some(rest.strip_prefix("//").unwrap_or(rest).into()),
        None => (!location.contains("://")).then(|| location.into()),
    }
}

pub fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_local_path_is_literal() {
        for location in ["/t/a%20b+c d", "file:/t/a%20b+c d", "file:///t//a%20b+c d"] {
            let parsed = Location::parse(location).unwrap();
            assert_eq!((parsed.bucket, parsed.path.as_ref()), (None, "t/a%20b+c d"));
        }
    }

    #[test]
    fn other_schemes_are_refused_by_name() {
        let error = Location::parse("hdfs://namenode/t").err().unwrap();
        assert_eq!(error.message, "hdfs:// storage is not supported");
    }
}

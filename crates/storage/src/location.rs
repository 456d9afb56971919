//! Locations are literal: a percent sign, a plus or a space is part of the name.

use std::path::{Component, PathBuf};

use lakemoor_core::{Error, Result};
use object_store::path::Path;

use crate::errors::invalid;

/// A kind of storage that takes credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    S3,
    Oss,
    Azure,
    Gcs,
}

impl Cloud {
    pub const ALL: [Self; 4] = [Self::S3, Self::Oss, Self::Azure, Self::Gcs];

    pub fn of(location: &str) -> Option<Self> {
        match location.split(':').next()? {
            "s3" | "s3a" | "s3n" => Some(Self::S3),
            "oss" => Some(Self::Oss),
            "abfs" | "abfss" | "wasb" | "wasbs" | "az" => Some(Self::Azure),
            "gs" | "gcs" => Some(Self::Gcs),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::S3 => "S3",
            Self::Oss => "OSS",
            Self::Azure => "Azure",
            Self::Gcs => "GCS",
        }
    }
}

/// What one object store serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Local,
    S3(String),
    Oss(String),
    Azure(Container),
    Gcs(String),
    Hdfs(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Container {
    pub name: String,
    pub host: Option<String>,
}

impl Place {
    pub fn cloud(&self) -> Option<Cloud> {
        match self {
            Self::S3(_) => Some(Cloud::S3),
            Self::Oss(_) => Some(Cloud::Oss),
            Self::Azure(_) => Some(Cloud::Azure),
            Self::Gcs(_) => Some(Cloud::Gcs),
            Self::Local | Self::Hdfs(_) => None,
        }
    }

    /// Splits a location into its place and the path within that.
    pub fn parse(location: &str) -> Result<(Self, Path)> {
        if let Some(path) = local_path(location) {
            return Ok((Self::Local, Path::parse(resolve(path)?.to_string_lossy()).map_err(invalid)?));
        }
        let (scheme, rest) = location.split_once(':').unwrap_or_default();
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let checked = |name: &str| match is_plain_name(name) {
            true => Ok(name.to_owned()),
            false => Err(Error::invalid("that is not a valid bucket name")),
        };
        let place = match (Cloud::of(scheme), authority.split_once('@')) {
            (Some(Cloud::S3), _) => Self::S3(checked(authority)?),
            // Hadoop's connectors put the endpoint after the bucket, whose own name has no dot.
            (Some(Cloud::Oss), _) => Self::Oss(checked(authority.split('.').next().unwrap_or_default())?),
            (Some(Cloud::Gcs), _) => Self::Gcs(checked(authority)?),
            // A OneLake workspace may have any name.
            (Some(Cloud::Azure), Some((name, host))) if !name.trim_matches('.').is_empty() => {
                Self::Azure(Container { name: name.to_owned(), host: Some(host.to_lowercase()) })
            }
            (Some(Cloud::Azure), _) => Self::Azure(Container { name: checked(authority)?, host: None }),
            (None, _) if scheme == "hdfs" => Self::Hdfs(authority.to_owned()),
            (None, _) => {
                return Err(Error::unsupported(format!("{scheme}:// storage is not supported"))
                    .hint("Lakemoor reads local paths, s3://, oss://, abfss://, az://, wasbs://, gs:// and hdfs://."));
            }
        };
        if let Self::Hdfs(_) = place {
            let steps: Vec<_> = path.split('/').filter(|step| !step.is_empty()).collect();
            return Ok((place, Path::parse(steps.join("/")).map_err(invalid)?));
        } else if path.starts_with('/') || path.contains("//") {
            return Err(Error::unsupported("a path with two slashes in a row is not supported in an object store"));
        }
        Ok((place, Path::parse(path).map_err(invalid)?))
    }
}

/// Whether it can stand in a URL as a host or as one step of a path.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.trim_matches('.').is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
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
        None => {
            // Hadoop writes hdfs:/path for hdfs:///path. One letter is a drive.
            let is_scheme = |word: &str| word.len() > 1 && word.chars().all(|c| c.is_ascii_alphanumeric());
            let has_scheme =
                location.contains("://") || location.split_once(":/").is_some_and(|(word, _)| is_scheme(word));
            (!has_scheme).then(|| location.into())
        }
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
            let (place, path) = Place::parse(location).unwrap();
            assert_eq!((place, path.as_ref()), (Place::Local, "t/a%20b+c d"));
        }
    }

    #[test]
    fn other_schemes_are_refused_by_name() {
        let error = Place::parse("ftp://host/t").err().unwrap();
        assert_eq!(error.message, "ftp:// storage is not supported");
    }
}

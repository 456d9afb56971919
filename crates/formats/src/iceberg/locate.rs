//! Tables outside any catalog: finding the metadata file, and following a table that was copied.

use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_storage::{Storage, join};

/// The metadata file at `location`, or the newest one if that is a table's folder.
pub(super) async fn metadata_file(storage: &Storage, location: &str) -> Result<String> {
    if version_of(location.rsplit('/').next().unwrap_or(location)).is_some() || location.ends_with(".json") {
        return Ok(location.to_owned());
    }
    let folder = join(location, "metadata");
    let names = match storage.list(&folder).await {
        Err(error) if error.kind == ErrorKind::NotFound => Vec::new(),
        listed => listed?,
    };
    // version-hint.text is written after the commit, and may lag behind it.
    let versions: Vec<_> = names.iter().filter_map(|name| Some((version_of(name)?, name))).collect();
    let newest = versions.iter().map(|(version, _)| *version).max();
    match versions
        .iter()
        .filter(|(version, _)| Some(*version) == newest)
        .map(|(_, name)| name.as_str())
        .collect::<Vec<_>>()[..]
    {
        [name] => Ok(join(&folder, name)),
        [] => Err(Error::not_found(format!("there is no Iceberg metadata in {folder}"))
            .hint("Give the table's folder, or its metadata file.")),
        ref several => {
            Err(Error::invalid(format!("{folder} has several newest metadata files: {}", several.join(", ")))
                .hint("Name the one to read, or attach the table's catalog."))
        }
    }
}

/// The number in `v12.metadata.json` or `00012-<uuid>.metadata.json`.
fn version_of(name: &str) -> Option<u64> {
    let stem = name.strip_suffix(".metadata.json").or_else(|| name.strip_suffix(".metadata.json.gz"))?;
    stem.trim_start_matches('v').split(['-', '.']).next()?.parse().ok()
}

/// Maps the paths that a copied table records to where its files are now.
#[derive(Clone, Debug)]
pub(super) struct Relocation {
    recorded: String,
    actual: String,
}

impl Relocation {
    pub fn new(recorded: &str, metadata_file: &str) -> Self {
        let parent = |location: &str| location.rsplit_once('/').map_or(".", |(parent, _)| parent).to_owned();
        let folder = parent(metadata_file);
        let actual = if folder == "." { "..".to_owned() } else { parent(&folder) };
        Self { recorded: bare(recorded).trim_end_matches('/').to_owned(), actual }
    }

    pub fn apply(&self, path: &str) -> Result<String> {
        match bare(path).strip_prefix(&self.recorded).and_then(|rest| rest.strip_prefix('/')) {
            Some(rest) => Ok(join(&self.actual, rest)),
            None => Err(Error::invalid(format!("cannot relocate {path}: it is outside the table's recorded location"))),
        }
    }
}

/// Writers spell one place with and without a scheme, a host or a leading dot.
fn bare(location: &str) -> &str {
    let path = match location.split_once("://") {
        Some((_, rest)) => rest.find('/').map_or("", |start| &rest[start..]),
        None => location.strip_prefix("file:").unwrap_or(location),
    };
    path.strip_prefix("./").unwrap_or(path)
}

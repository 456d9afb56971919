use lakemoor_core::{Error, Result};
use lakemoor_storage::join;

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

//! Finds the current metadata file in a table's folder, where no service points at it.

use std::collections::HashMap;

use lakemoor_core::{Error, Result};
use lakemoor_storage::{Storage, join};

const HINT_FILE: &str = "version-hint.text";

/// The metadata file at `location`, or the current one if that is a table's folder.
pub async fn metadata_file(storage: &Storage, location: &str) -> Result<String> {
    if version_of(location.rsplit('/').next().unwrap_or(location)).is_some() || location.ends_with(".json") {
        return Ok(location.to_owned());
    }
    let folder = join(location, "metadata");
    let names = crate::found(storage.list(&folder).await)?.unwrap_or_default().files;
    if names.iter().any(|name| name == HINT_FILE) {
        let hint = storage.read(&join(&folder, HINT_FILE)).await?;
        let hinted = follow_hint(String::from_utf8_lossy(&hint).trim(), &names);
        let missing = || {
            Error::not_found(format!("{HINT_FILE} in {folder} names a metadata file that is not there"))
                .hint("Name the file to read.")
        };
        return hinted.map(|name| join(&folder, name)).ok_or_else(missing);
    }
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

/// The hint is written after its commit and may lag behind, so the versions that directly follow it count too.
fn follow_hint<'a>(hint: &str, names: &'a [String]) -> Option<&'a String> {
    let by_stem: HashMap<_, _> =
        names.iter().filter_map(|name| Some((stem_of(name)?.trim_end_matches(".gz"), name))).collect();
    let numbered = |version: &str| by_stem.get(&*format!("v{version}")).copied();
    let later = hint
        .parse::<u32>()
        .into_iter()
        .flat_map(|version| u64::from(version) + 1..)
        .map_while(|version| numbered(&version.to_string()));
    later.last().or(numbered(hint)).or(by_stem.get(stem_of(hint).unwrap_or(hint)).copied())
}

fn stem_of(name: &str) -> Option<&str> {
    name.strip_suffix(".metadata.json").or_else(|| name.strip_suffix(".metadata.json.gz"))
}

/// The number in `v12.metadata.json` or `00012-<uuid>.metadata.json`.
pub(crate) fn version_of(name: &str) -> Option<u64> {
    stem_of(name)?.trim_start_matches('v').split(['-', '.']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_leads_to_the_last_of_the_versions_that_follow_it() {
        let names =
            ["v1.metadata.json", "v2.gz.metadata.json", "v9.metadata.json", "00003-x.metadata.json"].map(String::from);
        assert_eq!(follow_hint("1", &names), Some(&names[1]));
        assert_eq!(follow_hint("00003-x", &names), Some(&names[3]));
        assert_eq!(follow_hint("5", &names), None);
    }
}

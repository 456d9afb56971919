//! Names keep their case. A name matches exactly, or else ignoring case if only one does.

use std::fmt::{self, Display};

use itertools::Itertools;

use crate::{Error, Result};

/// A schema's levels, outermost first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Namespace(pub Vec<String>);

impl Namespace {
    /// Reads `a.b` as two levels.
    pub fn parse(dotted: &str) -> Self {
        Self(dotted.split('.').map(str::to_owned).collect())
    }

    pub fn table(&self, name: impl Into<String>) -> TableName {
        TableName { namespace: self.clone(), name: name.into() }
    }
}

impl Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// A table's name within its catalog.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub namespace: Namespace,
    pub name: String,
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.name)
    }
}

pub fn same_ignoring_case(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { a.to_lowercase() == b.to_lowercase() }
}

/// Applies the name-matching rule. `what` is the kind of object, for the error.
pub fn find<T, S: AsRef<str>>(
    what: &str,
    wanted: &str,
    candidates: impl IntoIterator<Item = T>,
    name_of: impl Fn(&T) -> S,
) -> Result<Option<T>> {
    let mut loose = Vec::new();
    for candidate in candidates {
        let name = name_of(&candidate);
        if name.as_ref() == wanted {
            return Ok(Some(candidate));
        } else if same_ignoring_case(name.as_ref(), wanted) {
            loose.push(candidate);
        }
    }
    let spellings = loose.iter().map(|candidate| format!("\"{}\"", name_of(candidate).as_ref())).unique().collect_vec();
    if spellings.len() > 1 {
        return Err(Error::invalid(format!(
            "{what} \"{wanted}\" is ambiguous: it matches {}",
            spellings.join(" and ")
        ))
        .hint("Write the name in its exact case."));
    }
    Ok(loose.into_iter().next())
}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let name = name.to_lowercase();
    let tolerance = (name.chars().count() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(name.len()) <= 4 * tolerance)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// What makes a catalog's name unique: `My Glue_Catalog` is `my-glue-catalog`.
pub fn catalog_id(name: &str) -> String {
    name.to_lowercase().replace([' ', '_'], "-")
}

/// A name cut down to what is safe as one path segment in every store and for every reader.
pub fn path_segment(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(64).map(safe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matched(wanted: &str, names: &[&'static str]) -> Result<Option<&'static str>> {
        find("table", wanted, names.iter().copied(), |name| *name)
    }

    #[test]
    fn an_exact_match_wins_and_a_single_loose_one_follows() {
        assert_eq!(matched("Orders", &["orders", "Orders"]).unwrap(), Some("Orders"));
        assert_eq!(matched("ÄPFEL", &["äpfel", "birnen"]).unwrap(), Some("äpfel"));
        assert_eq!(matched("x", &["y"]).unwrap(), None);
    }

    #[test]
    fn two_loose_matches_are_both_named() {
        let error = matched("ORDERS", &["orders", "Orders"]).unwrap_err();
        assert_eq!(error.message, r#"table "ORDERS" is ambiguous: it matches "orders" and "Orders""#);
    }

    #[test]
    fn only_near_names_are_suggested() {
        assert_eq!(nearest("warehuose", ["prefix", "warehouse"]), Some("warehouse"));
        assert_eq!(nearest("zzz", ["prefix", "warehouse"]), None);
    }

    #[test]
    fn a_path_segment_cannot_leave_its_folder() {
        assert_eq!(path_segment("../a b%"), "___a_b_");
    }
}

//! The option `schemas`, and the walks through a catalog's namespaces that it limits.

use futures::{StreamExt, TryStreamExt, stream};
use lakemoor_core::{Error, ErrorKind, Namespace, Notify, Result, names};

use crate::{CatalogDefinition, NamedCatalog};

const CONCURRENT_LISTINGS: usize = 64;
const MAX_NAMESPACE_DEPTH: usize = 16;

/// Whether `listed` is the name of the namespace or of one above it. A dot within a level divides nothing.
fn is_under(namespace: &Namespace, listed: &str, same: fn(&str, &str) -> bool) -> bool {
    (1..=namespace.0.len()).any(|depth| same(&namespace.0[..depth].join("."), listed))
}

fn lies_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl CatalogDefinition {
    /// As far as can be told without a listing.
    pub(crate) fn surely_exposes(&self, namespace: &Namespace) -> bool {
        let is_named = |listed: &String| is_under(namespace, &self.kind.spelling(listed), str::eq);
        self.options.list("schemas").is_none_or(|all| all.iter().any(is_named))
    }
}

impl NamedCatalog {
    fn listed_schemas(&self) -> Option<&[String]> {
        self.definition.options.list("schemas")
    }

    /// Ignoring case: whether it is exposed, or holds a schema that is.
    fn is_near_exposed(&self, namespace: &Namespace) -> bool {
        let name = namespace.to_string().to_lowercase();
        let is_near =
            |listed: String| is_under(namespace, &listed, names::same_ignoring_case) || lies_within(&listed, &name);
        self.listed_schemas().is_none_or(|all| all.iter().map(|listed| listed.to_lowercase()).any(is_near))
    }

    /// The names in the option match like any other, so `sales` exposes `Sales` only if there is no `sales`.
    pub(crate) async fn exposes(&self, namespace: &Namespace, notify: &Notify) -> Result<bool> {
        let Some(all) = self.listed_schemas() else { return Ok(true) };
        if self.definition.surely_exposes(namespace) {
            return Ok(true);
        }
        for listed in all.iter().filter(|listed| is_under(namespace, listed, names::same_ignoring_case)) {
            match self.match_namespace(&Namespace::parse(listed), notify).await {
                Ok(found) if !namespace.0.starts_with(&found.0) => {}
                Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
                _ => return Ok(true),
            }
        }
        Ok(false)
    }

    pub(crate) fn listing_failure(&self) -> String {
        format!("Failed to list namespaces of catalog {}", self.name())
    }

    /// One level, without those that cannot lead to an exposed schema.
    async fn children(&self, parent: Option<&Namespace>, notify: &Notify) -> Result<Vec<Namespace>> {
        let listed = self.call(notify, |client| client.namespaces(parent)).await;
        let listed = listed.map_err(|error| error.context(self.listing_failure()))?;
        Ok(listed.into_iter().filter(|namespace| self.is_near_exposed(namespace)).collect())
    }

    /// Every exposed namespace, at every depth, in order.
    pub async fn namespaces(&self, notify: &Notify) -> Result<Vec<Namespace>> {
        let mut all = Vec::new();
        let mut level = self.children(None, notify).await?;
        for _ in 0..MAX_NAMESPACE_DEPTH {
            let below = level.iter().map(async |parent| match self.children(Some(parent), notify).await {
                // A catalog with a single level rejects the question.
                Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Unsupported) => Ok(Vec::new()),
                Err(error) if error.kind == ErrorKind::Denied => {
                    notify(format!("schemas within {}.{parent} are left out: {}", self.name(), error.message));
                    Ok(Vec::new())
                }
                listed => listed,
            });
            let below = stream::iter(below.collect::<Vec<_>>()).buffered(CONCURRENT_LISTINGS).try_concat().await?;
            for namespace in std::mem::replace(&mut level, below) {
                if self.exposes(&namespace, notify).await? {
                    all.push(namespace);
                }
            }
        }
        if let Some(deep) = level.first() {
            let message = format!("schema {}.{deep} is nested more than {MAX_NAMESPACE_DEPTH} deep", self.name());
            return Err(Error::unsupported(message));
        }
        all.sort();
        Ok(all)
    }

    fn missing_schema(&self, wanted: &Namespace) -> Error {
        Error::not_found(format!("schema {}.{wanted} not found", self.name()))
    }

    /// Applies the name-matching rule level by level. A level may itself hold a dot.
    async fn match_namespace(&self, wanted: &Namespace, notify: &Notify) -> Result<Namespace> {
        let (mut found, mut rest) = (None, &wanted.0[..]);
        while !rest.is_empty() {
            let children = self.children(found.as_ref(), notify).await?;
            let last = |child: &&Namespace| child.0.last().cloned().unwrap_or_default();
            let mut matches = (1..=rest.len()).rev().filter_map(|levels| {
                Some((levels, names::find("schema", &rest[..levels].join("."), &children, last).transpose()?))
            });
            let Some((levels, child)) = matches.next() else {
                return Err(self.missing_schema(wanted).suggest(&rest[0], children.iter().map(|child| last(&child))));
            };
            (found, rest) = (Some(child?.clone()), &rest[levels..]);
        }
        found.ok_or_else(|| self.missing_schema(wanted))
    }

    /// A schema that is not exposed is missing, in the same words.
    pub async fn find_namespace(&self, wanted: &Namespace, notify: &Notify) -> Result<Namespace> {
        let error = match self.match_namespace(wanted, notify).await {
            Ok(found) if self.exposes(&found, notify).await? => return Ok(found),
            Ok(_) => self.missing_schema(wanted),
            Err(error) if error.kind == ErrorKind::NotFound => error,
            Err(error) => return Err(error),
        };
        Err(error.hint(format!("SHOW SCHEMAS FROM {} lists them.", self.name())))
    }
}

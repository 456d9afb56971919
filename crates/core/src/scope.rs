//! Where a secret may be used.

use crate::{Error, ErrorKind, Result};

/// URLs, storage prefixes and ARNs. Each covers itself and what lies below it, up to a slash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    secret: String,
    entries: Vec<String>,
}

impl Scope {
    pub fn new(secret: &str, entries: &[String]) -> Result<Self> {
        if entries.is_empty() || entries.iter().any(|entry| canonical(entry).is_none()) {
            return Err(Error::invalid("option \"scope\" must hold URLs, storage paths such as s3://lake, or ARNs"));
        }
        Ok(Self { secret: secret.to_owned(), entries: entries.to_vec() })
    }

    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    /// The length of the longest entry that covers `target`.
    pub fn covers(&self, target: &str) -> Option<usize> {
        let target = canonical(target)?;
        let entries = self.entries.iter().filter_map(|entry| canonical(entry.trim_end_matches('*')));
        entries.filter(|entry| target.starts_with(entry)).map(|entry| entry.len()).max()
    }

    /// For a resource of an AWS service at `endpoint`. The endpoint covers them all, unless some are named.
    pub fn check_resource(&self, arn: &str, endpoint: &str) -> Result<()> {
        let service =
            |arn: &'_ str| arn.strip_prefix("arn:").and_then(|rest| rest.split(':').nth(1)).map(str::to_owned);
        let names_some = self.entries.iter().any(|entry| service(entry) == service(arn));
        if !names_some && self.covers(endpoint).is_some() { Ok(()) } else { self.check(arn) }
    }

    pub fn check(&self, target: &str) -> Result<()> {
        self.covers(target).map(drop).ok_or_else(|| {
            let (target, entries) = (target.split('?').next().unwrap_or(target), self.entries.join(", "));
            let message = format!("{target} is outside the scope of secret {}, which is {entries}", self.secret);
            Error::new(ErrorKind::Denied, message).hint("Use another secret, or widen its scope.")
        })
    }
}

/// One spelling for each place. It ends in a slash, so that s3://lake does not cover s3://lake-other.
fn canonical(place: &str) -> Option<String> {
    let folder = |path: &str| format!("{}/", path.trim_end_matches('/'));
    if let ["arn", _, service, region, account, resource] = place.splitn(6, ':').collect::<Vec<_>>()[..] {
        return match (service, resource) {
            ("s3", _) => canonical(&format!("s3://{resource}")),
            (_, "") | ("glue", "catalog") => Some(format!("arn:{service}:{region}:{account}/")),
            _ => Some(format!("arn:{service}:{region}:{account}/{}", folder(resource))),
        };
    }
    let (scheme, rest) = place.trim_start_matches("jdbc:").split_once("://")?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (scheme, authority) = match scheme {
        "http" | "https" => {
            // Parsing resolves dots in the path and default ports.
            let url = url::Url::parse(place).ok()?;
            return Some(folder(&url[..url::Position::AfterPath]));
        }
        "s3a" | "s3n" => ("s3", authority),
        "gcs" => ("gs", authority),
        "postgres" | "postgresql" => ("postgresql", authority.trim_end_matches(":5432")),
        "mariadb" | "mysql" => ("mysql", authority.trim_end_matches(":3306")),
        // An account has one host for each of its APIs.
        "abfs" | "abfss" | "wasb" | "wasbs" | "az" => ("az", authority.split('.').next()?),
        _ => (scheme, authority),
    };
    Some(if rest.is_empty() { format!("{scheme}://") } else { folder(&format!("{scheme}://{authority}/{path}")) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_what_lies_below_it_in_any_spelling() {
        let cases = [
            ("s3://lake", "s3a://lake/t", true),
            ("s3://lake", "s3://lake-other/t", false),
            ("s3://lake", "gs://lake/t", false),
            ("s3://", "s3://any/t", true),
            ("arn:aws:s3:::lake/raw/*", "s3://lake/raw/t", true),
            ("abfss://c@a.dfs.core.windows.net/x", "wasbs://c@a.blob.core.windows.net/x/t", true),
            ("https://h/api", "https://h:443/api/v1/config?warehouse=w", true),
            ("https://h/api", "https://h/api/../admin", false),
            ("https://h", "https://h.example/", false),
            ("arn:aws:glue:eu-west-1:1:catalog", "arn:aws:glue:eu-west-1:1:database/d", true),
            ("arn:aws:glue:eu-west-1:1:catalog", "arn:aws:glue:eu-west-1:12:catalog", false),
            ("arn:aws:s3tables:r:1:bucket/a", "arn:aws:s3tables:r:1:bucket/ab", false),
        ];
        for (entry, target, expected) in cases {
            let scope = Scope::new("s", &[entry.to_owned()]).unwrap();
            assert_eq!(scope.check(target).is_ok(), expected, "{entry} {target}");
        }
    }
}

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use lakemoor_core::SecretString;
use lakemoor_storage::{Grant, S3Settings};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Settings from the server. Any value may be a credential.
#[derive(Clone, Debug, Default)]
pub struct Properties(HashMap<String, SecretString>);

impl Properties {
    pub fn secret(&self, key: &str) -> Option<SecretString> {
        self.0.get(key).filter(|value| !value.expose().is_empty()).cloned()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(SecretString::expose).filter(|value| !value.is_empty())
    }

    /// Merges the two, and `other` wins.
    #[must_use]
    pub fn under(&self, other: &Self) -> Self {
        Self(self.0.iter().chain(&other.0).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// The storage access that these settings give to `prefix`. Keys are left out unless `with_keys`.
    pub fn grant(&self, prefix: &str, with_keys: bool) -> Grant {
        let key = |name| self.secret(name).filter(|_| with_keys);
        let s3 = S3Settings {
            region: self.get("client.region").or(self.get("s3.region")).map(Into::into),
            endpoint: self.get("s3.endpoint").map(|endpoint| endpoint.trim_end_matches('/').into()),
            path_style: self.get("s3.path-style-access").map(|flag| flag.eq_ignore_ascii_case("true")),
            access_key: key("s3.access-key-id"),
            secret_key: key("s3.secret-access-key"),
            session_token: key("s3.session-token"),
            ..S3Settings::default()
        };
        let expiry_ms = self.get("s3.session-token-expires-at-ms").and_then(|ms| ms.parse().ok());
        let expires_at = expiry_ms.and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
        Grant { prefix: prefix.to_owned(), s3, expires_at }
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Properties {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect())
    }
}

/// The specification has only strings here, but servers also send numbers, booleans and nulls.
impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = |(key, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((key, text.into())),
            other => Some((key, other.to_string().into())),
        };
        Ok(Self(HashMap::<String, Value>::deserialize(deserializer)?.into_iter().filter_map(text).collect()))
    }
}

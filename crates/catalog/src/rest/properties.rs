use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use lakemoor_core::SecretString;
use lakemoor_storage::{AwsSettings, AzureSettings, GcsSettings, Grant, S3Settings, Source, StorageSettings};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

const EXPIRY_KEYS: [&str; 4] = [
    "s3.session-token-expires-at-ms",
    "client.security-token-expires-at-ms",
    "adls.sas-token-expires-at-ms",
    "gcs.oauth2.token-expires-at",
];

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

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
    }

    /// The values of the keys that start so, by the rest of the key.
    fn below<'a>(&'a self, start: &'a str) -> impl Iterator<Item = (&'a str, &'a SecretString)> {
        self.0.iter().filter_map(move |(key, value)| Some((key.strip_prefix(start)?, value)))
    }

    /// Merges the two, and `other` wins.
    #[must_use]
    pub fn under(&self, other: &Self) -> Self {
        Self(self.0.iter().chain(&other.0).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// The storage access that these settings give to `prefix`. Keys are left out unless `with_keys`.
    pub fn grant(&self, prefix: &str, with_keys: bool) -> Grant {
        let key = |name| self.secret(name).filter(|_| with_keys);
        let address = |name| self.get(name).map(|endpoint| endpoint.trim_end_matches('/').to_owned());
        let source = Source::named("vended by the catalog");
        let keys = |[access_key, secret_key, session_token]: [&'static str; 3]| AwsSettings {
            region: self.get("client.region").or(self.get("s3.region")).map(Into::into),
            access_key: key(access_key),
            secret_key: key(secret_key),
            session_token: key(session_token),
            source: source.clone(),
            ..AwsSettings::default()
        };
        // The key ends in the account's name, or in its host's.
        let signatures = self.below("adls.sas-token.").filter(|_| with_keys);
        let signatures =
            signatures.filter_map(|(host, token)| Some((host.split('.').next()?.to_owned(), token.clone())));
        let settings = StorageSettings {
            s3: S3Settings {
                endpoint: address("s3.endpoint"),
                path_style: self.get("s3.path-style-access").map(|_| self.is_true("s3.path-style-access")),
                aws: keys(["s3.access-key-id", "s3.secret-access-key", "s3.session-token"]),
            },
            oss: S3Settings {
                endpoint: address("oss.endpoint"),
                path_style: None,
                aws: keys(["client.access-key-id", "client.access-key-secret", "client.security-token"]),
            },
            azure: AzureSettings {
                sas_token: key("adls.sas-token"),
                bearer_token: key("adls.token"),
                sas_by_account: signatures.collect(),
                source: source.clone(),
                ..AzureSettings::default()
            },
            gcs: GcsSettings {
                endpoint: address("gcs.service.host"),
                service_account: None,
                token: key("gcs.oauth2.token"),
                source: source.clone(),
            },
            ca_cert: None,
        };
        let expiries =
            EXPIRY_KEYS.iter().flat_map(|start| self.below(start)).filter_map(|(_, ms)| ms.expose().parse().ok());
        let expires_at = expiries.min().and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
        Grant { prefix: prefix.to_owned(), settings, signer: None, expires_at }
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

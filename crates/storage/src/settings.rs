use std::path::PathBuf;

use lakemoor_core::{Guard, Result, Scope, SecretString};

use crate::{AzureSettings, Cloud, GcsSettings, S3Settings};

/// How to reach each cloud's storage. HDFS and the local disk need nothing.
#[derive(Clone, Debug, Default)]
pub struct StorageSettings {
    pub s3: S3Settings,
    pub oss: S3Settings,
    pub azure: AzureSettings,
    pub gcs: GcsSettings,
    /// A PEM file of further certificate authorities.
    pub ca_cert: Option<PathBuf>,
}

/// Who gave a set of credentials, and where they may be used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    pub scope: Option<Scope>,
    /// It is a secret in the configuration, so what it takes of the server's own identity is meant for its users.
    pub is_shared: bool,
}

impl Source {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl StorageSettings {
    /// Fills what is missing from `other`.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        Self {
            s3: self.s3.or(&other.s3),
            oss: self.oss.or(&other.oss),
            azure: self.azure.or(&other.azure),
            gcs: self.gcs.or(&other.gcs),
            ca_cert: self.ca_cert.clone().or(other.ca_cert.clone()),
        }
    }

    pub fn has_credentials(&self, cloud: Cloud) -> bool {
        match cloud {
            Cloud::S3 => self.s3.aws.has_identity(),
            Cloud::Oss => self.oss.aws.has_identity(),
            Cloud::Azure => self.azure.has_credentials(),
            Cloud::Gcs => self.gcs.has_credentials(),
        }
    }

    /// Refuses to fall back on the server's own identity. For S3, [`crate::AwsCredentials`] does that.
    pub(crate) fn check_identity(&self, cloud: Cloud, guard: &Guard) -> Result<()> {
        let is_own = match cloud {
            _ if self.source(cloud).is_shared => true,
            Cloud::S3 => true,
            Cloud::Oss => self.oss.aws.key_pair().is_some(),
            // A client without a secret is one of the server's managed identities.
            Cloud::Azure => self.azure.secrets().next().is_some() || self.azure.tokens.is_some(),
            Cloud::Gcs => {
                self.gcs.service_account.iter().try_for_each(|file| guard.check_path(file))?;
                self.gcs.has_credentials()
            }
        };
        if is_own { Ok(()) } else { guard.check_identity(&format!("{} credentials", cloud.name())) }
    }

    pub fn endpoint(&self, cloud: Cloud) -> Option<&str> {
        match cloud {
            Cloud::S3 => self.s3.endpoint.as_deref(),
            Cloud::Oss => self.oss.endpoint.as_deref(),
            Cloud::Azure => self.azure.endpoint.as_deref(),
            Cloud::Gcs => self.gcs.endpoint.as_deref(),
        }
    }

    pub(crate) fn source(&self, cloud: Cloud) -> &Source {
        match cloud {
            Cloud::S3 => &self.s3.aws.source,
            Cloud::Oss => &self.oss.aws.source,
            Cloud::Azure => &self.azure.source,
            Cloud::Gcs => &self.gcs.source,
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = SecretString> {
        self.s3.aws.secrets().chain(self.oss.aws.secrets()).chain(self.azure.secrets()).chain(self.gcs.token.clone())
    }
}

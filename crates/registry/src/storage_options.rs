//! The keys of each storage block. In a catalog's options they have the block's prefix in front.

use std::path::Path;

use lakemoor_core::options::OptionType::{Credential, Flag, Text, Url};
use lakemoor_core::options::{OptionSpec, Options, option};
use lakemoor_core::{Error, Notify, Result};
use lakemoor_storage::{AwsSettings, AzureSettings, Cloud, GcsSettings, S3Settings, Source, StorageSettings};

use crate::resolve_path;

pub struct Block {
    pub cloud: Cloud,
    pub prefix: &'static str,
    pub keys: &'static [OptionSpec],
    pub flat_keys: &'static [OptionSpec],
}

macro_rules! block {
    ($cloud:ident, $prefix:literal, $($key:literal: $kind:ident),+) => {
        Block {
            cloud: Cloud::$cloud,
            prefix: $prefix,
            keys: &[$(option($key, $kind)),+],
            flat_keys: &[$(option(concat!($prefix, $key), $kind)),+],
        }
    };
}

pub const S3: Block = block!(S3, "s3_",
    "region": Text, "endpoint": Url, "access_key": Credential, "secret_key": Credential, "session_token": Credential,
    "path_style_access": Flag, "role_arn": Text, "external_id": Credential);
// Alibaba Cloud's console shows endpoints without a scheme.
pub const OSS: Block = block!(Oss, "oss_",
    "endpoint": Text, "access_key": Credential, "secret_key": Credential, "session_token": Credential,
    "path_style_access": Flag);
pub const AZURE: Block = block!(Azure, "azure_",
    "account": Text, "access_key": Credential, "sas_token": Credential, "tenant_id": Text, "client_id": Text,
    "client_secret": Credential, "endpoint": Url);
pub const GCS: Block = block!(Gcs, "gcs_", "service_account_path": Text, "endpoint": Url);
pub const BLOCKS: [Block; 4] = [S3, OSS, AZURE, GCS];

pub fn flat_keys() -> Vec<OptionSpec> {
    BLOCKS.iter().flat_map(|block| block.flat_keys).copied().collect()
}

/// Reads settings out of options.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub options: &'a Options,
    pub source: &'a Source,
    /// Where relative paths start.
    pub base: &'a Path,
}

impl Reader<'_> {
    pub fn all_blocks(self) -> Result<StorageSettings> {
        let mut settings = StorageSettings::default();
        BLOCKS.iter().try_for_each(|block| self.fill(&mut settings, block.cloud, block.prefix)).map(|()| settings)
    }

    pub fn one_block(self, cloud: Cloud) -> Result<StorageSettings> {
        let mut settings = StorageSettings::default();
        self.fill(&mut settings, cloud, "").map(|()| settings)
    }

    fn fill(self, settings: &mut StorageSettings, cloud: Cloud, prefix: &str) -> Result<()> {
        let text = |name: &str| self.options.string(&format!("{prefix}{name}"));
        let s3 = || {
            let path_style = self.options.flag(&format!("{prefix}path_style_access"));
            Ok::<_, Error>(S3Settings { endpoint: text("endpoint"), path_style, aws: self.aws(prefix)? })
        };
        match cloud {
            Cloud::S3 => settings.s3 = s3()?,
            Cloud::Oss => settings.oss = s3()?,
            Cloud::Azure => settings.azure = self.azure(prefix)?,
            Cloud::Gcs => {
                let service_account = text("service_account_path").map(|path| resolve_path(self.base, path));
                let source = self.source.clone();
                settings.gcs = GcsSettings { endpoint: text("endpoint"), service_account, token: None, source };
            }
        }
        Ok(())
    }

    pub fn aws(self, prefix: &str) -> Result<AwsSettings> {
        let text = |name: &str| self.options.string(&format!("{prefix}{name}"));
        let credential = |name: &str| self.options.credential(&format!("{prefix}{name}"));
        if credential("external_id").is_some() && text("role_arn").is_none() {
            return Err(Error::invalid(format!("option \"{prefix}external_id\" needs \"{prefix}role_arn\"")));
        }
        Ok(AwsSettings {
            region: text("region"),
            access_key: credential("access_key").or(credential("access_key_id")),
            secret_key: credential("secret_key").or(credential("secret_access_key")),
            session_token: credential("session_token"),
            profile: text("profile"),
            role_arn: text("role_arn"),
            external_id: credential("external_id"),
            source: self.source.clone(),
        })
    }

    fn azure(self, prefix: &str) -> Result<AzureSettings> {
        let text = |name: &str| self.options.string(&format!("{prefix}{name}"));
        let credential = |name: &str| self.options.credential(&format!("{prefix}{name}"));
        let azure = AzureSettings {
            account: text("account"),
            endpoint: text("endpoint"),
            access_key: credential("access_key"),
            sas_token: credential("sas_token"),
            tenant_id: text("tenant_id"),
            client_id: text("client_id"),
            client_secret: credential("client_secret"),
            source: self.source.clone(),
            ..AzureSettings::default()
        };
        let ways = [azure.access_key.is_some(), azure.sas_token.is_some(), azure.client_id.is_some()];
        if ways.iter().filter(|is_given| **is_given).count() > 1 {
            return Err(Error::invalid("Azure takes one of an access key, a SAS token and a client, not several"));
        } else if azure.client_secret.is_some() && (azure.client_id.is_none() || azure.tenant_id.is_none()) {
            return Err(Error::invalid(format!(
                "option \"{prefix}client_secret\" needs \"{prefix}client_id\" and \"{prefix}tenant_id\""
            )));
        } else if azure
            .tenant_id
            .as_ref()
            .is_some_and(|id| id.contains(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c)))
        {
            return Err(Error::invalid(format!("option \"{prefix}tenant_id\" must be an id or a domain")));
        }
        Ok(azure)
    }
}

pub fn warn_of_half_a_pair(settings: &AwsSettings, service: &str, owner: &str, notify: &Notify) {
    if settings.has_half_a_key_pair() {
        notify(format!(
            "{owner} has only half of a key pair for {service}, so it is not used; the default chain gives both keys"
        ));
    }
}

pub fn warn_of_half_pairs(settings: &StorageSettings, owner: &str, notify: &Notify) {
    warn_of_half_a_pair(&settings.s3.aws, "S3", owner, notify);
    warn_of_half_a_pair(&settings.oss.aws, "OSS", owner, notify);
}

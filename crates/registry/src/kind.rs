//! The kinds of catalog, and the one table of options that each has in TOML, `ATTACH` and the HTTP API.

use lakemoor_core::Result;
use lakemoor_core::options::OptionType::{Credential, Duration, Flag, List, Text, Url};
use lakemoor_core::options::{OptionSpec, option};

use crate::{SecretKind, storage_options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CatalogKind {
    IcebergRest,
    Polaris,
    Glue,
    S3Tables,
    Hms,
    Unity,
    Fabric,
    Jdbc,
    Sqlite,
    Hadoop,
}

const EVERY_KIND: &[OptionSpec] =
    &[option("schemas", List), option("read_only", Flag), option("max_staleness", Duration)];
const SECRET: &[OptionSpec] = &[option("secret", Text)];
const TLS: &[OptionSpec] = &[option("ca_cert", Text), option("client_cert", Text), option("client_key", Text)];
const REST: &[OptionSpec] = &[
    option("warehouse", Text),
    option("prefix", Text),
    option("auth", Text),
    option("signing_name", Text),
    option("region", Text),
    option("vended_credentials", Flag),
];
const GLUE: &[OptionSpec] = &[
    option("warehouse", Text),
    option("region", Text).or("aws_glue_region"),
    option("endpoint_url", Url).or("aws_glue_endpoint"),
    option("catalog_id", Text).or("aws_glue_catalog_id"),
    option("aws_glue_access_key", Credential),
    option("aws_glue_secret_key", Credential),
    option("aws_glue_session_token", Credential),
    option("aws_glue_profile", Text),
    option("aws_glue_role_arn", Text),
    option("aws_glue_external_id", Credential),
];

impl CatalogKind {
    pub const ALL: &[(&str, Self)] = &[
        ("iceberg_rest", Self::IcebergRest),
        ("polaris", Self::Polaris),
        ("glue", Self::Glue),
        ("s3tables", Self::S3Tables),
        ("hms", Self::Hms),
        ("unity", Self::Unity),
        ("fabric", Self::Fabric),
        ("jdbc", Self::Jdbc),
        ("sqlite", Self::Sqlite),
        ("hadoop", Self::Hadoop),
    ];

    pub fn named(name: &str) -> Result<Self> {
        crate::kind_named("catalog", name, Self::ALL)
    }

    pub fn name(self) -> &'static str {
        crate::name_of_kind(self, Self::ALL)
    }

    pub fn options(self) -> Vec<OptionSpec> {
        let own: &[&[OptionSpec]] = match self {
            Self::IcebergRest => &[REST, SECRET, TLS],
            Self::Polaris => &[REST, &[option("realm", Text)], SECRET, TLS],
            Self::Glue => &[GLUE, SECRET],
            Self::S3Tables => {
                &[&[option("table_bucket_arn", Text), option("region", Text), option("endpoint_url", Url)], SECRET]
            }
            Self::Hms => &[&[option("warehouse", Text), option("transport", Text)], SECRET],
            Self::Unity => &[&[option("catalog", Text), option("vended_credentials", Flag)], SECRET, TLS],
            Self::Fabric => &[&[option("endpoint_url", Url)], SECRET],
            Self::Jdbc => &[&[option("warehouse", Text), option("catalog_name", Text)], SECRET, TLS],
            Self::Sqlite => &[&[option("catalog_name", Text)]],
            Self::Hadoop => &[SECRET],
        };
        [&own.concat(), EVERY_KIND, &storage_options::flat_keys()].concat()
    }

    /// The keys that give the location in TOML.
    pub(crate) fn location_keys(self) -> Vec<&'static str> {
        let own = match self {
            Self::Hms => Some("metastore_uri"),
            Self::Hadoop => Some("warehouse"),
            _ => None,
        };
        own.into_iter().chain(["uri", "url", "location", "path"]).collect()
    }

    pub(crate) fn needs_location(self) -> bool {
        !matches!(self, Self::Glue | Self::S3Tables)
    }

    /// Some services keep the names of schemas and tables in lower case.
    pub(crate) fn spelling(self, name: &str) -> String {
        let folds = matches!(self, Self::Hms | Self::Glue | Self::S3Tables | Self::Unity);
        if folds { name.to_lowercase() } else { name.to_owned() }
    }

    /// The kinds of secret whose keys may stand among a registered catalog's options.
    pub(crate) fn inline_secrets(self) -> impl Iterator<Item = SecretKind> {
        SecretKind::ALL.iter().map(|(_, secret)| *secret).filter(move |secret| self.takes(*secret))
    }

    pub(crate) fn takes(self, secret: SecretKind) -> bool {
        match self {
            Self::IcebergRest | Self::Polaris | Self::Unity => true,
            Self::Glue | Self::S3Tables => secret == SecretKind::Aws,
            Self::Fabric => matches!(secret, SecretKind::Azure | SecretKind::OAuth2 | SecretKind::Bearer),
            Self::Jdbc => secret == SecretKind::Basic || secret.cloud().is_some(),
            Self::Hms | Self::Hadoop => secret.cloud().is_some(),
            Self::Sqlite => false,
        }
    }
}

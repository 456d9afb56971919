//! The console's form for each kind of catalog: its table of options, with words for people.

use itertools::Itertools;
use lakemoor_core::options::{OptionSpec, OptionType};
use serde::Serialize;
use utoipa::ToSchema;

use crate::registration::is_address;
use crate::{CatalogKind, SecretKind};

#[derive(Serialize, ToSchema)]
#[schema(as = CatalogType)]
pub struct Form {
    r#type: &'static str,
    title: &'static str,
    /// Null if it takes none.
    location: Option<Location>,
    fields: Vec<Field>,
    /// At most one of them is filled in.
    logins: Vec<Login>,
}

#[derive(Serialize, ToSchema)]
struct Location {
    label: &'static str,
    example: &'static str,
    required: bool,
}

#[derive(Serialize, ToSchema)]
struct Login {
    r#type: &'static str,
    title: &'static str,
    fields: Vec<Field>,
}

#[derive(Serialize, ToSchema)]
struct Field {
    key: &'static str,
    label: String,
    /// `text`, `credential`, `url`, `flag` or `duration`.
    kind: &'static str,
    /// `connection`, `secret`, `cross_account`, `s3`, `oss`, `azure`, `gcs`, `tls` or `advanced`.
    group: &'static str,
    help: &'static str,
    required: bool,
    /// When it changes, the stored credentials must be entered again.
    is_address: bool,
    choices: &'static [&'static str],
}

const STORES: [&str; 4] = ["s3", "oss", "azure", "gcs"];
const CAPITALS: [&str; 12] = ["S3", "OSS", "GCS", "AWS", "Glue", "ARN", "ID", "URL", "CA", "SAS", "OAuth2", "Azure"];

impl CatalogKind {
    pub fn form(self) -> Form {
        let (title, label, example) = match self {
            Self::IcebergRest => ("Iceberg REST", "Catalog URL", "https://catalog.example.com"),
            Self::Polaris => ("Apache Polaris", "Catalog URL", "https://polaris.example.com/api/catalog"),
            Self::Glue => ("AWS Glue", "", ""),
            Self::S3Tables => {
                ("Amazon S3 Tables", "Table bucket ARN", "arn:aws:s3tables:eu-west-1:123456789012:bucket/sales")
            }
            Self::Hms => ("Hive Metastore", "Metastore address", "metastore.example.com:9083"),
            Self::Unity => ("Unity Catalog", "Workspace URL", "https://workspace.example.com"),
            Self::Fabric => ("Microsoft Fabric", "Workspace and item", "sales/orders.Lakehouse"),
            Self::Jdbc => ("PostgreSQL or MySQL", "Database URL", "postgresql://db.example.com:5432/iceberg"),
            Self::Sqlite => ("SQLite folder", "Folder on the server", "/srv/lake"),
            Self::Hadoop => ("Warehouse folder", "Folder or storage URL", "s3://lake/warehouse"),
        };
        let login = |secret: SecretKind| {
            let title = match secret {
                SecretKind::Bearer => "Token",
                SecretKind::Basic => "User and password",
                SecretKind::OAuth2 => "OAuth2 client",
                // For a kind with no login of its own, the storage options say the same.
                _ if matches!(self, Self::Hms | Self::Hadoop | Self::Jdbc) => return None,
                SecretKind::Aws if self != Self::Unity => "AWS keys, profile or role",
                SecretKind::Azure if matches!(self, Self::Unity | Self::Fabric) => "Azure service principal",
                _ => return None,
            };
            let own = secret.inline_options().filter(|spec| self.options().iter().all(|other| other.key != spec.key));
            let field =
                |spec: OptionSpec| Field { required: secret.required_keys().contains(&spec.key), ..self.field(spec) };
            Some(Login { r#type: secret.name(), title, fields: own.map(field).collect() })
        };
        Form {
            r#type: self.name(),
            title,
            location: (!label.is_empty()).then_some(Location { label, example, required: self.needs_location() }),
            fields: self
                .options()
                .into_iter()
                .filter(|spec| spec.key != "schemas")
                .map(|spec| self.field(spec))
                .collect(),
            logins: self.inline_secrets().filter_map(login).collect(),
        }
    }

    fn field(self, OptionSpec { key, kind, .. }: OptionSpec) -> Field {
        let store = STORES.into_iter().find(|store| key.split('_').next() == Some(store));
        let group = match key {
            _ if key.starts_with("aws_glue_") => "advanced",
            _ if key.ends_with("role_arn") || key.ends_with("external_id") => "cross_account",
            "secret" => "secret",
            "ca_cert" | "client_cert" | "client_key" => "tls",
            "region" if matches!(self, Self::Glue | Self::S3Tables) => "connection",
            "prefix" | "signing_name" | "region" | "vended_credentials" | "endpoint_url" | "table_bucket_arn"
            | "transport" | "read_only" | "max_staleness" => "advanced",
            _ => store.unwrap_or("connection"),
        };
        let kind = match kind {
            OptionType::Credential => "credential",
            OptionType::Url => "url",
            OptionType::Flag => "flag",
            OptionType::Duration => "duration",
            _ => "text",
        };
        let choices: &[&str] = match key {
            "auth" => &["sigv4", "session_bearer"],
            "transport" => &["buffered", "framed"],
            _ => &[],
        };
        Field {
            key,
            label: label(key),
            kind,
            group,
            help: self.help(key),
            required: false,
            is_address: is_address(key),
            choices,
        }
    }

    fn help(self, key: &str) -> &'static str {
        match key {
            "warehouse" if matches!(self, Self::IcebergRest | Self::Polaris) => {
                "Its name on the server, if that has several."
            }
            "warehouse" => "A folder for new tables. Reading needs none.",
            "prefix" => "The path after /v1/. By default the server names it.",
            "auth" => "sigv4 signs with AWS credentials. session_bearer sends each user's own token.",
            "signing_name" => "The AWS service to sign for, with sigv4.",
            "region" | "s3_region" => "Such as eu-west-1. By default, that of the server's AWS settings.",
            "realm" => "Only if the server has several.",
            "vended_credentials" => "Ask the catalog for access to the files. Yes by default.",
            "endpoint_url" | "s3_endpoint" | "azure_endpoint" | "gcs_endpoint" => {
                "Only for a private endpoint, or a compatible service."
            }
            "oss_endpoint" => "Such as oss-cn-hangzhou.aliyuncs.com.",
            "catalog_id" => "The AWS account that owns the catalog. By default, that of the credentials.",
            "table_bucket_arn" => "In place of the location.",
            "transport" => "As the metastore is set. Buffered by default.",
            "catalog" | "catalog_name" => "Which catalog to use, if there are several.",
            "secret" => "The name of a secret in the server's configuration file.",
            "ca_cert" => "A PEM file on the server, for a private certificate authority.",
            "client_cert" | "client_key" => "A PEM file on the server, for mutual TLS.",
            "read_only" => "Refuse every change. No by default.",
            "max_staleness" => "How long a loaded table is reused, such as 30s. By default, every statement checks it.",
            "role_arn" => "A role to assume for the catalog, and for its files unless they have their own.",
            "s3_role_arn" => "A role to assume for the files.",
            "external_id" | "s3_external_id" => "If the role's trust policy asks for one.",
            "profile" => "One of the server's AWS profiles.",
            "access_key_id" | "s3_access_key" => "Without keys, the server's own AWS credentials are used.",
            "s3_path_style_access" => "Yes by default if there is an endpoint.",
            "oss_path_style_access" => "Yes by default only for an IP address or localhost.",
            "token_url" => "By default, the catalog's own.",
            "gcs_service_account_path" => "A JSON key file on the server.",
            _ => "",
        }
    }
}

/// `s3_role_arn` is "S3 role ARN".
fn label(key: &str) -> String {
    let word = |word| CAPITALS.into_iter().find(|capital| capital.eq_ignore_ascii_case(word)).unwrap_or(word);
    let mut label = key.split('_').map(word).join(" ").replace("cert", "certificate").replace("auth", "authentication");
    label.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    label
}

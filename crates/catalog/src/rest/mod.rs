//! The Iceberg REST catalog protocol.

mod access;
mod api;
mod auth;
mod http;
mod properties;

use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, SecretString, TableName};
use lakemoor_storage::Storage;
use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use self::access::{Access, TableVendor, asking_for_credentials};
use self::api::Api;
pub use self::auth::{OAuth2, RestAuth};
use self::http::Reply;
pub use self::http::TlsFiles;
use crate::{Catalog, Change, CommitOutcome, IcebergMetadata, NewTable, Purpose, TableEntry, unique_folder};

const REMEMBERED_TABLES: u64 = 4096;

#[derive(Clone, Debug)]
pub struct RestSettings {
    /// Without a slash at its end.
    pub url: String,
    pub warehouse: Option<String>,
    pub prefix: Option<String>,
    pub auth: RestAuth,
    /// The secret's name, and the origin and path that it may be sent to. `None` means any.
    pub auth_scope: Option<(String, String)>,
    pub vended_credentials: bool,
    pub tls: TlsFiles,
}

pub struct RestCatalog {
    api: Arc<Api>,
    storage: Storage,
    /// The last reply for each table. It is used only after the server has confirmed it.
    loaded: moka::sync::Cache<(TableName, Purpose), Loaded>,
}

#[derive(Clone)]
struct Loaded {
    entry: TableEntry,
    etag: Option<HeaderValue>,
    token: Option<SecretString>,
}

impl RestCatalog {
    pub async fn connect(settings: &RestSettings, storage: Storage) -> Result<Self> {
        Ok(Self {
            api: Arc::new(Api::connect(settings).await?),
            storage,
            loaded: moka::sync::Cache::new(REMEMBERED_TABLES),
        })
    }

    /// Reads a reply that holds a table, and remembers it.
    fn accept(&self, name: &TableName, purpose: Purpose, reply: &Reply, staged: bool) -> Result<TableEntry> {
        #[derive(Deserialize)]
        struct Table {
            #[serde(rename = "metadata-location")]
            location: Option<String>,
            metadata: Box<RawValue>,
        }
        let (table, access): (Table, Access) = (reply.json()?, reply.json()?);
        if purpose == Purpose::Data
            && access
                .properties(&self.api)
                .get("scan-planning-mode")
                .is_some_and(|mode| mode.eq_ignore_ascii_case("server"))
        {
            return Err(Error::unsupported("the catalog demands server-side scan planning, which is not supported"));
        }
        let metadata = Arc::new(IcebergMetadata::parse(table.metadata.get().as_bytes(), table.location)?);
        let vendor = TableVendor { api: self.api.clone(), table_url: self.api.table_url(name)?, token: access.token() };
        let entry = TableEntry {
            metadata,
            storage: self.storage.with_grants(access.grants(&self.api), Arc::new(vendor)),
            staged,
        };
        let etag = reply.headers.get(ETAG).filter(|_| !staged).cloned();
        self.loaded.insert((name.clone(), purpose), Loaded { entry: entry.clone(), etag, token: access.token() });
        Ok(entry)
    }

    /// The folder for a new table, or `None` if the server is to choose.
    async fn new_location(&self, name: &TableName, table: &NewTable) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Described {
            properties: Option<properties::Properties>,
        }
        let url = self.api.namespace_url(&name.namespace)?;
        let described: Described = self.api.read(|client| client.get(&url)).await?.json()?;
        if let Some(parent) = described.properties.unwrap_or_default().get("location") {
            return Ok(Some(unique_folder(parent, &name.name)));
        }
        // Many servers name the folder after the table alone, and would give it to the next table of that name.
        // A staged create shows the server's choice and changes nothing. Where it fails, the real one reports why.
        let proposal =
            self.post_table(name, table.clone(), true).await.and_then(|reply| reply.json::<serde_json::Value>());
        let proposal = proposal.unwrap_or_default();
        let folder =
            proposal["metadata"]["location"].as_str().and_then(|folder| folder.trim_end_matches('/').rsplit_once('/'));
        Ok(folder.filter(|(_, last)| *last == name.name).map(|(parent, _)| unique_folder(parent, &name.name)))
    }

    async fn send_create(&self, name: &TableName, mut table: NewTable, staged: bool) -> Result<Reply> {
        if table.location.is_none() {
            table.location = self.new_location(name, &table).await?;
        }
        self.post_table(name, table, staged).await
    }

    async fn post_table(&self, name: &TableName, mut table: NewTable, staged: bool) -> Result<Reply> {
        table
            .properties
            .extend(table.format_version.map(|version| ("format-version".into(), (version as u8).to_string())));
        let mut body = json!({
            "name": name.name,
            "schema": table.schema,
            "partition-spec": table.partitioning.with_spec_id(0),
            "stage-create": staged,
            "properties": table.properties,
        });
        if let Some(location) = table.location {
            body["location"] = location.into();
        }
        let url = self.api.tables_url(&name.namespace)?;
        let ask = staged && self.api.wants_vended_credentials;
        conclusive(self.api.write(|client| asking_for_credentials(client.post(&url).json(&body), ask)).await?)
    }

    async fn delete(&self, url: String) -> Result<()> {
        conclusive(self.api.write(|client| client.delete(&url)).await?).map(drop)
    }
}

/// Fails unless the write succeeded, and tells "refused" from "not known".
fn conclusive(reply: Reply) -> Result<Reply> {
    if reply.is_inconclusive() {
        Err(Error { kind: ErrorKind::UnknownOutcome, ..reply.error() })
    } else {
        reply.success()
    }
}

/// The first commit of a staged table repeats all of its metadata.
fn creation_updates(table: &TableMetadata) -> Vec<TableUpdate> {
    const LAST_ADDED: i32 = -1;
    vec![
        TableUpdate::AssignUuid { uuid: table.uuid() },
        TableUpdate::UpgradeFormatVersion { format_version: table.format_version() },
        TableUpdate::AddSchema { schema: table.current_schema().as_ref().clone() },
        TableUpdate::SetCurrentSchema { schema_id: LAST_ADDED },
        TableUpdate::AddSpec { spec: table.default_partition_spec().as_ref().clone().into_unbound() },
        TableUpdate::SetDefaultSpec { spec_id: LAST_ADDED },
        TableUpdate::AddSortOrder { sort_order: table.default_sort_order().as_ref().clone() },
        TableUpdate::SetDefaultSortOrder { sort_order_id: LAST_ADDED.into() },
        TableUpdate::SetLocation { location: table.location().to_owned() },
        TableUpdate::SetProperties { updates: table.properties().clone() },
    ]
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        let (filter, above) = match parent {
            Some(parent) => (format!("parent={}&", self.api.encode_namespace(parent)?), &parent.0[..]),
            None => (String::new(), &[][..]),
        };
        let listed: Option<Vec<Vec<String>>> =
            self.api.list(&format!("{}?{filter}", self.api.namespaces_url())).await?;
        // Some servers ignore `parent`, and some list every level at once.
        let below =
            listed.into_iter().flatten().filter(|levels| levels.len() > above.len() && levels.starts_with(above));
        let children: std::collections::BTreeSet<_> =
            below.map(|levels| Namespace(levels[..=above.len()].to_vec())).collect();
        Ok(children.into_iter().collect())
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Option<Vec<String>>> {
        #[derive(Deserialize)]
        struct Identifier {
            name: String,
        }
        let listed: Option<Vec<Identifier>> = self.api.list(&format!("{}?", self.api.tables_url(namespace)?)).await?;
        Ok(listed.map(|identifiers| identifiers.into_iter().map(|identifier| identifier.name).collect()))
    }

    async fn load(&self, name: &TableName, purpose: Purpose) -> Result<Option<TableEntry>> {
        let url = self.api.table_url(name)?;
        // A 304 brings no new credentials or token. Credentials renew themselves; a table's token does not.
        let known =
            self.loaded.get(&(name.clone(), purpose)).filter(|known| known.etag.is_some() && known.token.is_none());
        let ask = purpose == Purpose::Data && self.api.wants_vended_credentials;
        let request = |client: &reqwest::Client| {
            let request = asking_for_credentials(client.get(&url), ask);
            known
                .iter()
                .flat_map(|known| &known.etag)
                .fold(request, |request, etag| request.header(IF_NONE_MATCH, etag))
        };
        let reply = self.api.read(request).await?;
        match known {
            Some(known) if reply.status == 304 => Ok(Some(known.entry)),
            _ if reply.is_absent() => Ok(None),
            _ => self.accept(name, purpose, &reply, false).map(Some),
        }
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()> {
        self.api.encode_namespace(namespace)?;
        let properties = location.map_or(json!({}), |location| json!({ "location": location }));
        let body = json!({ "namespace": namespace.0, "properties": properties });
        conclusive(self.api.write(|client| client.post(self.api.namespaces_url()).json(&body)).await?).map(drop)
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.delete(self.api.namespace_url(namespace)?).await
    }

    async fn create(&self, name: &TableName, table: NewTable) -> Result<()> {
        self.send_create(name, table, false).await.map(drop)
    }

    async fn stage(&self, name: &TableName, table: NewTable) -> Result<TableEntry> {
        self.accept(name, Purpose::Data, &self.send_create(name, table, true).await?, true)
    }

    async fn commit(&self, name: &TableName, base: &TableEntry, mut change: Change) -> Result<CommitOutcome> {
        if base.staged {
            change.requirements = vec![TableRequirement::NotExist];
            change.updates.splice(..0, creation_updates(&base.metadata.table));
        }
        let identifier = json!({ "namespace": name.namespace.0, "name": name.name });
        let body = json!({ "identifier": identifier, "requirements": change.requirements, "updates": change.updates });
        let url = self.api.table_url(name)?;
        let token = self.loaded.get(&(name.clone(), Purpose::Data)).and_then(|loaded| loaded.token);
        match self
            .api
            .send_for_table(token.as_ref(), |client| client.post(&url).json(&body), false)
            .await
            .and_then(conclusive)
        {
            Ok(_) => Ok(CommitOutcome::Committed),
            Err(error) if error.kind == ErrorKind::AlreadyExists => Ok(CommitOutcome::Conflict),
            Err(error) if error.kind == ErrorKind::UnknownOutcome => Ok(CommitOutcome::Unknown(error)),
            Err(error) => Err(error),
        }
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.delete(format!("{}?purgeRequested=false", self.api.table_url(name)?)).await
    }
}

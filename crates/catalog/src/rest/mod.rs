//! The Iceberg REST catalog protocol.

mod access;
mod api;
mod others;
mod planning;
mod profile;
mod properties;
mod signer;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, SecretString, TableName};
use lakemoor_storage::{Cloud, Storage};
use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use self::access::{Access, DELEGATION, REMOTE_SIGNING, TableApi, VENDED_CREDENTIALS};
use self::api::Api;
pub use self::planning::{ContentFile, Plan, PlanRequest, PlannedTask, ScanPlanner};
pub use self::profile::Profile;
pub(crate) use self::profile::drop_would_delete_data;
use crate::http::{ClientSettings, Reply, Service};
use crate::{
    Catalog, Change, CommitOutcome, Detail, Entry, IcebergMetadata, ListedTable, NewTable, Purpose, TableEntry,
    TableFormat, unique_folder,
};

const REMEMBERED_TABLES: u64 = 4096;

#[derive(Clone, Debug)]
pub struct RestSettings {
    pub profile: Profile,
    /// Where the service may have the protocol, likeliest first. Without a slash at the end.
    pub urls: Vec<String>,
    pub warehouse: Option<String>,
    pub prefix: Option<String>,
    pub vended_credentials: bool,
    pub client: ClientSettings,
}

pub struct RestCatalog {
    profile: Profile,
    api: Arc<Api>,
    /// Whether the server signs requests where it vends no keys, once that has been tried.
    signs: OnceLock<bool>,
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
        Ok(Self::new(settings, Api::connect(settings, |url| Service::new(&settings.client, url)).await?, storage))
    }

    /// With the connections and the token of a service that has other APIs too.
    pub(crate) async fn connect_within(
        service: &Arc<Service>,
        settings: &RestSettings,
        storage: Storage,
    ) -> Result<Self> {
        Ok(Self::new(settings, Api::connect(settings, |_| Ok(service.clone())).await?, storage))
    }

    fn new(settings: &RestSettings, api: Api, storage: Storage) -> Self {
        Self {
            profile: settings.profile,
            signs: OnceLock::new(),
            api: Arc::new(api),
            storage,
            loaded: moka::sync::Cache::new(REMEMBERED_TABLES),
        }
    }

    fn client(&self) -> &reqwest::Client {
        self.api.service.client()
    }

    async fn write(&self, request: reqwest::RequestBuilder) -> Result<Reply> {
        self.api.service.send(request, false).await?.conclusive()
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
        let metadata = Arc::new(IcebergMetadata::parse(table.metadata.get().as_bytes(), table.location)?);
        let routes = TableApi::new(self.api.clone(), self.api.table_url(name)?, &access);
        let (storage, token) = (routes.storage(&self.storage, &access, None), routes.token.clone());
        let is_planned =
            routes.properties.get("scan-planning-mode").is_some_and(|mode| mode.eq_ignore_ascii_case("server"));
        let planner = (is_planned && !staged).then(|| Arc::new(ScanPlanner(routes)));
        let entry = TableEntry { metadata, storage, staged, planner };
        let etag = reply.headers.get(ETAG).filter(|_| !staged).cloned();
        self.loaded.insert((name.clone(), purpose), Loaded { entry: entry.clone(), etag, token });
        Ok(entry)
    }

    /// The folder for a new table, or `None` if the server is to choose.
    async fn new_location(&self, name: &TableName, table: &NewTable) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Described {
            properties: Option<properties::Properties>,
        }
        let url = self.api.namespace_url(&name.namespace)?;
        let described: Described = self.api.service.get(&url).await?.json()?;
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
        if table.location.is_none() && !self.profile.is_managed() {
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
        let request = || self.client().post(&url).json(&body);
        if staged { self.with_access(request, false).await?.conclusive() } else { self.write(request()).await }
    }

    /// Sends a request that changes nothing, and asks for access to the files of the table in its reply.
    async fn with_access(&self, request: impl Fn() -> reqwest::RequestBuilder, repeatable: bool) -> Result<Reply> {
        let asking = |way: &str| self.api.service.send(request().header(DELEGATION, way), repeatable);
        if !self.api.wants_vended_credentials {
            return self.api.service.send(request(), repeatable).await;
        }
        let reply = asking(VENDED_CREDENTIALS).await?;
        // Polaris rejects the question where it has no credentials to give.
        let is_switched_off = reply.status == 403 && reply.error().message.contains("Access Delegation is not enabled");
        if self.profile == Profile::Polaris && (reply.status == 400 || is_switched_off) {
            return self.api.service.send(request(), repeatable).await;
        }
        if self.signs.get() == Some(&false) || self.profile != Profile::Plain || !self.lacks_s3_access(&reply) {
            return Ok(reply);
        }
        let signed = asking(REMOTE_SIGNING).await?;
        let signs = signed.status.is_success() && !self.lacks_s3_access(&signed);
        if !signed.status.is_server_error() {
            self.signs.get_or_init(|| signs);
        }
        Ok(if signs { signed } else { reply })
    }

    fn lacks_s3_access(&self, reply: &Reply) -> bool {
        #[derive(Deserialize)]
        struct Table {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            location: String,
        }
        !self.storage.settings().has_credentials(Cloud::S3)
            && reply.json().is_ok_and(|access: Access| !access.opens_s3(&self.api))
            && reply.json().is_ok_and(|table: Table| Cloud::of(&table.metadata.location) == Some(Cloud::S3))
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
            Some(_) if self.profile.is_managed() => return Ok(Vec::new()),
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

    async fn tables(&self, namespace: &Namespace, detail: Detail) -> Result<Option<Vec<ListedTable>>> {
        let own = self.api.list_names(self.api.tables_url(namespace)?);
        let (own, others) = futures::try_join!(own, others::list(&self.api, namespace, detail))?;
        Ok(own.map(|names| {
            names.into_iter().map(|name| ListedTable::new(name, Some(TableFormat::Iceberg))).chain(others).collect()
        }))
    }

    async fn load(&self, name: &TableName, purpose: Purpose) -> Result<Option<Entry>> {
        // A 304 brings no new credentials or token. Credentials renew themselves; a table's token does not.
        let known = self.loaded.get(&(name.clone(), purpose)).filter(|known| known.token.is_none());
        let (url, etag) = (self.api.table_url(name)?, known.as_ref().and_then(|known| known.etag.as_ref()));
        let request =
            || etag.into_iter().fold(self.client().get(&url), |request, etag| request.header(IF_NONE_MATCH, etag));
        let reply = match purpose {
            Purpose::Data => self.with_access(request, true).await?,
            Purpose::Describe => self.api.service.send(request(), true).await?,
        };
        match known {
            Some(known) if reply.status == 304 => Ok(Some(Entry::Iceberg(known.entry))),
            _ if reply.is_absent() => others::load(&self.api, name, &self.storage).await,
            _ => self.accept(name, purpose, &reply, false).map(|entry| Some(Entry::Iceberg(entry))),
        }
    }

    async fn check_writable(&self) -> Result<()> {
        if self.api.lists_its_endpoints() && self.profile.is_managed() && !self.api.offers("POST", "/tables/{table}") {
            return Err(Error::new(ErrorKind::Denied, "the service's Iceberg endpoint is read-only")
                .hint("Change the table with the service's own engine."));
        }
        Ok(())
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()> {
        self.api.encode_namespace(namespace)?;
        if self.profile.is_managed() {
            crate::hive::existing_database(namespace)?;
        }
        let properties = location.map_or(json!({}), |location| json!({ "location": location }));
        let body = json!({ "namespace": namespace.0, "properties": properties });
        self.write(self.client().post(self.api.namespaces_url()).json(&body)).await.map(drop)
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.write(self.client().delete(self.api.namespace_url(namespace)?)).await.map(drop)
    }

    async fn create(&self, name: &TableName, table: NewTable) -> Result<()> {
        self.send_create(name, table, false).await.map(drop)
    }

    async fn stage(&self, name: &TableName, table: NewTable) -> Result<Option<TableEntry>> {
        if !self.profile.can_stage() {
            return Ok(None);
        }
        match self.send_create(name, table, true).await {
            // As Glue's endpoint does.
            Err(error)
                if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Unsupported)
                    && error.message.to_lowercase().replace('-', " ").contains("stage create") =>
            {
                Ok(None)
            }
            reply => self.accept(name, Purpose::Data, &reply?, true).map(Some),
        }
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
        let reply = self.api.service.send_as(token.as_ref(), self.client().post(&url).json(&body), false).await;
        CommitOutcome::of(reply.and_then(Reply::conclusive))
    }

    async fn drop_table(&self, name: &TableName, purge: bool) -> Result<()> {
        if !purge && !self.profile.can_keep_data() {
            return Err(drop_would_delete_data());
        }
        let url = format!("{}?purgeRequested={purge}", self.api.table_url(name)?);
        self.write(self.client().delete(url)).await.map(drop)
    }
}

//! A catalog's definition, checked as far as it can be without connecting, and the connection made from it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lakemoor_catalog::{
    Auth, Catalog, ClientSettings, DatabaseUrl, GlueSettings, HadoopCatalog, HmsSettings, RestCatalog, RestSettings,
    SigV4, SqlSettings, TlsFiles, UnityCatalog,
};
use lakemoor_core::options::Options;
use lakemoor_core::{Caller, Error, Guard, Notify, Result, SecretString, environment, mask_urls};
use lakemoor_storage::{
    AwsCredentials, AwsSettings, Cloud, EntraTokens, MetadataCache, Source, Storage, StorageSettings, check_endpoint,
    is_aws_endpoint, local_path,
};
use sha2::{Digest, Sha256};

use crate::registration::Registration;
use crate::storage_options::{Reader, warn_of_half_a_pair, warn_of_half_pairs};
use crate::{CatalogKind, Schedule, Secret, SecretKind, resolve_path, rest};

#[derive(Clone, Debug)]
pub struct CatalogDefinition {
    pub name: String,
    pub kind: CatalogKind,
    pub secret: Option<Arc<Secret>>,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) options: Options,
    /// That of a database may hold a password.
    pub(crate) location: SecretString,
    service: Service,
    warehouse: Option<String>,
    /// The catalog's own identity, for the services that AWS signs for.
    aws: AwsSettings,
    /// From the storage options alone.
    blocks: StorageSettings,
    guard: Guard,
}

#[derive(Clone, Debug)]
pub(crate) enum Service {
    /// With the name to sign for, if it takes SigV4.
    Rest(RestSettings, Option<String>),
    Unity(RestSettings),
    Fabric(RestSettings),
    Glue,
    Hms(HmsSettings),
    Jdbc(DatabaseUrl),
    Sqlite(PathBuf),
    Hadoop(String),
    /// A stored definition that no longer holds, and why.
    Unusable(Error),
}

/// What the user gave.
pub(crate) struct Given<'a> {
    pub location: &'a str,
    pub options: &'a Options,
    pub secret: Option<&'a Secret>,
    /// Where relative paths start.
    pub base: &'a Path,
}

impl Given<'_> {
    pub fn tls(&self) -> Result<TlsFiles> {
        let file = |key| self.options.text(key).map(|path| resolve_path(self.base, path));
        if file("client_cert").is_some() != file("client_key").is_some() {
            return Err(Error::invalid("options \"client_cert\" and \"client_key\" go together"));
        }
        Ok(TlsFiles { ca_cert: file("ca_cert"), client: file("client_cert").zip(file("client_key")) })
    }

    /// A folder in any storage, in the form that is recorded in a table.
    fn folder(&self, what: &str, text: &str) -> Result<String> {
        match local_path(text) {
            _ if text.trim().is_empty() => Err(Error::invalid(format!("{what} must be a folder or a storage URL"))),
            Some(path) => std::path::absolute(resolve_path(self.base, path))
                .map(|path| format!("file://{}", path.display()))
                .map_err(|error| Error::invalid(format!("{what} is not a valid path: {error}"))),
            None if mask_urls(text) != text => {
                Err(Error::invalid(format!("{what} cannot hold a user, a password or a query"))
                    .hint("Put credentials into the storage options."))
            }
            None => Ok(text.trim_end_matches('/').to_owned()),
        }
    }

    fn service(&self, kind: CatalogKind, warehouse: Option<String>) -> Result<Service> {
        Ok(match kind {
            CatalogKind::IcebergRest => rest::plain(self)?,
            CatalogKind::Polaris => rest::polaris(self)?,
            CatalogKind::S3Tables => rest::s3_tables(self)?,
            CatalogKind::Unity => rest::unity(self)?,
            CatalogKind::Fabric => rest::fabric(self)?,
            CatalogKind::Glue if self.location.is_empty() => Service::Glue,
            CatalogKind::Glue => {
                return Err(Error::invalid("the location of a glue catalog must be empty")
                    .hint("REGION, CATALOG_ID and ENDPOINT_URL say where it is."));
            }
            CatalogKind::Hms => {
                let is_framed = match self.options.text("transport").map(str::to_lowercase).as_deref() {
                    None | Some("buffered") => false,
                    Some("framed") => true,
                    Some(_) => return Err(Error::invalid("option \"transport\" must be buffered or framed")),
                };
                Service::Hms(HmsSettings::new(self.location, is_framed, warehouse)?)
            }
            CatalogKind::Jdbc => Service::Jdbc(self.database_url()?),
            CatalogKind::Sqlite => {
                let path = local_path(self.location).filter(|path| !path.as_os_str().is_empty());
                let path =
                    path.ok_or_else(|| Error::invalid("the location of a sqlite catalog must be a local folder"))?;
                Service::Sqlite(resolve_path(self.base, path))
            }
            CatalogKind::Hadoop => Service::Hadoop(self.folder("the location", self.location)?),
        })
    }

    fn database_url(&self) -> Result<DatabaseUrl> {
        let Some(Secret { name, scope, auth: Auth::Basic { username, password }, .. }) = self.secret else {
            return DatabaseUrl::parse(self.location, None, self.tls()?);
        };
        let url = DatabaseUrl::parse(self.location, Some((name, username, password)), self.tls()?)?;
        scope.iter().try_for_each(|scope| scope.check(&url.address())).map(|()| url)
    }
}

impl CatalogDefinition {
    /// `secret` is the one that the options name. `config_folder` is `None` for a catalog that a session attaches.
    pub fn new(
        name: String,
        kind: CatalogKind,
        location: &str,
        options: Options,
        secret: Option<Arc<Secret>>,
        config_folder: Option<&Path>,
    ) -> Result<Self> {
        if let Some(secret) = secret.as_ref().filter(|secret| !kind.takes(secret.kind)) {
            let taken: Vec<_> = kind.inline_secrets().map(SecretKind::name).collect();
            let message = format!(
                "secret {} has the type {}, which a {} catalog cannot use",
                secret.name,
                secret.kind.name(),
                kind.name()
            );
            return Err(Error::invalid(message).hint(format!("It takes: {}.", taken.join(", "))));
        }
        let base = config_folder.unwrap_or(Path::new(""));
        let given = Given { location, options: &options, secret: secret.as_deref(), base };
        let is_folder = matches!(kind, CatalogKind::Glue | CatalogKind::Hms | CatalogKind::Jdbc);
        let warehouse = options.text("warehouse").filter(|_| is_folder);
        let warehouse = warehouse.map(|folder| given.folder("option \"warehouse\"", folder)).transpose()?;
        let service = given.service(kind, warehouse.clone())?;

        let reader = Reader { options: &options, source: &Source::named("the storage options"), base };
        let blocks = StorageSettings { ca_cert: given.tls()?.ca_cert, ..reader.all_blocks()? };
        let inline = Reader { source: &Source::named("the aws-glue keys"), ..reader }.aws("aws_glue_")?;
        let region =
            if kind == CatalogKind::S3Tables { Some(rest::table_bucket(&given)?.1) } else { options.string("region") };
        let aws = AwsSettings { region, ..inline };
        let definition = Self {
            name,
            kind,
            secret,
            schedule: None,
            options,
            location: location.into(),
            service,
            warehouse,
            aws,
            blocks,
            guard: Guard::default(),
        };
        if config_folder.is_none() {
            definition.check_endpoints()?;
        }
        Ok(definition)
    }

    pub(crate) fn unusable(stored: &Registration, cause: Error) -> Result<Self> {
        let (secret, options, warehouse, aws, blocks, guard) = Default::default();
        let (name, kind, location) = (stored.name.clone(), stored.kind()?, SecretString::from(&stored.location));
        let (schedule, service) = (stored.schedule().ok().flatten(), Service::Unusable(cause));
        Ok(Self { name, kind, secret, schedule, options, location, service, warehouse, aws, blocks, guard })
    }

    pub(crate) fn defect(&self) -> Option<&Error> {
        if let Service::Unusable(cause) = &self.service { Some(cause) } else { None }
    }

    /// A session or a registration must not lead a shared secret to a server or a role of its own choice.
    pub(crate) fn check_endpoints(&self) -> Result<()> {
        let Some(Secret { scope: Some(scope), is_shared: true, kind, .. }) = self.secret.as_deref() else {
            return Ok(());
        };
        let cloud = if self.kind == CatalogKind::Fabric { Some(Cloud::Azure) } else { kind.cloud() };
        let for_storage =
            cloud.filter(|cloud| !self.blocks.has_credentials(*cloud)).and_then(|cloud| self.blocks.endpoint(cloud));
        // With the secret's keys, a role of the session's choice would take the place of the secret's own.
        let borrowers =
            [&self.aws, &self.blocks.s3.aws].into_iter().filter(|own| cloud == Some(Cloud::S3) && !own.has_identity());
        borrowers.flat_map(|own| &own.role_arn).try_for_each(|role| scope.check(role))?;
        for_storage.iter().try_for_each(|endpoint| check_endpoint(scope, endpoint))?;
        self.options.text("endpoint_url").filter(|url| !is_aws_endpoint(url)).map_or(Ok(()), |url| scope.check(url))
    }

    /// For a catalog that a session attached.
    pub fn with_secret(&self, secret: Arc<Secret>) -> Result<Self> {
        Self::new(self.name.clone(), self.kind, self.location.expose(), self.options.clone(), Some(secret), None)
            .map(|definition| definition.guarded(self.guard.clone()))
    }

    #[must_use]
    pub fn guarded(self, guard: Guard) -> Self {
        Self { guard, ..self }
    }

    pub fn uses_session_bearer(&self) -> bool {
        self.options.text("auth").is_some_and(|auth| auth.eq_ignore_ascii_case("session_bearer"))
    }

    /// The same REST catalog, reached with the caller's bearer and nothing else.
    #[must_use]
    pub fn as_caller(&self, caller: &Caller) -> Self {
        let mut own = Self { secret: None, ..self.clone() };
        if let Service::Rest(RestSettings { client, .. }, signing_name) = &mut own.service {
            client.auth = caller.bearer.clone().map_or(Auth::None, Auth::Bearer);
            client.origin = match (&caller.bearer, caller.is_local) {
                (Some(_), true) => "LAKEMOOR_TOKEN".to_owned(),
                (None, true) => "none, since LAKEMOOR_TOKEN is not set".to_owned(),
                (Some(_), false) => format!("the token of user {}", caller.name),
                (None, false) => format!("none, since user {} has no OIDC token or catalog_token", caller.name),
            };
            (client.scope, *signing_name) = (None, None);
        }
        own
    }

    /// Another warehouse of the same REST server.
    pub(crate) fn for_warehouse(&self, name: &str) -> Self {
        let mut other = Self { name: name.to_owned(), ..self.clone().exposing_all() };
        if let Service::Rest(settings, _) = &mut other.service {
            (settings.warehouse, settings.prefix) = (Some(name.to_owned()), None);
        }
        other
    }

    /// Of everything that says who it connects as. `None` if it has no secret, and `shown` says all.
    pub(crate) fn credentials_digest(&self, shown: &Registration) -> Option<[u8; 32]> {
        let own = shown.credentials.keys().filter_map(|key| self.options.text(key));
        let of_secret = self.secret.iter().flat_map(|secret| secret.options.texts());
        let all = own.chain(of_secret).chain([self.location.expose()]);
        let digest = all.fold(Sha256::new(), |digest, text| digest.chain_update(text).chain_update([0]));
        (self.secret.is_some() || !shown.credentials.is_empty()).then(|| digest.finalize().into())
    }

    pub(crate) fn exposing_all(mut self) -> Self {
        self.options.remove("schemas");
        self
    }

    /// Whether its snapshot serves rows while it cannot be reached.
    pub(crate) fn bridges_outages(&self) -> bool {
        self.schedule.as_ref().is_some_and(Schedule::bridges_outages) && !self.uses_session_bearer()
    }

    /// Whether only the catalog knows how to reach `location`, and where: `own` is the storage without its help.
    pub(crate) fn needs_vending(&self, own: &Storage, location: &str) -> bool {
        matches!(self.service, Service::Rest(..) | Service::Unity(_) | Service::Fabric(_))
            && self.options.flag("vended_credentials") != Some(false)
            && Cloud::of(location).is_some_and(|cloud| !own.settings().has_credentials(cloud))
    }

    /// The way to its files, as far as that is known without connecting.
    pub(crate) fn storage(&self, aws: AwsSettings, cache: &MetadataCache) -> Storage {
        let mut fallback = self.secret_settings();
        fallback.s3.aws = aws;
        Storage::new(self.blocks.or(&fallback), self.own_view_of(cache), self.guard.clone())
    }

    /// What it keeps on disk serves only the same definition. With each caller's own bearer, it keeps nothing there.
    fn own_view_of(&self, cache: &MetadataCache) -> MetadataCache {
        if self.uses_session_bearer() {
            return cache.clone();
        }
        let options = std::iter::once(&self.options).chain(self.secret.iter().map(|secret| &secret.options));
        let shown = format!("{:?} {:?}", self.kind, options.clone().collect::<Vec<_>>());
        cache.on_behalf_of(
            [&self.name, &shown, self.location.expose()].into_iter().chain(options.flat_map(Options::texts)),
        )
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.options.flag("read_only") == Some(true)
    }

    fn secret_settings(&self) -> StorageSettings {
        self.secret.as_ref().map(|secret| secret.storage.settings.clone()).unwrap_or_default()
    }

    pub(crate) fn aws_identity(&self) -> AwsSettings {
        self.aws.or(&self.secret_settings().s3.aws)
    }

    /// Where the catalog's own credentials come from, in words.
    pub(crate) fn credentials(&self) -> String {
        match &self.service {
            Service::Glue | Service::Rest(_, Some(_)) => self.aws_identity().origin(),
            Service::Rest(settings, None) | Service::Unity(settings) | Service::Fabric(settings) => {
                settings.client.origin.clone()
            }
            Service::Jdbc(url) => url.origin(),
            Service::Hadoop(_) => "those of the storage".to_owned(),
            Service::Hms(_) | Service::Sqlite(_) | Service::Unusable(_) => "none".to_owned(),
        }
    }

    /// Without any credential.
    pub(crate) fn address(&self) -> String {
        match &self.service {
            Service::Jdbc(url) => url.address(),
            Service::Glue => self.options.string("endpoint_url").unwrap_or("AWS Glue".into()),
            Service::Rest(RestSettings { warehouse: Some(arn), .. }, _) if self.location.expose().is_empty() => {
                arn.clone()
            }
            _ => self.location.expose().to_owned(),
        }
    }

    pub(crate) async fn connect(&self, cache: &MetadataCache, notify: &Notify) -> Result<Arc<dyn Catalog>> {
        let owner = format!("catalog {}", self.name);
        warn_of_half_pairs(&self.blocks, &owner, notify);
        warn_of_half_pairs(&self.secret_settings(), &owner, notify);
        warn_of_half_a_pair(&self.aws, "Glue", &owner, notify);
        let (mut aws, guard) = (self.aws_identity(), &self.guard);
        if matches!(self.service, Service::Glue | Service::Rest(_, Some(_))) {
            // The search for a region reads the server's profiles already.
            AwsCredentials::new(aws.clone(), None, guard.clone()).check_target(None)?;
            aws.region = aws.find_region().await.or_else(|| {
                notify(format!(
                    "{owner} has no REGION, and AWS's settings name none, so it is {}",
                    AwsSettings::DEFAULT_REGION
                ));
                Some(AwsSettings::DEFAULT_REGION.to_owned())
            });
        }
        let storage = self.storage(aws.clone(), cache);
        let sql = SqlSettings {
            catalog_name: self.options.string("catalog_name"),
            warehouse: self.warehouse.clone(),
            read_only: self.is_read_only(),
        };
        let mut service = self.service.clone();
        match &mut service {
            Service::Rest(settings, _) | Service::Unity(settings) | Service::Fabric(settings) => {
                settings.client.guard = guard.clone()
            }
            Service::Jdbc(url) => url.guard = guard.clone(),
            // Either may be a link.
            Service::Sqlite(path) => {
                [path.clone(), path.join("catalog.db")].iter().try_for_each(|path| guard.check_path(path))?
            }
            Service::Hadoop(folder) => local_path(folder).iter().try_for_each(|path| guard.check_path(path))?,
            Service::Glue | Service::Hms(_) | Service::Unusable(_) => {}
        }
        Ok(match service {
            Service::Rest(mut settings, signing_name) => {
                if let Some(service) = signing_name {
                    // Only a service that stands in for AWS has an STS of its own.
                    let sts = self.options.string("endpoint_url");
                    settings.client = signed(settings.client, aws, &service, sts);
                }
                Arc::new(RestCatalog::connect(&settings, storage).await?)
            }
            Service::Unity(settings) => Arc::new(UnityCatalog::connect(settings, storage).await?),
            Service::Fabric(mut settings) => {
                if let Auth::None = settings.client.auth {
                    settings.client.auth = Auth::Tokens(Arc::new(EntraTokens::new(&self.blocks.azure, guard)?));
                }
                Arc::new(UnityCatalog::fabric(settings, self.blocks.clone(), self.own_view_of(cache))?)
            }
            Service::Glue => Arc::new(self.glue(aws).open(storage)?),
            Service::Hms(settings) => Arc::new(settings.open(storage, guard.clone())),
            Service::Jdbc(url) => Arc::new(sql.connect(url, storage, notify).await?),
            Service::Sqlite(path) => Arc::new(sql.open_sqlite(path, storage, notify).await?),
            Service::Hadoop(folder) => Arc::new(HadoopCatalog::open(folder, storage).await?),
            Service::Unusable(cause) => return Err(cause),
        })
    }

    fn glue(&self, aws: AwsSettings) -> GlueSettings {
        let endpoint =
            self.options.string("endpoint_url").or_else(|| environment(&["AWS_ENDPOINT_URL_GLUE", "AWS_ENDPOINT_URL"]));
        GlueSettings {
            region: aws.region_or_default(),
            catalog_id: self.options.string("catalog_id"),
            warehouse: self.warehouse.clone(),
            scope: aws.source.scope.clone(),
            client: signed(
                ClientSettings { guard: self.guard.clone(), ..ClientSettings::default() },
                aws,
                "glue",
                self.options.string("endpoint_url"),
            ),
            endpoint: endpoint.map(|endpoint| endpoint.trim_end_matches('/').to_owned()),
        }
    }
}

fn signed(client: ClientSettings, aws: AwsSettings, service: &str, endpoint: Option<String>) -> ClientSettings {
    let (origin, region) = (aws.origin(), aws.region_or_default());
    let credentials = Arc::new(AwsCredentials::new(aws, endpoint, client.guard.clone()));
    let signer = SigV4 { credentials, service: service.to_owned(), region };
    ClientSettings { auth: Auth::SigV4(signer), origin, ..client }
}

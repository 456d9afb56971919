//! Which store and which credentials serve a location.

use std::collections::HashMap;
use std::sync::Arc;

use hdfs_native_object_store::HdfsObjectStoreBuilder;
use lakemoor_core::{Error, ErrorKind, Guard, Result, Scope, SecretString};
use object_store::gcp::GcpCredential;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, StaticCredentialProvider};
use parking_lot::Mutex;

use crate::azure::header_safe;
use crate::errors::{classify, invalid};
use crate::location::Place;
use crate::s3::store_keys;
use crate::transport::Transport;
use crate::vended::Vended;
use crate::{AwsCredentials, Cloud, Grant, S3Settings, Source, StorageSettings, check_endpoint};

/// By place, and by the prefix of the grant that applies.
pub(crate) type OpenStores = Mutex<HashMap<(Place, Option<String>), Arc<Store>>>;

/// The stores of one catalog or secret. Nothing in here is shared with another.
pub(crate) struct Stores {
    pub settings: StorageSettings,
    pub guard: Guard,
    aws: Arc<AwsCredentials>,
    transport: Transport,
    /// Those that no grant bears on, which all tables share.
    open: OpenStores,
    /// For the S3 buckets that turned out to be in another region.
    regions: Mutex<HashMap<Place, String>>,
}

pub(crate) struct Store {
    pub objects: Arc<dyn ObjectStore>,
    keys: Keys,
    scope: Option<Scope>,
    region: Option<String>,
    /// Where its credentials come from, in words.
    origin: Option<String>,
    transport: Transport,
}

/// The credentials that we can renew.
enum Keys {
    Vended(Arc<Vended>),
    Aws(Arc<AwsCredentials>),
    Other,
}

impl Stores {
    pub fn new(settings: StorageSettings, guard: Guard) -> Self {
        Self {
            aws: Arc::new(AwsCredentials::new(settings.s3.aws.clone(), settings.s3.endpoint.clone(), guard.clone())),
            transport: Transport::new(settings.ca_cert.clone(), guard.clone()),
            guard,
            settings,
            open: Mutex::default(),
            regions: Mutex::default(),
        }
    }

    /// `table` holds a table's grants, and the stores that were opened with them.
    pub fn find(&self, place: &Place, location: &str, table: Option<&(Arc<Vended>, OpenStores)>) -> Result<Arc<Store>> {
        let granted = table.zip(place.cloud()).and_then(|((vended, open), cloud)| {
            let grant = Grant::best(&vended.grants, cloud, location)?;
            let says_nothing = !grant.settings.has_credentials(cloud) && grant.settings.endpoint(cloud).is_none();
            let is_for_others =
                matches!(place, Place::Azure(container) if grant.settings.azure.is_for_other_accounts(container));
            (cloud == Cloud::S3 || !(says_nothing || is_for_others)).then_some((vended, grant, open))
        });
        let key = (place.clone(), granted.map(|(_, grant, _)| grant.prefix.clone()));
        let region = self.regions.lock().get(place).cloned();
        let mut open = granted.map_or(&self.open, |(.., open)| open).lock();
        let store = match open.get(&key).filter(|store| region.is_none() || store.region == region) {
            Some(store) => store.clone(),
            None => {
                let store = self.open(place, location, granted.map(|(vended, grant, _)| (vended, grant)), region)?;
                open.entry(key).insert_entry(Arc::new(store)).get().clone()
            }
        };
        store.scope.iter().try_for_each(|scope| scope.check(location))?;
        Ok(store)
    }

    /// After a failure: whether S3 said that the bucket is in another region, which is used from now on.
    pub fn follow_region(&self, place: &Place, store: &Store) -> bool {
        let named = store.transport.named_region.get().filter(|named| store.region.as_ref() != Some(named));
        let named = named.filter(|named| place.cloud() == Some(Cloud::S3) && crate::is_region(named));
        named.map(|named| self.regions.lock().insert(place.clone(), named.clone())).is_some()
    }

    /// The settings for `cloud`, and the grants if the credentials are theirs.
    fn merge<'a>(
        &self,
        cloud: Cloud,
        granted: Option<(&'a Arc<Vended>, &Grant)>,
    ) -> Result<(StorageSettings, Option<&'a Arc<Vended>>)> {
        let own = &self.settings;
        let Some((vended, grant)) = granted else { return Ok((own.clone(), None)) };
        if grant.settings.has_credentials(cloud) {
            return Ok((grant.settings.or(own), Some(vended)));
        } else if cloud == Cloud::S3 && grant.signer.is_some() {
            return Ok((grant.settings.or(own), None));
        }
        if let (Some(scope), None, Some(endpoint)) =
            (&own.source(cloud).scope, own.endpoint(cloud), grant.settings.endpoint(cloud))
        {
            check_endpoint(scope, endpoint)?;
        }
        // The user's own credentials go to the user's own endpoint, if there is one.
        Ok((own.or(&grant.settings), None))
    }

    fn open(
        &self,
        place: &Place,
        location: &str,
        granted: Option<(&Arc<Vended>, &Grant)>,
        moved_to: Option<String>,
    ) -> Result<Store> {
        let (mut settings, vended) =
            place.cloud().map_or(Ok(Default::default()), |cloud| self.merge(cloud, granted))?;
        place.cloud().iter().try_for_each(|cloud| settings.check_identity(*cloud, &self.guard))?;
        let mut transport = self.transport.for_store(None);
        let (mut keys, mut region) = (vended.cloned().map_or(Keys::Other, Keys::Vended), None);
        let mut source = place.cloud().map(|cloud| match settings.source(cloud).clone() {
            source if settings.has_credentials(cloud) => source,
            source => Source { name: format!("the {} default chain", cloud.name()), ..source },
        });
        let vended_keys = |cloud, part: fn(&StorageSettings) -> &S3Settings| {
            let pick = move |settings: &StorageSettings| part(settings).aws.given_keys().as_ref().map(store_keys);
            vended.map(|vended| vended.provider(cloud, location, pick))
        };
        let objects = match place {
            Place::Local => Arc::new(LocalFileSystem::new()),
            Place::Hdfs(name_node) => {
                self.guard.check_listed(&format!("hdfs://{name_node}")).and_then(|()| open_hdfs(name_node))?
            }
            Place::S3(bucket) => {
                let name = moved_to.unwrap_or_else(|| settings.s3.aws.region_or_default());
                (region, settings.s3.aws.region) = (Some(name.clone()), Some(name.clone()));
                let credentials = match (
                    vended_keys(Cloud::S3, |all| &all.s3),
                    granted.and_then(|(_, grant)| grant.signer.clone()),
                ) {
                    (Some(vended), _) => Some(vended),
                    (None, Some(signer)) => {
                        source = Some(Source::named("the catalog's remote signer"));
                        transport = transport.for_store(Some((signer, name)));
                        None
                    }
                    (None, None) => {
                        self.aws.check_target(settings.s3.endpoint.as_deref())?;
                        let own = &self.aws.settings;
                        source = Some(Source { name: own.origin(), ..own.source.clone() });
                        keys = Keys::Aws(self.aws.clone());
                        Some(self.aws.clone() as _)
                    }
                };
                settings.s3.open(bucket, credentials, transport.clone())?
            }
            Place::Oss(bucket) => {
                let oss = settings.oss.for_oss()?;
                let own = || Some(Arc::new(StaticCredentialProvider::new(store_keys(&oss.aws.given_keys()?))) as _);
                oss.open(bucket, vended_keys(Cloud::Oss, |all| &all.oss).or_else(own), transport.clone())?
            }
            Place::Azure(container) => {
                let account = settings.azure.account_of(container)?;
                let pick = move |settings: &StorageSettings| settings.azure.fixed_credential(&account).ok()?;
                let vended = vended.map(|vended| vended.provider(Cloud::Azure, location, pick));
                settings.azure.open(container, vended, transport.clone())?
            }
            Place::Gcs(bucket) => {
                let pick = |settings: &StorageSettings| {
                    Some(GcpCredential { bearer: header_safe(settings.gcs.token.as_ref()?).ok()? })
                };
                let vended = vended.map(|vended| vended.provider(Cloud::Gcs, location, pick));
                settings.gcs.open(bucket, vended, transport.clone())?
            }
        };
        let (origin, scope) = source.map(|source| (source.name, source.scope)).unzip();
        Ok(Store { objects, keys, scope: scope.flatten(), region, origin, transport })
    }

    /// Says whose credentials were refused, and masks them: stores quote them in their replies.
    pub async fn explain(&self, store: &Store, error: &object_store::Error) -> Error {
        let mut error = classify(error);
        if error.hint.is_some() {
            return error;
        }
        let secrets = self.settings.secrets().chain(store.current_secrets().await);
        error.message = secrets.fold(error.message, |message, secret| secret.scrub(&message));
        let Some(origin) = &store.origin else { return error };
        if !matches!(error.kind, ErrorKind::Denied | ErrorKind::Unauthenticated) {
            return error.hint("Check the storage's endpoint and region.");
        }
        let region = store.region.as_ref().map(|region| format!("region {region}, ")).unwrap_or_default();
        error.message += &format!(" ({region}credentials: {origin})");
        error.hint("Check that these credentials may use this location.")
    }
}

impl Store {
    /// Sends a request, and once more with new credentials if it was refused for ones that may have lapsed.
    pub async fn send<T, F>(&self, request: impl Fn() -> F) -> Result<object_store::Result<T>>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let kind = |outcome: &object_store::Result<T>| outcome.as_ref().err().map(|error| classify(error).kind);
        match &self.keys {
            Keys::Vended(vended) => {
                let (lease, outcome) = (vended.lease().await?, request().await);
                if !matches!(kind(&outcome), Some(ErrorKind::Denied | ErrorKind::Unauthenticated)) {
                    return Ok(outcome);
                }
                vended.current.reject(&lease).await;
            }
            Keys::Aws(aws) => {
                let (lease, outcome) = (aws.lease().await?, request().await);
                if kind(&outcome) != Some(ErrorKind::Unauthenticated) || !aws.reject(&lease).await {
                    return Ok(outcome);
                }
            }
            Keys::Other => {}
        }
        Ok(request().await)
    }

    async fn current_secrets(&self) -> Vec<SecretString> {
        match &self.keys {
            Keys::Vended(vended) => {
                let lease = vended.lease().await;
                let grants = lease.iter().flat_map(|lease| &lease.value).chain(&vended.grants);
                grants.flat_map(|grant| grant.settings.secrets()).collect()
            }
            Keys::Aws(aws) => {
                aws.lease().await.iter().flat_map(|keys| AwsCredentials::secrets_of(&keys.value)).collect()
            }
            Keys::Other => Vec::new(),
        }
    }
}

/// Without a name node, `fs.defaultFS` in Hadoop's configuration gives it. So does it for a name service.
fn open_hdfs(name_node: &str) -> Result<Arc<dyn ObjectStore>> {
    let builder = HdfsObjectStoreBuilder::new();
    let builder = if name_node.is_empty() { builder } else { builder.with_url(format!("hdfs://{name_node}")) };
    let store = builder.build().map_err(|error| {
        invalid(lakemoor_core::describe_causes(&error))
            .hint("Write hdfs://host:port, or set HADOOP_CONF_DIR to the folder of hdfs-site.xml.")
    })?;
    Ok(Arc::new(store))
}

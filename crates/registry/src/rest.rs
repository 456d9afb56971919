//! Options to settings, for each service that speaks the Iceberg REST protocol.

use lakemoor_catalog::{Auth, ClientSettings, OAuth2, Profile, RestSettings, aws_endpoint};
use lakemoor_core::options::parse_url;
use lakemoor_core::{Error, Result, Scope, environment};
use lakemoor_storage::AzureSettings;

use crate::definition::{Given, Service};
use crate::{Secret, SecretKind};

const ONELAKE: &str = "https://onelake.table.fabric.microsoft.com";
const AZURE_STORAGE_SCOPE: &str = "https://storage.azure.com/.default";
const AZURE_DATABRICKS_SCOPE: &str = "2ff814a6-3304-4ab8-85cb-cd0e6f879c1d/.default";

fn location_url(given: &Given<'_>) -> Result<String> {
    parse_url(given.location).map_err(|expected| Error::invalid(format!("the location must be {expected}")))?;
    Ok(given.location.trim().trim_end_matches('/').to_owned())
}

/// An address without a path most likely stands for the service's usual one.
fn with_usual_path(url: String, path: &str) -> Vec<String> {
    let is_bare = parse_url(&url).is_ok_and(|url| url.path() == "/");
    is_bare.then(|| format!("{url}/{path}")).into_iter().chain([url]).collect()
}

/// With the credentials of a `bearer`, `basic` or `oauth2` secret. Any other serves only the storage.
fn settings(profile: Profile, urls: Vec<String>, given: &Given<'_>) -> Result<RestSettings> {
    let mut client = ClientSettings { origin: "none".to_owned(), tls: given.tls()?, ..ClientSettings::default() };
    if let Some(secret) = given.secret.filter(|secret| secret.kind.cloud().is_none()) {
        authenticate(&mut client, secret, secret.auth.clone());
    }
    Ok(RestSettings {
        profile,
        urls,
        warehouse: given.options.string("warehouse"),
        prefix: given.options.string("prefix"),
        vended_credentials: given.options.flag("vended_credentials").unwrap_or(true),
        client,
    })
}

fn authenticate(client: &mut ClientSettings, secret: &Secret, auth: Auth) {
    (client.auth, client.origin, client.scope) = (auth, format!("secret {}", secret.name), secret.scope.clone());
}

/// Lets an `azure` secret get tokens for `scope`.
fn use_azure_secret(client: &mut ClientSettings, given: &Given<'_>, scope: &str) {
    let Some(secret) = given.secret.filter(|secret| secret.kind == SecretKind::Azure) else { return };
    if let AzureSettings {
        tenant_id: Some(tenant),
        client_id: Some(client_id),
        client_secret: Some(client_secret),
        ..
    } = secret.storage.settings.azure.clone()
    {
        let (token_url, scope) = (Some(AzureSettings::token_url(&tenant)), Some(scope.to_owned()));
        authenticate(client, secret, Auth::OAuth2(OAuth2 { client_id, client_secret, token_url, scope }));
    }
}

fn oauth2_defaults(client: &mut ClientSettings, token_url: Option<String>, scope: &str) {
    if let Auth::OAuth2(oauth) = &mut client.auth {
        oauth.token_url = oauth.token_url.take().or(token_url);
        oauth.scope.get_or_insert_with(|| scope.to_owned());
    }
}

fn with_auth_option(mut settings: RestSettings, given: &Given<'_>) -> Result<Service> {
    let signing_name = given.options.string("signing_name");
    match (given.options.text("auth").map(str::to_lowercase).as_deref(), given.secret) {
        (Some("sigv4"), Some(secret)) if secret.kind != SecretKind::Aws => {
            return Err(Error::invalid("option \"auth\" is sigv4, so the secret must have the type aws"));
        }
        (Some("sigv4"), secret) => {
            settings.client.scope = secret.and_then(|secret| secret.scope.clone());
            let own = ["glue", "s3tables"].into_iter().find(|name| given.location.contains(&format!("://{name}.")));
            return Ok(Service::Rest(settings, signing_name.or(Some(own.unwrap_or("execute-api").to_owned()))));
        }
        _ if signing_name.is_some() => {
            return Err(Error::invalid("option \"signing_name\" needs \"auth\" to be sigv4"));
        }
        (None, _) | (Some("session_bearer"), None) => {}
        (Some("session_bearer"), Some(_)) => {
            return Err(Error::invalid("option \"auth\" is session_bearer, so there can be no \"secret\""));
        }
        (Some(_), _) => return Err(Error::invalid("option \"auth\" must be sigv4 or session_bearer, or be left out")),
    }
    Ok(Service::Rest(settings, None))
}

pub fn plain(given: &Given<'_>) -> Result<Service> {
    with_auth_option(settings(Profile::Plain, vec![location_url(given)?], given)?, given)
}

pub fn polaris(given: &Given<'_>) -> Result<Service> {
    let mut settings = settings(Profile::Polaris, with_usual_path(location_url(given)?, "api/catalog"), given)?;
    oauth2_defaults(&mut settings.client, None, "PRINCIPAL_ROLE:ALL");
    settings.client.headers.extend(given.options.string("realm").map(|realm| ("polaris-realm", realm)));
    with_auth_option(settings, given)
}

/// Its ARN and its region.
pub fn table_bucket(given: &Given<'_>) -> Result<(String, String)> {
    let arn = match (given.location.trim(), given.options.text("table_bucket_arn")) {
        ("", Some(arn)) => arn,
        (arn, other) if other.is_none_or(|other| other == arn) => arn,
        _ => return Err(Error::invalid("the location and option \"table_bucket_arn\" name different buckets")),
    };
    match (&arn.split(':').collect::<Vec<_>>()[..], given.options.text("region")) {
        (["arn", _, "s3tables", region, _, _], Some(other)) if other != *region => {
            Err(Error::invalid(format!("option \"region\" is {other}, but the table bucket is in {region}")))
        }
        (["arn", _, "s3tables", region, _, bucket], _) if bucket.starts_with("bucket/") => {
            Ok((arn.to_owned(), (*region).to_owned()))
        }
        _ => Err(Error::invalid("the location, or option \"table_bucket_arn\", must be a table bucket's ARN")
            .hint("It has the form arn:aws:s3tables:REGION:ACCOUNT:bucket/NAME.")),
    }
}

pub fn s3_tables(given: &Given<'_>) -> Result<Service> {
    let (arn, region) = table_bucket(given)?;
    let endpoint = given
        .options
        .string("endpoint_url")
        .or_else(|| environment(&["AWS_ENDPOINT_URL_S3TABLES", "AWS_ENDPOINT_URL"]));
    let endpoint = endpoint.map_or_else(|| aws_endpoint("s3tables", &region), Ok)?.trim_end_matches('/').to_owned();
    let mut settings = settings(Profile::S3Tables, with_usual_path(endpoint.clone(), "iceberg"), given)?;
    if let Some(Secret { name, scope: Some(scope), .. }) = given.secret {
        scope.check_resource(&arn, &endpoint)?;
        settings.client.scope = Some(Scope::new(name, &[endpoint])?);
    }
    Ok(Service::Rest(RestSettings { warehouse: Some(arn), ..settings }, Some("s3tables".to_owned())))
}

pub fn unity(given: &Given<'_>) -> Result<Service> {
    let url = location_url(given)?;
    // People paste the address of either API, too.
    let workspace = url.split("/api/2.1/unity-catalog").next().unwrap_or(&url);
    let mut settings = settings(Profile::Unity, vec![workspace.to_owned()], given)?;
    use_azure_secret(&mut settings.client, given, AZURE_DATABRICKS_SCOPE);
    oauth2_defaults(&mut settings.client, Some(format!("{workspace}/oidc/v1/token")), "all-apis");
    Ok(Service::Unity(RestSettings { warehouse: given.options.string("catalog"), ..settings }))
}

pub fn fabric(given: &Given<'_>) -> Result<Service> {
    let item = given.location.trim().trim_matches('/');
    if item.split('/').count() != 2 {
        return Err(Error::invalid(
            "the location must be workspace/item, as in 'sales/orders.Lakehouse', or their ids",
        ));
    }
    let host = given.options.text("endpoint_url").unwrap_or(ONELAKE).trim_end_matches("/iceberg");
    let mut settings = settings(Profile::Fabric, vec![host.to_owned()], given)?;
    use_azure_secret(&mut settings.client, given, AZURE_STORAGE_SCOPE);
    oauth2_defaults(&mut settings.client, None, AZURE_STORAGE_SCOPE);
    match &settings.client.auth {
        Auth::None => settings.client.origin = "the Azure options or default chain".to_owned(),
        Auth::OAuth2(OAuth2 { token_url: None, .. }) => {
            return Err(Error::invalid("for fabric, an oauth2 secret needs TOKEN_URL"));
        }
        _ => {}
    }
    Ok(Service::Fabric(RestSettings { warehouse: Some(item.to_owned()), ..settings }))
}

//! Calls to Glue, each to one catalog in one region.

use std::sync::Arc;

use lakemoor_core::{Error, Result, Scope};
use lakemoor_storage::is_region;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use crate::http::{Pages, Reply, Service};

pub struct GlueApi {
    pub service: Arc<Service>,
    /// `None` means AWS's own, in each region.
    pub endpoint: Option<String>,
    pub scope: Option<Scope>,
}

/// Where a database is. A resource link leads to another such place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub region: String,
    /// `None` means the caller's account.
    pub catalog_id: Option<String>,
    pub database: String,
}

impl Place {
    /// The place that a link in this one names.
    pub fn follow(&self, link: &Value) -> Self {
        let text = |key: &str| link[key].as_str().map(str::to_owned);
        Self {
            region: text("Region").unwrap_or(self.region.clone()),
            catalog_id: text("CatalogId").or(self.catalog_id.clone()),
            database: text("DatabaseName").unwrap_or(self.database.clone()),
        }
    }
}

pub fn aws_endpoint(service: &str, region: &str) -> Result<String> {
    if !is_region(region) {
        return Err(Error::invalid("the region must be a name such as eu-west-1"));
    }
    Ok(format!("https://{service}.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" }))
}

impl GlueApi {
    async fn send(&self, place: &Place, operation: &str, mut body: Value, repeatable: bool) -> Result<Reply> {
        let url = self.endpoint.clone().map_or_else(|| aws_endpoint("glue", &place.region), Ok)?;
        if let Some(scope) = &self.scope {
            let (account, database) = (place.catalog_id.as_deref().unwrap_or_default(), &place.database);
            let resource = if database.is_empty() { "catalog".to_owned() } else { format!("database/{database}") };
            scope.check_resource(&format!("arn:aws:glue:{}:{account}:{resource}", place.region), &url)?;
        }
        if let Some(id) = &place.catalog_id {
            body["CatalogId"] = id.as_str().into();
        }
        let request = self.service.client().post(format!("{url}/")).header(CONTENT_TYPE, "application/x-amz-json-1.1");
        let request = request.header("X-Amz-Target", format!("AWSGlue.{operation}")).body(body.to_string());
        self.service.send_to_region(&place.region, request, repeatable).await
    }

    /// The member `key` of the reply.
    pub async fn get(&self, place: &Place, operation: &str, body: Value, key: &str) -> Result<Value> {
        let mut reply = self.read(place, operation, body).await?;
        reply
            .remove(key)
            .filter(Value::is_object)
            .ok_or_else(|| Error::corrupt(format!("the reply to {operation} has no {key}")))
    }

    pub async fn read(&self, place: &Place, operation: &str, body: Value) -> Result<serde_json::Map<String, Value>> {
        self.send(place, operation, body, true)
            .await?
            .json()
            .map_err(|error| error.context(format!("Glue {operation}")))
    }

    /// The list `key` of every page.
    pub async fn list(&self, place: &Place, operation: &str, mut body: Value, key: &str) -> Result<Vec<Value>> {
        let (mut items, mut pages) = (Vec::new(), Pages::default());
        if body["MaxResults"].is_null() {
            body["MaxResults"] = 100.into();
        }
        loop {
            let mut page = self.read(place, operation, body.clone()).await?;
            if let Some(Value::Array(page)) = page.remove(key) {
                items.extend(page);
            }
            if !pages.follow(page.get("NextToken").and_then(Value::as_str))? {
                return Ok(items);
            }
            body["NextToken"] = pages.token.as_str().into();
        }
    }

    pub async fn write(&self, place: &Place, operation: &str, body: Value) -> Result<()> {
        let reply = self.send(place, operation, body, false).await.and_then(Reply::conclusive);
        reply.map(drop).map_err(|error| error.context(format!("Glue {operation}")))
    }
}

//! Unity Catalog's own API, and Fabric's imitation of it.

use std::sync::Arc;

use lakemoor_core::{Error, Result, TableName};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::http::{Pages, Service, encode, segment};
use crate::{Dialect, ListedTable, TableFormat, View};

pub const API_PATH: &str = "api/2.1/unity-catalog";

pub struct UnityApi {
    pub service: Arc<Service>,
    pub url: String,
    pub catalog: String,
    /// Fabric documents none of the optional parameters.
    pub is_fabric: bool,
}

/// A table as the API describes it.
pub struct UnityTable(Value);

impl UnityTable {
    pub fn text(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap_or_default()
    }

    fn securable_kind(&self) -> &str {
        self.0["securable_kind_manifest"]["securable_kind"].as_str().unwrap_or(self.text("securable_kind"))
    }

    pub fn format(&self) -> TableFormat {
        match (self.text("table_type"), self.text("data_source_format")) {
            (kind, _) if kind.ends_with("VIEW") => TableFormat::View,
            // Databricks calls its managed Iceberg tables DELTA, and tells them apart only by this.
            _ if self.securable_kind().contains("ICEBERG") => TableFormat::Iceberg,
            (_, "") => TableFormat::Other("unknown".into()),
            (_, format) if format.starts_with("DELTA") => TableFormat::Delta,
            (_, format) if format.contains("ICEBERG") => TableFormat::Iceberg,
            (_, format) => TableFormat::named(format),
        }
    }

    /// Fabric gives an `https` address.
    pub fn location(&self) -> String {
        let location = self.text("storage_location");
        let rest = percent_decode_str(location.strip_prefix("https://").unwrap_or_default()).decode_utf8_lossy();
        match rest.splitn(3, '/').collect::<Vec<_>>()[..] {
            [host, container, path] => format!("abfss://{container}@{host}/{path}"),
            _ => location.to_owned(),
        }
    }

    pub fn view(&self) -> Result<View> {
        if self.text("table_type") != "VIEW" {
            return Err(TableFormat::Other(self.text("table_type").to_lowercase()).refusal());
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let columns = self.0["columns"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|column| (text(&column["name"]), text(&column["type_text"])));
        let properties =
            self.0["properties"].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value)));
        let view = View::new(Dialect::Spark, self.text("view_definition").to_owned(), columns.collect());
        View { catalog: Some(self.text("catalog_name").to_owned()), ..view }
            .with_spark_properties(&properties.collect())
    }

    pub fn is_external(&self) -> bool {
        self.text("table_type").starts_with("EXTERNAL")
    }

    /// What only Unity itself can enforce on it.
    pub fn policy(&self) -> Option<&'static str> {
        let is_set = |policy: &Value| policy.as_object().is_some_and(|policy| !policy.is_empty());
        let has_mask = self.0["columns"].as_array().into_iter().flatten().any(|column| is_set(&column["mask"]));
        is_set(&self.0["row_filter"]).then_some("a row filter").or(has_mask.then_some("a column mask"))
    }

    pub fn listed(&self) -> ListedTable {
        ListedTable::new(self.text("name").to_owned(), Some(self.format()))
    }
}

impl UnityApi {
    /// Follows every page. `None` if what `filter` names does not exist.
    async fn list(&self, what: &str, filter: &[(&str, &str)]) -> Result<Option<Vec<Value>>> {
        let (mut items, mut pages) = (Vec::new(), Pages::default());
        loop {
            let optional = [("max_results", "0"), ("omit_columns", if what == "tables" { "true" } else { "" })];
            let optional =
                optional.into_iter().filter(|_| !self.is_fabric).chain([("page_token", pages.token.as_str())]);
            let query = filter.iter().copied().chain(optional).filter(|(_, value)| !value.is_empty());
            let query: Vec<_> = query.map(|(key, value)| format!("{key}={}", encode(value))).collect();
            let reply = self.service.get(&format!("{}/{what}?{}", self.url, query.join("&"))).await?;
            if reply.is_absent() && what == "tables" && pages.token.is_empty() {
                return Ok(None);
            }
            let mut page: serde_json::Map<String, Value> =
                reply.json().map_err(|error| match reply.status.as_u16() {
                    404 => Error::invalid(error.message)
                        .hint("Check the address, and the name of the catalog or the item."),
                    _ => error,
                })?;
            if let Some(Value::Array(page)) = page.remove(what) {
                items.extend(page);
            }
            if !pages.follow(page.get("next_page_token").and_then(Value::as_str))? {
                return Ok(Some(items));
            }
        }
    }

    async fn names(&self, what: &str, filter: &[(&str, &str)]) -> Result<Vec<String>> {
        let items = self.list(what, filter).await?.unwrap_or_default();
        Ok(items.iter().filter_map(|item| item["name"].as_str()).map(str::to_owned).collect())
    }

    pub async fn catalogs(&self) -> Result<Vec<String>> {
        self.names("catalogs", &[]).await
    }

    pub async fn schemas(&self) -> Result<Vec<String>> {
        self.names("schemas", &[("catalog_name", &self.catalog)]).await
    }

    pub async fn tables(&self, schema: &str) -> Result<Option<Vec<UnityTable>>> {
        let listed = self.list("tables", &[("catalog_name", &self.catalog), ("schema_name", schema)]).await?;
        Ok(listed.map(|tables| tables.into_iter().map(UnityTable).collect()))
    }

    pub async fn table(&self, name: &TableName) -> Result<Option<UnityTable>> {
        // Dots divide the full name, so no part can hold one.
        if name.namespace.0.len() > 1 || name.to_string().matches('.').count() > 1 {
            return Ok(None);
        }
        let reply =
            self.service.get(&format!("{}/tables/{}", self.url, segment(&format!("{}.{name}", self.catalog))?)).await?;
        if reply.is_absent() {
            return Ok(None);
        }
        // The service ignores case, and names are exact here.
        Ok(Some(UnityTable(reply.json()?)).filter(|table| table.text("name") == name.name))
    }
}

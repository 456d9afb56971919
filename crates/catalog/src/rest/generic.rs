//! Polaris's generic tables: those in other formats, which the Iceberg listing leaves out.

use futures::{StreamExt, TryStreamExt, stream};
use lakemoor_core::{ErrorKind, Namespace, Result, TableName};
use serde_json::Value;

use super::api::Api;
use crate::http::segment;
use crate::{CONCURRENT_LOOKUPS, Detail, ListedTable, TableFormat};

fn is_offered(api: &Api) -> bool {
    api.offers("GET", "/generic-tables")
}

/// They are an addition, so a server that has them turned off has none.
pub async fn list(api: &Api, namespace: &Namespace, detail: Detail) -> Result<Vec<ListedTable>> {
    if !is_offered(api) {
        return Ok(Vec::new());
    }
    let names = match api.list_names(api.generic_tables_url(namespace)?).await {
        Err(error) if error.kind == ErrorKind::Unsupported => None,
        listed => listed?,
    };
    let describe = |name: String| async move {
        let format = if detail == Detail::Formats { format(api, &namespace.table(&name)).await? } else { None };
        Ok(ListedTable::new(name, format))
    };
    stream::iter(names.unwrap_or_default()).map(describe).buffered(CONCURRENT_LOOKUPS).try_collect().await
}

/// `None` if there is no such table, or it is hidden.
pub async fn format(api: &Api, name: &TableName) -> Result<Option<TableFormat>> {
    if !is_offered(api) {
        return Ok(None);
    }
    let reply =
        api.service.get(&format!("{}/{}", api.generic_tables_url(&name.namespace)?, segment(&name.name)?)).await?;
    if matches!(reply.status.as_u16(), 403 | 404 | 406) {
        return Ok(None);
    }
    Ok(reply.json::<Value>()?["table"]["format"].as_str().map(TableFormat::named))
}

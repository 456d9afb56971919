//! What the listing of tables leaves out: views, and Polaris's generic tables, which are in other formats.

use futures::{StreamExt, TryStreamExt, stream};
use lakemoor_core::{ErrorKind, Namespace, Result, TableName};
use lakemoor_storage::Storage;
use serde_json::Value;

use super::api::Api;
use crate::http::segment;
use crate::{CONCURRENT_LOOKUPS, Detail, Entry, ListedTable, TableFormat, View};

const GENERIC_TABLES: &str = "/generic-tables";
const VIEWS: &str = "/views";

fn url_of(api: &Api, kind: &str, namespace: &Namespace) -> Result<Option<String>> {
    let url = if kind == VIEWS {
        format!("{}{VIEWS}", api.namespace_url(namespace)?)
    } else {
        api.generic_tables_url(namespace)?
    };
    Ok(api.offers("GET", kind).then_some(url))
}

/// They are additions, so a server that has them turned off, or closed to the caller, has none.
async fn names(api: &Api, kind: &str, namespace: &Namespace) -> Result<Vec<String>> {
    let Some(url) = url_of(api, kind, namespace)? else { return Ok(Vec::new()) };
    match api.list_names(url).await {
        Err(error) if matches!(error.kind, ErrorKind::Unsupported | ErrorKind::Denied) => Ok(Vec::new()),
        listed => Ok(listed?.unwrap_or_default()),
    }
}

/// `None` if there is no such thing, or it is hidden.
async fn get(api: &Api, kind: &str, name: &TableName) -> Result<Option<Value>> {
    let Some(url) = url_of(api, kind, &name.namespace)? else { return Ok(None) };
    let reply = api.service.get(&format!("{url}/{}", segment(&name.name)?)).await?;
    (!matches!(reply.status.as_u16(), 403 | 404 | 406)).then(|| reply.json()).transpose()
}

fn format_of(generic: &Value) -> TableFormat {
    TableFormat::named(generic["table"]["format"].as_str().unwrap_or("unknown"))
}

pub async fn list(api: &Api, namespace: &Namespace, detail: Detail) -> Result<Vec<ListedTable>> {
    let (views, generic) = futures::try_join!(names(api, VIEWS, namespace), names(api, GENERIC_TABLES, namespace))?;
    let describe = |name: String| async move {
        let table =
            if detail == Detail::Formats { get(api, GENERIC_TABLES, &namespace.table(&name)).await? } else { None };
        Ok::<_, lakemoor_core::Error>(ListedTable::new(name, table.as_ref().map(format_of)))
    };
    let generic: Vec<_> = stream::iter(generic).map(describe).buffered(CONCURRENT_LOOKUPS).try_collect().await?;
    Ok(views.into_iter().map(|name| ListedTable::new(name, Some(TableFormat::View))).chain(generic).collect())
}

pub async fn load(api: &Api, name: &TableName, storage: &Storage) -> Result<Option<Entry>> {
    match futures::try_join!(get(api, VIEWS, name), get(api, GENERIC_TABLES, name))? {
        (Some(view), _) => Ok(Some(Entry::View(View::from_iceberg(&view["metadata"])?.into()))),
        (_, Some(generic)) => {
            let table = &generic["table"];
            let places = [&table["base-location"], &table["properties"]["location"], &table["properties"]["path"]];
            let location = places.into_iter().find_map(Value::as_str).unwrap_or_default();
            Entry::folder(format_of(&generic), location, storage.clone()).map(Some)
        }
        (None, None) => Ok(None),
    }
}

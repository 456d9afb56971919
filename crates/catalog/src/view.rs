//! Views, as each engine records them.

use std::collections::BTreeMap;

use base64::Engine;
use lakemoor_core::{Error, Namespace, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::HiveTable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dialect {
    /// Also Presto's and Athena's.
    Trino,
    Spark,
    Hive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub sql: String,
    pub dialect: Dialect,
    /// Where its names start, in the words of the engine that made it. `None` means where the view is.
    pub catalog: Option<String>,
    pub namespace: Option<Namespace>,
    /// Each with its type in that engine's words, or an empty one.
    pub columns: Vec<(String, String)>,
    /// The query's columns that those stand for. `None` means all of them, in order.
    pub query_columns: Option<Vec<String>>,
    /// The zone in which its engine works out dates and times, if the view fixes one.
    pub time_zone: Option<String>,
    /// Spark made it in its ANSI mode, where mistakes are errors rather than NULL.
    pub is_ansi: bool,
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Of a view's texts, each with its dialect's name, the one that we translate best.
pub(crate) fn choose_text<'a>(texts: impl IntoIterator<Item = (&'a Value, &'a Value)>) -> Result<(Dialect, String)> {
    let texts: Vec<_> =
        texts.into_iter().filter_map(|(dialect, sql)| Some((text(dialect)?.to_lowercase(), text(sql)?))).collect();
    let known = texts.iter().filter_map(|(name, sql)| match name.as_str() {
        "trino" | "presto" | "athena" => Some((Dialect::Trino, sql.clone())),
        "spark" | "databricks" => Some((Dialect::Spark, sql.clone())),
        "hive" => Some((Dialect::Hive, sql.clone())),
        _ => None,
    });
    known.min().ok_or_else(|| {
        let names: Vec<_> = texts.iter().map(|(name, _)| name.as_str()).collect();
        Error::unsupported(format!(
            "it is a view with no current text in a dialect that is supported (it has: {})",
            names.join(", ")
        ))
        .hint("Views of Trino, Athena, Spark and Hive can be read.")
    })
}

impl View {
    pub(crate) fn new(dialect: Dialect, sql: String, columns: Vec<(String, String)>) -> Self {
        Self {
            sql,
            dialect,
            catalog: None,
            namespace: None,
            columns,
            query_columns: None,
            time_zone: None,
            is_ansi: false,
        }
    }

    pub(crate) fn from_iceberg(metadata: &Value) -> Result<Self> {
        let version =
            items(&metadata["versions"]).find(|version| version["version-id"] == metadata["current-version-id"]);
        let version = version.ok_or_else(|| Error::corrupt("it is a view whose metadata lacks its current version"))?;
        let (dialect, sql) =
            choose_text(items(&version["representations"]).map(|text| (&text["dialect"], &text["sql"])))?;
        let schema = items(&metadata["schemas"]).filter(|schema| schema["schema-id"] == version["schema-id"]);
        let columns = schema.flat_map(|schema| items(&schema["fields"]));
        let columns =
            columns.map(|field| (text(&field["name"]).unwrap_or_default(), text(&field["type"]).unwrap_or_default()));
        let levels: Vec<_> = items(&version["default-namespace"]).filter_map(text).collect();
        let query_columns =
            metadata["properties"]["spark.query-column-names"].as_str().filter(|names| !names.is_empty());
        Ok(Self {
            catalog: text(&version["default-catalog"]),
            namespace: (!levels.is_empty()).then_some(Namespace(levels)),
            query_columns: query_columns.map(|names| names.split(',').map(str::to_owned).collect()),
            ..Self::new(dialect, sql, columns.collect())
        })
    }

    pub(crate) fn from_hive(table: &HiveTable) -> Result<Self> {
        let columns =
            table.descriptor.columns.iter().map(|column| (column.name.clone(), column.kind.clone())).collect();
        let (original, expanded) = (table.view_original.trim(), table.view_expanded.trim());
        if let Some(texts) = &table.view_dialects {
            let current = items(texts).filter(|text| text["IsStale"] != true);
            let (dialect, sql) = choose_text(current.map(|text| (&text["Dialect"], &text["ViewOriginalText"])))?;
            return if sql.starts_with("/* Presto") {
                Self::from_trino(&sql)
            } else {
                Ok(Self::new(dialect, sql, columns))
            };
        } else if original.starts_with("/* Presto") {
            return Self::from_trino(original);
        }
        let is_sparks =
            table.parameters.keys().any(|key| key.starts_with("spark.sql.") || key.starts_with("view.query."));
        let sql = if expanded.is_empty() { original } else { expanded };
        Self::new(if is_sparks { Dialect::Spark } else { Dialect::Hive }, sql.to_owned(), columns)
            .with_spark_properties(&table.parameters)
    }

    fn from_trino(encoded: &str) -> Result<Self> {
        let Some(encoded) = encoded.strip_prefix("/* Presto View:").and_then(|rest| rest.strip_suffix("*/")) else {
            return Err(Error::unsupported("it is a materialized view of Trino's, which is not supported"));
        };
        let json = base64::engine::general_purpose::STANDARD.decode(encoded.trim()).ok();
        let view: Value = json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let sql = text(&view["originalSql"])
            .ok_or_else(|| Error::corrupt("it is a view of Trino's whose definition is damaged"))?;
        let columns = items(&view["columns"])
            .map(|column| [&column["name"], &column["type"]].map(|part| text(part).unwrap_or_default()).into());
        Ok(Self {
            catalog: text(&view["catalog"]),
            namespace: text(&view["schema"]).map(|schema| Namespace(vec![schema])),
            ..Self::new(Dialect::Trino, sql, columns.collect())
        })
    }

    /// Spark keeps the text as it was typed, and notes beside it what it meant then.
    pub(crate) fn with_spark_properties(mut self, properties: &BTreeMap<String, String>) -> Result<Self> {
        let list = |count: &str, item: &str| {
            let count: usize = properties.get(count)?.parse().ok()?;
            (0..count).map(|at| properties.get(&format!("{item}.{at}")).cloned()).collect::<Option<Vec<_>>>()
        };
        let setting = |name: &str| properties.get(&format!("view.sqlConfig.spark.sql.{name}")).cloned();
        let changes_meaning =
            ["ansi.doubleQuotedIdentifiers", "parser.escapedStringLiterals", "parser.quotedRegexColumnNames"];
        if let Some(name) = changes_meaning.iter().find(|name| setting(name).is_some_and(|value| value == "true")) {
            return Err(Error::unsupported(format!("it is a view made with spark.sql.{name}, which is not supported")));
        }
        if let Some([catalog, levels @ ..]) =
            list("view.catalogAndNamespace.numParts", "view.catalogAndNamespace.part").as_deref()
        {
            (self.catalog, self.namespace) = (Some(catalog.clone()), Some(Namespace(levels.to_vec())));
        } else if let Some(database) = properties.get("view.default.database") {
            self.namespace = Some(Namespace(vec![database.clone()]));
        }
        self.query_columns = list("view.query.out.numCols", "view.query.out.col").filter(|names| !names.is_empty());
        // The metastore has the names in lower case.
        let parts = || Some(list("spark.sql.sources.schema.numParts", "spark.sql.sources.schema.part")?.concat());
        let schema = properties.get("spark.sql.sources.schema").cloned().or_else(parts).unwrap_or_default();
        let schema: serde_json::Value = serde_json::from_str(&schema).unwrap_or_default();
        for (position, (name, _)) in self.columns.iter_mut().enumerate() {
            if let Some(spelled) =
                schema["fields"][position]["name"].as_str().filter(|spelled| spelled.to_lowercase() == *name)
            {
                spelled.clone_into(name);
            }
        }
        self.is_ansi = setting("ansi.enabled").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        self.time_zone = setting("session.timeZone");
        Ok(self)
    }
}

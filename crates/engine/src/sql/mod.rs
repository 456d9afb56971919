//! SQL text: splitting it into statements, parsing them, and masking the credentials in them.

mod create_table;
mod dialect;
mod parameters;
mod parse;
mod redact;
mod split;
pub(crate) mod template;
mod tokens;
mod view;

use datafusion::sql::sqlparser::ast::{self, ObjectName};
use datafusion::sql::sqlparser::keywords::{RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use datafusion::sql::sqlparser::tokenizer::Token;
use lakemoor_core::options::RawValue;
use lakemoor_core::{Error, Position, Result};

pub(crate) use self::create_table::{ColumnDefinition, CreateTable, PartitionBy, TypeName};
pub use self::parameters::{Parameter, count_parameters, with_parameters};
pub(crate) use self::parse::{parse, parse_type_name, parse_with};
pub use self::parse::{parse_query, tokens};
pub use self::redact::redact;
pub(crate) use self::redact::redact_parsed;
pub use self::split::Splitter;
pub(crate) use self::tokens::{AS_OF_TIMESTAMP, AS_OF_VERSION, tables_mentioned};
pub(crate) use self::view::parse_view;

/// The words that completion offers.
pub(crate) const KEYWORDS: &[&str] = &[
    "ALL",
    "ANALYZE",
    "AND",
    "AS",
    "ASC",
    "ATTACH",
    "BETWEEN",
    "BY",
    "CASCADE",
    "CASE",
    "CAST",
    "CATALOG",
    "CATALOGS",
    "COPY",
    "CREATE",
    "CROSS",
    "DESC",
    "DESCRIBE",
    "DETACH",
    "DISTINCT",
    "DROP",
    "ELSE",
    "END",
    "EXCEPT",
    "EXISTS",
    "EXPLAIN",
    "FALSE",
    "FOR",
    "FROM",
    "FULL",
    "GROUP",
    "HAVING",
    "IF",
    "ILIKE",
    "IN",
    "INNER",
    "INSERT",
    "INTERSECT",
    "INTERVAL",
    "INTO",
    "IS",
    "JOIN",
    "LEFT",
    "LIKE",
    "LIMIT",
    "NOT",
    "NULL",
    "OF",
    "OFFSET",
    "ON",
    "OR",
    "ORDER",
    "OVER",
    "PARTITION",
    "PARTITIONED",
    "QUALIFY",
    "REFRESH",
    "REPLACE",
    "RIGHT",
    "SCHEMA",
    "SCHEMAS",
    "SECRET",
    "SECRETS",
    "SELECT",
    "SET",
    "SHOW",
    "TABLE",
    "TABLES",
    "TEMPORARY",
    "THEN",
    "TIMESTAMP",
    "TRUE",
    "TYPE",
    "UNION",
    "USE",
    "USING",
    "VALUES",
    "VERSION",
    "WHEN",
    "WHERE",
    "WITH",
];

/// Every statement that we run. This is the allow-list: nothing else reaches DataFusion.
pub(crate) enum Statement {
    Query(Box<ast::Query>),
    /// `explain` is the whole statement, and still holds its query.
    Explain {
        explain: Box<ast::Statement>,
    },
    Insert(Box<ast::Insert>),
    Copy {
        query: Box<ast::Query>,
        location: String,
        options: Vec<TypedOption>,
    },
    CreateTable(Box<CreateTable>),
    DropTable {
        purge: bool,
        name: Name,
        if_exists: bool,
    },
    CreateSchema {
        name: Name,
        if_not_exists: bool,
        location: Option<String>,
    },
    DropSchema {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    CreateSecret {
        name: String,
        or_replace: bool,
        if_not_exists: bool,
        options: Vec<TypedOption>,
    },
    DropSecret {
        name: String,
        if_exists: bool,
    },
    Attach {
        location: String,
        name: String,
        if_not_exists: bool,
        options: Vec<TypedOption>,
    },
    Detach {
        name: String,
        if_exists: bool,
    },
    Refresh {
        catalog: String,
        schemas: Vec<Name>,
    },
    TestCatalog(String),
    ShowSecrets,
    ShowCatalogs,
    ShowSchemas {
        catalog: Option<String>,
    },
    ShowTables {
        schema: Name,
    },
    ShowCreateTable(Name),
    Describe(Name),
    DescribeQuery(Box<ast::Query>),
    UseCatalog(String),
    Use(Name),
    Set {
        setting: String,
        value: Option<String>,
    },
    Show {
        setting: String,
    },
}

impl Statement {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Query(_) => "select",
            Self::Explain { .. } => "explain",
            Self::Insert(_) => "insert",
            Self::Copy { .. } => "copy",
            Self::CreateTable(_) => "create_table",
            Self::DropTable { .. } => "drop_table",
            Self::CreateSchema { .. } => "create_schema",
            Self::DropSchema { .. } => "drop_schema",
            Self::CreateSecret { .. } => "create_secret",
            Self::DropSecret { .. } => "drop_secret",
            Self::Attach { .. } => "attach",
            Self::Detach { .. } => "detach",
            Self::Refresh { .. } => "refresh_catalog",
            Self::TestCatalog(_) => "test_catalog",
            Self::ShowSecrets
            | Self::ShowCatalogs
            | Self::ShowSchemas { .. }
            | Self::ShowTables { .. }
            | Self::ShowCreateTable(_)
            | Self::Show { .. } => "show",
            Self::Describe(_) | Self::DescribeQuery(_) => "describe",
            Self::UseCatalog(_) | Self::Use(_) => "use",
            Self::Set { .. } => "set",
        }
    }

    /// Whether it changes a table, a schema or a file.
    pub fn writes(&self) -> bool {
        matches!(self.kind(), "insert" | "copy" | "create_table" | "drop_table" | "create_schema" | "drop_schema")
    }

    pub fn returns_rows(&self) -> bool {
        matches!(self.kind(), "select" | "explain" | "test_catalog" | "show" | "describe")
    }
}

/// The parts of a dotted name, as they were typed.
pub(crate) type Name = Vec<String>;

/// One item of a list of options.
pub(crate) struct TypedOption {
    pub key: String,
    pub value: RawValue,
    pub is_quoted: bool,
    pub position: Option<Position>,
}

pub(crate) fn name_parts(name: &ObjectName) -> Result<Name> {
    let parts =
        name.0.iter().map(|part| part.as_ident().map(|ident| ident.value.clone()).filter(|part| !part.is_empty()));
    parts.collect::<Option<_>>().ok_or_else(|| Error::invalid(format!("{name} is not a valid name")))
}

/// A name as it must be typed: in double quotes unless it is a plain word.
pub fn quote_name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_reserved = matches!(Token::make_word(name, None), Token::Word(word) if RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword) || RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword));
    if is_plain && !is_reserved { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

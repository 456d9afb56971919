//! Which format a listed table has.

use std::fmt::{self, Display};

use lakemoor_core::Error;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableFormat {
    Iceberg,
    Delta,
    Hive,
    /// Its folders also hold deleted and aborted rows.
    HiveAcid,
    Paimon,
    Hudi,
    View,
    /// In the service's own word.
    Other(String),
}

impl TableFormat {
    pub(crate) fn named(word: &str) -> Self {
        let word = word.to_lowercase();
        let known = [Self::Iceberg, Self::Delta, Self::Hive, Self::Paimon, Self::Hudi];
        known.into_iter().find(|format| format.name() == word).unwrap_or(Self::Other(word))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Iceberg => "iceberg",
            Self::Delta => "delta",
            Self::Hive => "hive",
            Self::HiveAcid => "hive acid",
            Self::Paimon => "paimon",
            Self::Hudi => "hudi",
            Self::View => "view",
            Self::Other(word) => word,
        }
    }

    /// Why a table of this format cannot be used.
    pub fn refusal(&self) -> Error {
        let message = match self {
            Self::View => "it is a view, and views are not supported yet".to_owned(),
            _ => format!("its format is {self}, which is not supported yet"),
        };
        Error::unsupported(message).hint("Lakemoor reads Iceberg tables. SHOW TABLES gives each table's format.")
    }
}

impl Display for TableFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

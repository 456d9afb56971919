//! Which format a listed table has.

use std::fmt::{self, Display};

use lakemoor_core::Error;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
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

    /// Why a table of this format cannot be read.
    pub fn refusal(&self) -> Error {
        match self {
            Self::HiveAcid => Error::unsupported("it is a Hive ACID (transactional) table, which is not supported")
                .hint("Its folders also hold deleted and aborted rows. Copy it into another format with Hive."),
            _ => Error::unsupported(format!("its format or storage handler is {self}, which is not supported")),
        }
    }

    /// Why what Iceberg tables can do cannot be done with it.
    pub fn not_iceberg(&self) -> Error {
        let what = if *self == Self::View { "it is a view".to_owned() } else { format!("its format is {self}") };
        Error::unsupported(format!("{what}, and that is supported only for Iceberg tables"))
    }
}

impl Display for TableFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

use lakemoor_core::Error;

/// How a service that speaks the protocol departs from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Plain,
    Polaris,
    S3Tables,
    Unity,
    Fabric,
}

impl Profile {
    /// It has one level of namespaces, and chooses each table's location itself.
    pub(super) fn is_managed(self) -> bool {
        matches!(self, Self::S3Tables | Self::Unity | Self::Fabric)
    }

    pub(super) fn can_stage(self) -> bool {
        self != Self::S3Tables
    }

    /// Whether it can forget any table and keep its data. Unity can for some.
    pub(super) fn can_keep_data(self) -> bool {
        !matches!(self, Self::S3Tables | Self::Fabric)
    }

    pub(super) fn address_hint(self) -> &'static str {
        match self {
            Self::Plain => "Check the catalog's URL and WAREHOUSE.",
            Self::Polaris => "Check the URL and REALM, and that WAREHOUSE is the name of a catalog in Polaris.",
            Self::S3Tables => "Check the table bucket's ARN.",
            Self::Unity => "Check the workspace's URL and CATALOG, and that external data access is enabled.",
            Self::Fabric => "Check the workspace and the item, as in 'sales/orders.Lakehouse'. Their ids work too.",
        }
    }
}

pub fn drop_would_delete_data() -> Error {
    Error::unsupported("this service can only drop the table together with its data, and DROP TABLE deletes no data")
        .hint("To delete the data too, write DROP TABLE ... PURGE.")
}

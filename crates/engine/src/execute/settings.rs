//! `USE`, `SET` and `SHOW` of a setting. These are the only settings; none of DataFusion's can be reached.

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use lakemoor_core::{Error, Namespace, Result};

use crate::Session;
use crate::catalogs::Mounted;
use crate::listing::Listing;
use crate::shortcuts::Shortcuts;
use crate::system::text_rows;

fn unknown(setting: &str) -> Error {
    let shortcuts = { Shortcuts::ALL }.by_name().map(|(name, _)| name).join(", ");
    Error::invalid(format!("unknown setting \"{setting}\"")).hint(format!(
        "The settings are TIME ZONE, {shortcuts}. SHOW also takes CATALOGS, SCHEMAS, TABLES and SECRETS."
    ))
}

impl Session {
    pub(super) fn enter(&self, catalog: &Mounted, namespace: Option<Namespace>) {
        let mut state = self.state.lock();
        (state.catalog, state.namespace) =
            (catalog.name().to_owned(), namespace.unwrap_or_else(|| catalog.default_namespace()));
    }

    pub(super) async fn use_schema(&self, name: &[String]) -> Result<()> {
        let (catalog, mut namespace) = self.locate_schema_or_catalog(name).await?;
        if let Some(wanted) = &namespace {
            namespace = Some(Listing::from(catalog.clone()).find_namespace(self, wanted).await?);
        }
        self.enter(&catalog, namespace);
        Ok(())
    }

    /// As `USE` does, for a protocol that says where a session is.
    pub async fn go_to(&self, catalog: &str, schema: Option<&str>) -> Result<()> {
        match schema {
            Some(schema) => self.use_schema(&[catalog.to_owned(), schema.to_owned()]).await,
            None => self.reach_catalog(catalog).await.map(|catalog| self.enter(&catalog, None)),
        }
    }

    /// `setting` is in lower case. `None` restores the default.
    pub fn set(&self, setting: &str, value: Option<&str>) -> Result<()> {
        let mut state = self.state.lock();
        match setting {
            "time_zone" | "timezone" => {
                let zone = value.filter(|zone| !zone.eq_ignore_ascii_case("utc")).unwrap_or("UTC");
                zone.parse::<Tz>().map_err(|_| {
                    Error::invalid(format!("unknown time zone '{zone}'"))
                        .hint("Write a name such as 'Europe/Paris', or an offset such as '+02:00'.")
                })?;
                state.time_zone = zone.into();
            }
            _ => {
                let shortcut = state.shortcuts.named(setting).ok_or_else(|| unknown(setting))?;
                *shortcut = match value.map(str::to_lowercase).as_deref() {
                    None | Some("true" | "on") => true,
                    Some("false" | "off") => false,
                    Some(_) => return Err(Error::invalid(format!("{setting} must be true or false"))),
                }
            }
        }
        Ok(())
    }

    pub(super) fn show_setting(&self, setting: &str) -> Result<RecordBatch> {
        let mut state = self.state.lock();
        match setting {
            "time_zone" | "timezone" => text_rows(["time_zone"], [[&state.time_zone]]),
            _ => text_rows([setting], [[state.shortcuts.named(setting).ok_or_else(|| unknown(setting))?.to_string()]]),
        }
    }
}

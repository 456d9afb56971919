//! The connection test, in steps.

use lakemoor_catalog::{Detail, Entry, Purpose, TableFormat};
use lakemoor_core::{Error, ErrorKind, Namespace, Notify, Result, TableName, names};

use lakemoor_storage::Storage;

use crate::NamedCatalog;

const STEPS: [&str; 4] = ["reach", "authenticate", "list schemas", "read table metadata"];
/// One empty schema or one broken table does not decide the last step.
const SCHEMAS_TRIED: usize = 20;
const TABLES_TRIED: usize = 3;

pub struct Step {
    pub name: &'static str,
    /// What was found, or what failed.
    pub outcome: Result<String>,
}

pub struct Tested {
    /// Up to the first that failed.
    pub steps: Vec<Step>,
    pub schemas: Vec<Namespace>,
}

impl Tested {
    pub(crate) fn passed(self) -> Result<Vec<Namespace>> {
        for Step { name, outcome } in self.steps {
            outcome.map_err(|error| error.context(format!("the connection test failed at the step \"{name}\"")))?;
        }
        Ok(self.schemas)
    }
}

impl NamedCatalog {
    /// The steps up to the listing of schemas, as `ATTACH` runs them.
    pub async fn check(&self, notify: &Notify) -> Result<()> {
        let top = self.list_in_steps(notify).await.map_err(|(step, error)| {
            error.context(format!("{}: step \"{}\" failed", self.listing_failure(), STEPS[step]))
        })?;
        for listed in self.definition.options.list("schemas").unwrap_or_default() {
            let is_or_holds_it = |namespace: &Namespace| {
                [listed, listed.split('.').next().unwrap_or(listed)]
                    .iter()
                    .any(|name| names::same_ignoring_case(name, &namespace.to_string()))
            };
            if !top.iter().any(is_or_holds_it) {
                notify(format!("catalog {} has no schema {listed} yet, which SCHEMAS names", self.name()));
            }
        }
        Ok(())
    }

    /// On a new connection, so that no cache answers for a service.
    pub async fn test(&self, notify: &Notify) -> Tested {
        let (fresh, definition) = (self.reconnected(), &self.definition);
        let mut outcomes = vec![
            Ok(format!("{} answered", definition.address())),
            Ok(format!("credentials: {}", definition.credentials())),
        ];
        let schemas = match fresh.list_in_steps(notify).await {
            Ok(_) => fresh.namespaces(notify).await.map_err(|error| (2, error)),
            Err(failure) => Err(failure),
        };
        match &schemas {
            Ok(schemas) => {
                outcomes.extend([Ok(format!("schemas: {}", schemas.len())), fresh.read_a_table(schemas, notify).await])
            }
            Err((step, error)) => outcomes.splice(step.., [Err(error.clone())]).for_each(drop),
        }
        fresh.health().into_iter().for_each(|health| self.set_health(health));
        let steps = STEPS.into_iter().zip(outcomes).map(|(name, outcome)| Step { name, outcome }).collect();
        Tested { steps, schemas: schemas.unwrap_or_default() }
    }

    /// One listing passes through the first three steps, and its error tells which of them failed.
    async fn list_in_steps(&self, notify: &Notify) -> Result<Vec<Namespace>, (usize, Error)> {
        self.call(notify, |client| client.namespaces(None)).await.map_err(|mut error| {
            let step = match (error.kind, self.is_connected()) {
                (ErrorKind::Unreachable, _) => 0,
                (ErrorKind::Unauthenticated, _) | (ErrorKind::Denied, false) => 1,
                (_, false) => 0,
                (_, true) => 2,
            };
            if !error.message.contains("credentials: ") {
                error.message += &format!(" (credentials: {})", self.definition.credentials());
            }
            (step, error.hint("Check the catalog's address and options."))
        })
    }

    async fn read_a_table(&self, schemas: &[Namespace], notify: &Notify) -> Result<String> {
        let mut failures = Vec::new();
        for schema in schemas.iter().take(SCHEMAS_TRIED) {
            let tables = match self.tables(schema, Detail::Formats, notify).await {
                Err(error) if error.kind == ErrorKind::Denied => {
                    failures.push(error);
                    continue;
                }
                listed => listed?,
            };
            for table in tables
                .iter()
                .filter(|table| {
                    !matches!(table.format, Some(TableFormat::View | TableFormat::HiveAcid | TableFormat::Other(_)))
                })
                .take(TABLES_TRIED)
            {
                match self.read_metadata(&schema.table(&table.name), notify).await {
                    Err(error) if !error.is_outage() && failures.len() + 1 < TABLES_TRIED => failures.push(error),
                    outcome => return outcome,
                }
            }
        }
        failures.pop().map_or(Ok("no table was found, so storage was not tried".to_owned()), Err)
    }

    async fn read_metadata(&self, name: &TableName, notify: &Notify) -> Result<String> {
        let entry = match self.load(name, Purpose::Data, notify).await?.1 {
            Entry::Iceberg(entry) => entry,
            Entry::Folder(table) => return list_folder(&table.storage, &table.location, name).await,
            Entry::Hive(hive) => return list_folder(&hive.storage, hive.table.location(), name).await,
            Entry::View(_) => return Err(Error::unsupported(format!("{name} is a view"))),
        };
        let Some(location) = entry.metadata.location.as_ref().filter(|_| entry.planner.is_none()) else {
            return Ok(format!("the catalog gave the metadata of {name}, and names no file to read"));
        };
        entry.storage.read(location).await.map_err(|error| error.context(format!("table {name}")))?;
        Ok(format!("read {location}, of table {name}"))
    }
}

async fn list_folder(storage: &Storage, folder: &str, name: &TableName) -> Result<String> {
    storage.list(folder).await.map_err(|error| error.context(format!("table {name}")))?;
    Ok(format!("listed {folder}, of table {name}"))
}

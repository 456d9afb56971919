//! `COPY ... TO`.

use datafusion::sql::sqlparser::ast;
use lakemoor_core::Result;
use lakemoor_core::options::Options;
use lakemoor_formats::plain::{COPY_OPTIONS, Export};

use crate::paths::checked_location;
use crate::planning::Planning;
use crate::sql::TypedOption;

impl Planning {
    pub(super) async fn copy(mut self, query: Box<ast::Query>, location: &str, typed: Vec<TypedOption>) -> Result<u64> {
        let (location, mut options) = (checked_location(location)?, Options::default());
        for option in typed {
            options.set(COPY_OPTIONS, &option.key, option.value).map_err(|error| error.at(option.position))?;
        }
        let (storage, export) = (self.storage_for(&location), Export::new(location, &options)?);
        let plan = self.plan(query, ast::Statement::Query).await?;
        let rows = self.execute(&plan).await?;
        export.write(&storage, rows.schema, rows.batches, || self.record.begin_commit()).await
    }
}

//! What a statement takes and gives, without running it.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::sql::sqlparser::ast;
use lakemoor_core::Result;

use crate::planning::Planning;
use crate::query_log::QueryRecord;
use crate::sql::{self, Parameter, Statement};
use crate::{Output, Request, Session};

pub struct Description {
    /// The types of those that were [`Parameter::Unknown`], as the statement suggests them, or else text.
    pub parameters: Vec<Option<DataType>>,
    /// `None` if it returns no rows.
    pub schema: Option<SchemaRef>,
}

impl Session {
    /// Only a failure is logged, since the statement is then never run.
    pub async fn describe(self: &Arc<Self>, request: &Request) -> Result<Description> {
        self.recheck_discovered().await;
        let record = Arc::new(QueryRecord::unlogged(request.control.clone()));
        let parameters = self.parameter_types(request, &record).await;
        let known = request.parameters.iter().zip(&parameters).map(|(given, inferred)| {
            inferred.as_ref().map_or_else(|| given.clone(), |data_type| Parameter::typed(None, data_type))
        });
        let known: Vec<_> = known.collect();
        let schema = async {
            Ok(match sql::parse_with(&request.sql, &known) {
                Ok(Statement::Query(query)) => {
                    let mut planning = Planning::new(self, &record);
                    let plan = planning.plan(query, ast::Statement::Query).await?;
                    Some(planning.result_schema(&plan)?)
                }
                // These change nothing, and rows are not computed until they are read.
                Ok(other) if other.returns_rows() => match self.run(other, &record).await? {
                    Output::Rows(rows) => Some(rows.schema),
                    _ => None,
                },
                // Where our own statements take a string, they take no NULL in its place.
                Err(_) if sql::parse_with(&request.sql, &vec![Parameter::Text("x".into()); known.len()]).is_ok() => {
                    None
                }
                parsed => parsed.map(|_| None)?,
            })
        };
        let schema = schema.await.inspect_err(|error| {
            self.log(request, sql::parse_with(&request.sql, &known).ok().as_ref()).fail(error);
        })?;
        Ok(Description { parameters, schema })
    }

    async fn parameter_types(self: &Arc<Self>, request: &Request, record: &Arc<QueryRecord>) -> Vec<Option<DataType>> {
        let is_unknown = |parameter: &Parameter| matches!(parameter, Parameter::Unknown);
        let infer = async {
            request.parameters.iter().find(|parameter| is_unknown(parameter))?;
            let mut planning = Planning::new(self, record);
            let plan = match sql::parse_with(&request.sql, &request.parameters).ok()? {
                Statement::Query(query) => planning.plan(query, ast::Statement::Query).await,
                Statement::Insert(insert) => planning.plan_only(*insert).await,
                _ => return None,
            };
            plan.ok()?.get_parameter_types().ok()
        };
        let mut inferred = infer.await.unwrap_or_default();
        let type_of = |(number, parameter)| {
            let found = inferred.remove(&format!("${number}")).flatten();
            let is_plain = |found: &DataType| !found.is_nested() && !found.is_null();
            let found = found.filter(|found| {
                if let DataType::List(item) = found { is_plain(item.data_type()) } else { is_plain(found) }
            });
            is_unknown(parameter).then(|| found.unwrap_or(DataType::Utf8))
        };
        (1..).zip(&request.parameters).map(type_of).collect()
    }
}

//! Merges the versions of each primary key, as a plan over the one scan.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::error::{DataFusionError, Result as Planned};
use datafusion::functions_aggregate::expr_fn::{bool_and, bool_or, first_value, last_value, max, min, sum};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprFunctionExt, LogicalPlanBuilder, SortExpr, Volatility, cast, create_udf, ident, lit,
};
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_scan::Column;

use super::metadata::{Schema, unsupported_option};

pub const SEQUENCE: &str = "_SEQUENCE_NUMBER";
pub const KIND: &str = "_VALUE_KIND";
const RANK: &str = "_RANK";

/// Inserts and the new side of updates, as opposed to retractions.
fn is_addition() -> Expr {
    ident(KIND).eq(lit(0i8)).or(ident(KIND).eq(lit(2i8)))
}

/// Fails on the first retraction. Some writers count none in their manifests, so the rows must tell.
fn refuse_retractions(engine: &str) -> Expr {
    let message = format!("retracted rows of a Paimon table with merge-engine = {engine} are not supported");
    let check = move |arguments: &[ColumnarValue]| match arguments[0].to_array(1)?.as_boolean().has_false() {
        true => Err(DataFusionError::External(Error::unsupported(message.clone()).into())),
        false => Ok(arguments[0].clone()),
    };
    create_udf("is_not_retracted", vec![DataType::Boolean], DataType::Boolean, Volatility::Volatile, Arc::new(check))
        .call(vec![is_addition()])
}

pub struct Merge<'a> {
    pub schema: &'a Schema,
    pub columns: &'a [Column],
}

impl Merge<'_> {
    fn keys(&self) -> Vec<&String> {
        self.schema.partition_keys.iter().chain(&self.schema.primary_keys).unique().collect()
    }

    /// From the oldest version of a key to the newest.
    fn order(&self, fields: &str) -> Vec<SortExpr> {
        let is_ascending = self.schema.option("sequence.field.sort-order").is_none_or(|order| order == "ascending");
        let fields = fields.split(',').map(str::trim).filter(|field| !field.is_empty());
        fields.map(|field| ident(field).sort(is_ascending, true)).chain([ident(SEQUENCE).sort(true, true)]).collect()
    }

    fn own_order(&self) -> Vec<SortExpr> {
        self.order(self.schema.option("sequence.field").unwrap_or_default())
    }

    /// `versions` has the table's columns, and each row's sequence number and kind.
    pub fn plan(&self, mut versions: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
        let engine = self.schema.option("merge-engine").unwrap_or("deduplicate");
        if self.schema.is_true("ignore-delete") || self.schema.is_true(&format!("{engine}.ignore-delete")) {
            versions = versions.filter(is_addition()).map_err(Error::internal)?;
        } else if engine != "deduplicate" {
            versions = versions.filter(refuse_retractions(engine)).map_err(Error::internal)?;
        }
        let merged = match engine {
            "deduplicate" => self.first_by(versions, self.own_order().iter().map(SortExpr::reverse).collect()),
            "first-row" => self.first_by(versions, self.own_order()),
            "partial-update" | "aggregation" => {
                let keys = self.keys();
                let values = self.columns.iter().map(|column| column.field.name()).filter(|name| !keys.contains(name));
                let values: Vec<_> =
                    values.map(|name| self.combined(engine, name).map(|value| value.alias(name))).try_collect()?;
                versions.aggregate(keys.into_iter().map(ident), values)
            }
            other => return Err(unsupported_option("merge-engine", other)),
        };
        let column =
            |column: &Column| cast(ident(column.field.name()), column.data_type().clone()).alias(column.field.name());
        merged
            .and_then(|merged| merged.project(self.columns.iter().map(column)))
            .map_err(|error| Error::corrupt(format!("its options do not fit its columns: {error}")))
    }

    fn first_by(&self, versions: LogicalPlanBuilder, order: Vec<SortExpr>) -> Planned<LogicalPlanBuilder> {
        let rank = row_number().partition_by(self.keys().into_iter().map(ident).collect()).order_by(order).build()?;
        versions.window([rank.alias(RANK)])?.filter(ident(RANK).eq(lit(1u64)).and(is_addition()))
    }

    /// The fields that order a column's sequence group, if it is in one.
    fn group_of(&self, name: &str) -> Option<&str> {
        self.schema.options.iter().find_map(|(key, members)| {
            let fields = key.strip_prefix("fields.")?.strip_suffix(".sequence-group")?;
            fields.split(',').chain(members.split(',')).any(|member| member.trim() == name).then_some(fields)
        })
    }

    fn combined(&self, engine: &str, name: &str) -> Result<Expr> {
        let is_sequence = self
            .schema
            .option("sequence.field")
            .is_some_and(|fields| fields.split(',').any(|field| field.trim() == name));
        let own_key = format!("fields.{name}.aggregate-function");
        let function = self.schema.option(&own_key).or(self.schema.option("fields.default-aggregate-function"));
        let (value, group) = (ident(name), self.group_of(name).filter(|_| engine == "partial-update"));
        let only = |function: fn(Expr, Vec<SortExpr>) -> Expr, order, filter| {
            function(ident(name), Vec::new()).order_by(order).filter(filter).build().map_err(Error::internal)
        };
        match (function.filter(|_| !is_sequence), group) {
            (None, Some(fields)) => {
                let is_in_group =
                    fields.split(',').map(|field| ident(field.trim()).is_not_null()).fold(lit(false), Expr::or);
                only(last_value, self.order(fields), is_in_group)
            }
            (Some(function), _) if engine == "partial-update" => Err(unsupported_option(&own_key, function)),
            _ if is_sequence && engine == "aggregation" => Ok(last_value(value, self.own_order())),
            (None | Some("last_non_null_value"), _) => only(last_value, self.own_order(), value.is_not_null()),
            (Some("first_non_null_value" | "first_not_null_value"), _) => {
                only(first_value, self.own_order(), value.is_not_null())
            }
            (Some("last_value"), _) => Ok(last_value(value, self.own_order())),
            (Some("first_value"), _) => Ok(first_value(value, self.own_order())),
            (Some("sum"), _) => Ok(sum(value)),
            (Some("min"), _) => Ok(min(value)),
            (Some("max"), _) => Ok(max(value)),
            (Some("bool_and"), _) => Ok(bool_and(value)),
            (Some("bool_or"), _) => Ok(bool_or(value)),
            (Some(other), _) => Err(unsupported_option(&own_key, other)),
        }
    }
}

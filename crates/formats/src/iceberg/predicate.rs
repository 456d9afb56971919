//! Filters as the REST protocol's predicates, for a catalog that plans scans.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, IsNotNullExpr, IsNullExpr, Literal};
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use iceberg::spec::{NestedField, PrimitiveType, Schema};
use itertools::Itertools;
use serde_json::{Value, json};

use super::literal_from_value;

/// Conditions that every matching row meets. Those that the protocol cannot say, or may mean otherwise, are left out.
pub(super) struct Conditions<'a> {
    schema: &'a Schema,
    all: Vec<Value>,
}

impl<'a> Conditions<'a> {
    pub fn new(conjuncts: &[Arc<dyn PhysicalExpr>], schema: &'a Schema) -> Self {
        let mut conditions = Self { schema, all: Vec::new() };

        conditions.all = conjuncts.iter().filter_map(|conjunct| conditions.translate(conjunct)).collect();
        conditions
    }

    pub fn predicate(&self) -> Option<Value> {
        self.all.iter().cloned().reduce(|left, right| json!({ "type": "and", "left": left, "right": right }))
    }

    /// Servers read a dot as a step into a struct, and order NaN and UUIDs in their own ways.
    fn field(&self, name: &str) -> Option<&NestedField> {
        use PrimitiveType::{Boolean, Date, Decimal, Int, Long, String, Timestamp, Timestamptz};
        let field = self.schema.as_struct().field_by_name(name).filter(|_| !name.contains('.'))?;
        let kind = field.field_type.as_primitive_type()?;
        matches!(kind, Boolean | Int | Long | Decimal { .. } | Date | Timestamp | Timestamptz | String)
            .then_some(&**field)
    }

    fn column(&self, operand: &Arc<dyn PhysicalExpr>) -> Option<&NestedField> {
        self.field(operand.downcast_ref::<Column>()?.name())
    }

    fn translate(&self, conjunct: &Arc<dyn PhysicalExpr>) -> Option<Value> {
        let value = |scalar: &ScalarValue, field: &NestedField| {
            literal_from_value(scalar, field).ok()??.try_into_json(&field.field_type).ok()
        };
        if let Some(test) = conjunct.downcast_ref::<IsNullExpr>() {
            return Some(json!({ "type": "is-null", "term": self.column(test.arg())?.name }));
        } else if let Some(test) = conjunct.downcast_ref::<IsNotNullExpr>() {
            return Some(json!({ "type": "not-null", "term": self.column(test.arg())?.name }));
        } else if let Some(binary) = conjunct.downcast_ref::<BinaryExpr>().filter(|binary| *binary.op() != Operator::Or)
        {
            let kind = match binary.op() {
                Operator::Eq => "eq",
                Operator::Lt => "lt",
                Operator::LtEq => "lt-eq",
                Operator::Gt => "gt",
                Operator::GtEq => "gt-eq",
                _ => return None,
            };
            let (field, literal) = (self.column(binary.left())?, binary.right().downcast_ref::<Literal>()?);
            return Some(json!({ "type": kind, "term": field.name, "value": value(literal.value(), field)? }));
        }
        let set = LiteralGuarantee::analyze(conjunct).into_iter().find(|set| set.guarantee == Guarantee::In)?;
        let field = self.field(&set.column.name)?;
        let values: Vec<_> = set.literals.iter().map(|scalar| value(scalar, field)).collect::<Option<_>>()?;
        Some(json!({ "type": "in", "term": field.name, "values": values }))
    }

    /// Whether a task's residual filter asks for nothing that our own filter does not.
    pub fn imply(&self, residual: &Value) -> bool {
        match residual["type"].as_str() {
            _ if is_constant(residual, true) => true,
            Some("and") => self.imply(&residual["left"]) && self.imply(&residual["right"]),
            _ => self.all.iter().any(|own| self.parts(own) == self.parts(residual)),
        }
    }

    /// A plain predicate's type, column and values, whichever of the specification's forms it has.
    fn parts(&self, predicate: &Value) -> (Option<String>, Option<String>, Vec<String>) {
        let first = |keys: &[&str]| keys.iter().find_map(|key| predicate.get(key)).unwrap_or(&Value::Null);
        let (term, values) = (first(&["term", "left", "child"]), first(&["value", "right", "values"]));
        let by_id = || self.schema.name_by_field_id(term["id"].as_i64()?.try_into().ok()?);
        let named =
            || term["name"].as_str().or(term["term"].as_str()).or_else(by_id).filter(|_| term["type"] == "reference");
        let values = values.get("values").unwrap_or(values);
        let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
        let values = values.iter().map(|value| value.get("value").unwrap_or(value).to_string()).sorted().collect();
        (predicate["type"].as_str().map(Into::into), term.as_str().or_else(named).map(Into::into), values)
    }
}

pub(super) fn is_constant(predicate: &Value, constant: bool) -> bool {
    *predicate == constant || predicate["type"] == if constant { "true" } else { "false" }
}

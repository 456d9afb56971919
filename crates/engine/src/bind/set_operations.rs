//! `EXCEPT ALL` and `INTERSECT ALL` count their rows, which DataFusion's do not.

use datafusion::sql::sqlparser::ast::{Query, SetExpr, SetOperator, TableFactor, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;
use lakemoor_core::{Error, Result};

use super::exact;

/// Numbers the copies of each row on both sides, and takes the plain operation of that.
pub(super) fn counting(operator: SetOperator, sides: [SetExpr; 2], names: &[String]) -> Result<SetExpr> {
    let columns = (0..names.len()).map(|position| format!("c{position}")).join(", ");
    let named = names.iter().enumerate().map(|(position, name)| format!("c{position} AS {}", exact(name))).join(", ");
    let numbered =
        format!("SELECT *, row_number() OVER (PARTITION BY {columns}) AS copy FROM (VALUES (0)) AS side ({columns})");
    let sql = format!("SELECT {named} FROM ({numbered} {operator} {numbered}) AS counted");
    let mut query: Box<Query> = Parser::new(&GenericDialect)
        .try_with_sql(&sql)
        .and_then(|mut parser| parser.parse_query())
        .map_err(Error::internal)?;
    let _ = query.visit(&mut FillSides(sides.into_iter()));
    Ok(*query.body)
}

struct FillSides(std::array::IntoIter<SetExpr, 2>);

impl VisitorMut for FillSides {
    type Break = ();

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> std::ops::ControlFlow<()> {
        if let TableFactor::Derived { subquery, .. } = factor
            && let SetExpr::Values(_) = *subquery.body
            && let Some(side) = self.0.next()
        {
            *subquery.body = side;
        }
        std::ops::ControlFlow::Continue(())
    }
}

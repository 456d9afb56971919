//! Expressions written as SQL, with `$1`, `$2` and so on for their arguments.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Value, visit_expressions_mut,
};
use lakemoor_core::{Error, Result};

use super::tokens;

/// An argument that a template repeats doubles in size at each level of nesting.
const MAX_REPEATED_BYTES: usize = 64 * 1024;

pub(crate) fn fill(template: &str, arguments: &[Expr]) -> Result<Expr> {
    let mut expr = tokens::parser(tokens::tokenize(template).0).parse_expr().map_err(Error::internal)?;
    let is_too_long = |(at, argument): (usize, &Expr)| {
        template.matches(&format!("${}", at + 1)).count() > 1 && argument.to_string().len() > MAX_REPEATED_BYTES
    };
    if arguments.iter().enumerate().any(is_too_long) {
        return Err(tokens::too_deep());
    }
    let _ = visit_expressions_mut(&mut expr, |part| {
        if let Expr::Value(literal) = part
            && let Value::Placeholder(name) = &literal.value
            && let Some(argument) =
                name[1..].parse::<usize>().ok().and_then(|number| arguments.get(number.checked_sub(1)?))
        {
            *part =
                if let Expr::Value(_) = argument { argument.clone() } else { Expr::Nested(Box::new(argument.clone())) };
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(expr)
}

/// The arguments of a call that has nothing but them: no `DISTINCT`, `FILTER`, `OVER` or names.
pub(crate) fn plain_arguments(call: &Function) -> Option<Vec<Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let is_plain =
        list.duplicate_treatment.is_none() && list.clauses.is_empty() && call.filter.is_none() && call.over.is_none();
    let plain = |argument: &FunctionArg| {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument { Some(value.clone()) } else { None }
    };
    (is_plain && call.within_group.is_empty() && call.null_treatment.is_none())
        .then(|| list.args.iter().map(plain).collect())?
}

/// Each row has names divided by spaces, a number of arguments, and what such a call means.
pub(crate) type Templates = [(&'static str, usize, &'static str)];

pub(crate) fn find(templates: &Templates, name: &str, arguments: usize) -> Option<&'static str> {
    let is_meant =
        |(names, count, _): &&(&str, usize, &str)| *count == arguments && names.split(' ').any(|known| known == name);
    templates.iter().find(is_meant).map(|(.., template)| *template)
}

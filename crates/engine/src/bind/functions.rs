//! Other engines' names for what DataFusion can already do, lambdas, and the JSON arrows.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, LambdaFunction,
    LambdaFunctionParameter, LambdaSyntax, ObjectName, OneOrManyWithParens,
};
use lakemoor_core::Result;

use super::expr::call;
use crate::sql::template::{self, Templates};

const SYNONYMS: [(&str, &str); 26] = [
    ("strlen", "octet_length"),
    ("lcase", "lower"),
    ("ucase", "upper"),
    ("prefix startswith", "starts_with"),
    ("suffix endswith", "ends_with"),
    ("unicode ord codepoint", "ascii"),
    ("printf", "format_string"),
    ("levenshtein_distance editdist3", "levenshtein"),
    ("regexp_matches", "regexp_like"),
    ("regexp_split_to_array string_split_regex str_split_regex", "regexp_split"),
    ("to_base64", "base64"),
    ("from_base64", "unbase64"),
    ("from_hex", "unhex"),
    ("list_value array_value", "make_array"),
    ("list_min", "array_min"),
    ("sequence", "generate_series"),
    ("explode", "unnest"),
    ("transform apply list_apply", "array_transform"),
    ("filter", "array_filter"),
    ("map_contains map_contains_key", "contains"),
    ("struct_extract", "get_field"),
    ("json_extract_path", "json_extract"),
    ("json_extract_path_text", "json_extract_string"),
    ("json_object_keys", "json_keys"),
    ("list", "array_agg"),
    ("datesub", "date_sub"),
];

const TEMPLATES: &Templates = &[
    ("if iff", 3, "CASE WHEN $1 THEN $2 ELSE $3 END"),
    ("if", 2, "CASE WHEN $1 THEN $2 END"),
    ("mod", 2, "$1 % $2"),
    ("second", 1, "date_part('second', $1)"),
    ("dayofmonth day_of_month", 1, "date_part('day', $1)"),
    ("dayofyear day_of_year doy", 1, "date_part('doy', $1)"),
    ("weekofyear week_of_year", 1, "date_part('week', $1)"),
    ("dayofweek weekday", 1, "date_part('dow', $1)"),
    ("isodow day_of_week dow", 1, "(date_part('dow', $1) + 6) % 7 + 1"),
    ("isoyear year_of_week yow", 1, "date_part('isoyear', $1)"),
    ("epoch", 1, "date_part('epoch', $1)"),
    ("dayname", 1, "strftime($1, '%A')"),
    ("monthname", 1, "strftime($1, '%B')"),
    ("date from_iso8601_date", 1, "CAST($1 AS DATE)"),
    ("from_iso8601_timestamp", 1, "CAST($1 AS TIMESTAMPTZ)"),
    ("last_day last_day_of_month", 1, "last_day(CAST($1 AS DATE))"),
    ("add_months", 2, "add_months(CAST($1 AS DATE), CAST($2 AS INTEGER))"),
    ("unix_timestamp", 2, "unix_timestamp(parse_datetime($1, $2))"),
    ("unix_millis", 1, "epoch_ms($1)"),
    ("unix_micros", 1, "epoch_us($1)"),
    ("locate", 2, "strpos($2, $1)"),
    (
        "split string_split str_split",
        2,
        "CASE WHEN $1 = '' THEN make_array(CAST('' AS VARCHAR)) ELSE string_to_array($1, nullif($2, '')) END",
    ),
    ("regexp_full_match", 2, "regexp_like($1, '^(?:' || $2 || ')$')"),
    ("sha256", 1, "encode(digest($1, 'sha256'), 'hex')"),
    ("list_sort array_sort sort_array", 1, "array_sort($1, 'ASC', 'NULLS LAST')"),
    ("list_reverse_sort", 1, "array_sort($1, 'DESC', 'NULLS LAST')"),
    ("json_parse json_format", 1, "CAST($1 AS VARCHAR)"),
    ("count_if countif", 1, "count(*) FILTER (WHERE $1)"),
];

const HIGHER_ORDER: [&str; 6] =
    ["array_transform", "list_transform", "array_filter", "list_filter", "any_match", "array_any_match"];

fn usual_name(function: &Function) -> String {
    let name = function.name.to_string().to_lowercase();
    SYNONYMS
        .iter()
        .find(|(names, _)| names.split(' ').any(|known| known == name))
        .map_or(name, |(_, usual)| (*usual).to_owned())
}

/// Gives a call its usual name. Returns what stands in its place, if it is no function of its own.
pub(super) fn respell(function: &mut Function) -> Result<Option<Expr>> {
    let name = usual_name(function);
    if !function.name.to_string().eq_ignore_ascii_case(&name) {
        function.name = ObjectName::from(vec![Ident::new(&name)]);
    }
    let count = if let FunctionArguments::List(list) = &function.args { list.args.len() } else { 0 };
    let meaning = template::find(TEMPLATES, &name, count)
        .and_then(|meaning| Some((meaning, template::plain_arguments(function)?)));
    meaning.map(|(meaning, arguments)| template::fill(meaning, &arguments)).transpose()
}

/// The operand that an expression's text starts with, one level down.
fn first_operand(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::BinaryOp { left: first, .. }
        | Expr::IsNull(first)
        | Expr::IsNotNull(first)
        | Expr::InList { expr: first, .. }
        | Expr::InSubquery { expr: first, .. }
        | Expr::Between { expr: first, .. }
        | Expr::Like { expr: first, .. }
        | Expr::ILike { expr: first, .. } => Some(first),
        _ => None,
    }
}

/// The parser reads `x -> body` as an operator, which may have taken only the start of the body.
fn take_parameter(expr: &mut Expr) -> Option<Ident> {
    if let Expr::BinaryOp { left, op: BinaryOperator::Arrow, right } = expr
        && let Expr::Identifier(parameter) = *left.clone()
    {
        *expr = *right.clone();
        return Some(parameter);
    }
    take_parameter(first_operand(expr)?)
}

/// Makes a lambda of a call's last argument, if it is one, and returns its parameter.
pub(super) fn find_lambda(function: &mut Function) -> Option<Ident> {
    HIGHER_ORDER.contains(&usual_name(function).as_str()).then_some(())?;
    let FunctionArguments::List(list) = &mut function.args else { return None };
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) = list.args.last_mut() else { return None };
    let name = take_parameter(argument)?;
    let params = OneOrManyWithParens::One(LambdaFunctionParameter { name: name.clone(), data_type: None });
    *argument = Expr::Lambda(LambdaFunction { params, body: Box::new(argument.clone()), syntax: LambdaSyntax::Arrow });
    Some(name)
}

/// The parser lets an arrow take all of `'a' = 'b'` in `j ->> 'a' = 'b'`. It is to take only the first operand.
pub(super) fn bind_arrow(expr: &mut Expr) {
    let Expr::BinaryOp { left, op: op @ (BinaryOperator::Arrow | BinaryOperator::LongArrow), right } = expr else {
        return;
    };
    let function = if *op == BinaryOperator::Arrow { "json_extract" } else { "json_extract_string" };
    let mut rest = *right.clone();
    apply_first(&mut rest, &|path| call(function, [*left.clone(), path]));
    *expr = rest;
}

fn apply_first(expr: &mut Expr, wrap: &dyn Fn(Expr) -> Expr) {
    match first_operand(expr) {
        Some(first) => apply_first(first, wrap),
        None => *expr = wrap(expr.clone()),
    }
}

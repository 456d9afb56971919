//! Other engines' names for what DataFusion can already do, lambdas, and the JSON arrows.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, LambdaFunction,
    LambdaFunctionParameter, LambdaSyntax, ObjectName, OneOrManyWithParens, Subscript,
};
use lakemoor_core::Result;

use super::expr::call;
use crate::sql::template::{self, Templates};

const SYNONYMS: &[(&str, &str)] = &[
    ("strlen", "octet_length"),
    ("lcase", "lower"),
    ("ucase", "upper"),
    ("prefix startswith", "starts_with"),
    ("suffix endswith", "ends_with"),
    ("unicode ord codepoint", "ascii"),
    ("to_hex", "hex"),
    ("to_unixtime", "epoch"),
    ("string_split str_split string_to_array", "split"),
    ("list_cat array_cat array_concat", "list_concat"),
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
    ("approx_count_distinct", "approx_distinct"),
    ("arbitrary", "any_value"),
    ("variance", "var_samp"),
    ("approx_quantile approx_percentile", "approx_percentile_cont"),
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
    ("millisecond", 1, "date_part('millisecond', $1)"),
    ("microsecond", 1, "date_part('microsecond', $1)"),
    ("to_date", 2, "CAST(parse_time($1, $2) AS DATE)"),
    (
        "make_timestamp",
        6,
        "add_units('microsecond', CAST((($4 * 60 + $5) * 60 + CAST($6 AS DOUBLE)) * 1000000 AS BIGINT), make_date($1, $2, $3))",
    ),
    ("sign", 1, "CAST(signum($1) AS TINYINT)"),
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
        "split",
        2,
        "CASE WHEN $1 = '' THEN make_array(CAST('' AS VARCHAR)) WHEN $2 IS NULL AND $1 IS NOT NULL THEN make_array($1) ELSE string_to_array($1, nullif($2, '')) END",
    ),
    (
        "split_part",
        3,
        "CASE WHEN $3 = 0 THEN left($1, 0 * length($2)) WHEN $2 = '' THEN substr($1, $3, 1) ELSE split_part($1, $2, $3) END",
    ),
    // DataFusion's fail on a length that is negative or NULL.
    ("lpad", 3, "CASE WHEN $2 IS NOT NULL THEN lpad($1, greatest($2, 0), $3) END"),
    ("rpad", 3, "CASE WHEN $2 IS NOT NULL THEN rpad($1, greatest($2, 0), $3) END"),
    ("lpad", 2, "CASE WHEN $2 IS NOT NULL THEN lpad($1, greatest($2, 0)) END"),
    ("rpad", 2, "CASE WHEN $2 IS NOT NULL THEN rpad($1, greatest($2, 0)) END"),
    ("url_extract_host", 1, "parse_url($1, 'HOST')"),
    ("url_extract_path", 1, "parse_url($1, 'PATH')"),
    (
        "list_has_any array_has_any arrays_overlap",
        2,
        "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN array_has_any($1, $2) END",
    ),
    ("list_has_all array_has_all", 2, "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN array_has_all($1, $2) END"),
    ("list_distinct array_distinct", 1, "array_distinct(array_compact($1))"),
    ("regexp_full_match", 2, "regexp_like($1, '^(?:' || $2 || ')$')"),
    ("sha256", 1, "encode(digest($1, 'sha256'), 'hex')"),
    ("list_sort array_sort sort_array", 1, "array_sort($1, 'ASC', 'NULLS LAST')"),
    ("list_reverse_sort", 1, "array_sort($1, 'DESC', 'NULLS LAST')"),
    ("json_parse json_format", 1, "CAST($1 AS VARCHAR)"),
    ("max_by arg_max argmax", 2, "first_value($1 ORDER BY $2 DESC) FILTER (WHERE $1 IS NOT NULL AND $2 IS NOT NULL)"),
    ("min_by arg_min argmin", 2, "first_value($1 ORDER BY $2) FILTER (WHERE $1 IS NOT NULL AND $2 IS NOT NULL)"),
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

/// `is_known` tells DataFusion's own aggregates by their names.
pub(super) fn is_aggregate(function: &Function, is_known: impl Fn(&str) -> bool) -> bool {
    let name = usual_name(function);
    is_known(&name)
        || (1..=2)
            .filter_map(|count| template::find(TEMPLATES, &name, count))
            .any(|meaning| meaning.contains(" FILTER "))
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
        | Expr::AnyOp { left: first, .. }
        | Expr::AllOp { left: first, .. }
        | Expr::IsTrue(first)
        | Expr::IsNotTrue(first)
        | Expr::IsFalse(first)
        | Expr::IsNotFalse(first)
        | Expr::IsUnknown(first)
        | Expr::IsNotUnknown(first)
        | Expr::IsDistinctFrom(first, _)
        | Expr::IsNotDistinctFrom(first, _)
        | Expr::SimilarTo { expr: first, .. }
        | Expr::RLike { expr: first, .. }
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

/// The parser lets an arrow take all of `0 + 1` in `j ->> 0 + 1`. It is to take only the first operand.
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

/// DataFusion has no product of an interval, and takes only constants as the keys of a map.
pub(super) fn bind_operator(expr: &mut Expr) {
    match expr {
        Expr::BinaryOp { left, op: BinaryOperator::Multiply, right } => match (&**left, &**right) {
            (interval @ Expr::Interval(_), count) | (count, interval @ Expr::Interval(_)) => {
                *expr = call("repeat_interval", [interval.clone(), count.clone()]);
            }
            _ => {}
        },
        Expr::CompoundFieldAccess { root, access_chain } => {
            if let [AccessExpr::Subscript(Subscript::Index { index })] = &access_chain[..]
                && !matches!(index, Expr::Value(_))
            {
                *expr = call("element_at", [*root.clone(), index.clone()]);
            }
        }
        _ => {}
    }
}

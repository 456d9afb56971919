//! The functions that a view may use, and what they mean to us.

use lakemoor_catalog::Dialect;

use crate::sql::template::{self, Templates};

/// These mean in every dialect what they mean here, whatever their arguments.
const ALIKE: &str = "count sum min max bool_and bool_or stddev stddev_samp stddev_pop variance var_samp var_pop corr covar_pop covar_samp \
    count_if grouping row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value \
    coalesce nullif if abs sqrt cbrt exp power pow pi sin cos tan atan atan2 degrees radians lower upper length reverse \
    year quarter month day hour minute second date_trunc now current_timestamp current_date starts_with levenshtein \
    map_keys map_values date";
const ALIKE_IN_TRINO: &str = "cardinality strpos ln log2 log10 week week_of_year day_of_week dow day_of_year doy day_of_month year_of_week \
    last_day_of_month date_add date_format date_parse format_datetime element_at regexp_like regexp_split json_extract_scalar \
    from_iso8601_date array_agg chr codepoint levenshtein_distance";
const ALIKE_IN_SPARK: &str = "nvl ifnull nvl2 lcase ucase instr dayofmonth dayofyear weekofyear last_day add_months date_format element_at \
    array array_size get_json_object collect_list collect_set md5 sha1 sha2 crc32 char_length character_length startswith endswith \
    repeat lpad rpad named_struct";

const EVERYWHERE: &Templates = &[
    ("round", 1, "view_unless_integer($1, round($1))"),
    ("replace", 3, "replace($1, $2, $3)"),
    ("array_distinct", 1, "array_union($1, $1)"),
    ("mod", 2, "$1 % $2"),
    ("ltrim", 1, "ltrim($1)"),
    ("rtrim", 1, "rtrim($1)"),
];
const IN_TRINO: &Templates = &[
    ("floor", 1, "view_unless_integer($1, floor($1))"),
    ("ceil ceiling", 1, "view_unless_integer($1, ceil($1))"),
    ("ltrim", 1, "regexp_replace($1, '^\\s+', '')"),
    ("rtrim", 1, "regexp_replace($1, '\\s+$', '')"),
    ("trim", 1, "regexp_replace($1, '^\\s+|\\s+$', '', 'g')"),
    (
        "substr substring",
        2,
        "CASE WHEN $2 > 0 THEN substr($1, $2) WHEN $2 < 0 AND -$2 <= length($1) THEN right($1, -$2) ELSE left($1, $2 * 0) END",
    ),
    (
        "substr substring",
        3,
        "left(CASE WHEN $2 > 0 THEN substr($1, $2) WHEN $2 < 0 AND -$2 <= length($1) THEN right($1, -$2) ELSE left($1, $2 * 0) END, CASE WHEN $3 < 0 THEN 0 ELSE $3 END)",
    ),
    ("lpad", 3, "lpad($1, $2, $3)"),
    ("rpad", 3, "rpad($1, $2, $3)"),
    ("split", 2, "split($1, $2)"),
    ("mod", 2, "$1 % trino_divisor($2)"),
    ("split_part", 3, "element_at(split($1, $2), $3)"),
    ("regexp_extract", 2, "regexp_extract_or_null($1, $2)"),
    ("regexp_extract", 3, "regexp_extract_or_null($1, $2, $3)"),
    ("regexp_replace", 2, "regexp_replace($1, $2, '', 'g')"),
    ("date_diff", 3, "date_sub($1, $2, $3)"),
    ("to_unixtime", 1, "epoch($1)"),
    ("array_join", 2, "array_to_string($1, $2)"),
];
const IN_SPARK: &Templates = &[
    ("floor", 1, "CAST(view_unless_integer($1, floor($1)) AS BIGINT)"),
    ("ceil ceiling", 1, "CAST(view_unless_integer($1, ceil($1)) AS BIGINT)"),
    ("ln log", 1, "ln(CASE WHEN $1 > 0 THEN $1 END)"),
    ("trim", 1, "btrim($1)"),
    ("substr substring", 2, "CASE WHEN $2 < 0 THEN right($1, -$2) ELSE substr($1, $2) END"),
    (
        "substr substring",
        3,
        "substr($1, CASE WHEN $2 < 0 THEN length($1) + $2 + 1 WHEN $2 = 0 THEN 1 ELSE $2 END, CASE WHEN $3 < 0 THEN 0 ELSE $3 END)",
    ),
    ("locate", 2, "strpos($2, $1)"),
    ("split", 2, "regexp_split($1, $2)"),
    ("regexp_extract", 2, "regexp_extract($1, $2, 1)"),
    ("regexp_extract", 3, "regexp_extract($1, $2, $3)"),
    ("dayofweek", 1, "dayofweek($1) + 1"),
    ("weekday", 1, "isodow($1) - 1"),
    ("to_date", 1, "CAST($1 AS DATE)"),
    ("datediff", 2, "datediff($1, $2)"),
    ("date_add", 2, "date_add($1, $2)"),
    ("date_sub", 2, "date_sub($1, $2)"),
    (
        "array_contains",
        2,
        "CASE WHEN array_has($1, $2) THEN true WHEN array_length(array_compact($1)) = array_length($1) AND $2 IS NOT NULL THEN false END",
    ),
];

/// Where it differs from Spark.
const IN_HIVE: &Templates = &[("stddev std", 1, "stddev_pop($1)"), ("variance", 1, "var_pop($1)")];

pub(super) enum Meaning {
    Alike,
    Template(&'static str),
}

/// `None` if we cannot be sure to answer as the dialect does.
pub(super) fn meaning(dialect: Dialect, name: &str, arguments: usize) -> Option<Meaning> {
    let (alike, templates) =
        if dialect == Dialect::Trino { (ALIKE_IN_TRINO, IN_TRINO) } else { (ALIKE_IN_SPARK, IN_SPARK) };
    // Hive's answer for a NULL changed between its versions.
    let is_extreme_in_spark = dialect == Dialect::Spark && ["greatest", "least"].contains(&name);
    let is_alike =
        is_extreme_in_spark || ALIKE.split_whitespace().chain(alike.split_whitespace()).any(|known| known == name);
    let of_hive = template::find(IN_HIVE, name, arguments).filter(|_| dialect == Dialect::Hive);
    let template =
        of_hive.or(template::find(templates, name, arguments)).or(template::find(EVERYWHERE, name, arguments));
    template.map(Meaning::Template).or(is_alike.then_some(Meaning::Alike))
}

//! Types as text. Hive, Spark, Delta, Paimon, Iceberg and Trino mostly use the same words for the plain ones.

use arrow::datatypes::{DataType, Field, TimeUnit};

use super::{list_of, map_of, of_type, struct_of, unreadable};
use crate::columns::{LENGTH, PADDED, noting};

const MAX_DEPTH: usize = 64;

/// The field has no name. A type that we do not know gives one that is refused when it is read.
pub fn parse_type(text: &str) -> Field {
    nested(text, 0).unwrap_or_else(|| unreadable(text.trim()))
}

fn nested(text: &str, depth: usize) -> Option<Field> {
    let (text, inside) = (text.trim(), |text: &str| (depth < MAX_DEPTH).then(|| nested(text, depth + 1))?);
    if let Some(element) = text.strip_suffix("[]") {
        return Some(list_of(inside(element)?));
    }
    let Some((word, inner)) = text.strip_suffix(['>', ')']).and_then(|text| text.split_once(['<', '('])) else {
        return plain(text);
    };
    match (word.trim().to_lowercase().as_str(), &split_outside_brackets(inner)[..]) {
        ("array", [element]) => Some(list_of(inside(element)?)),
        ("map", [key, value]) => Some(map_of(inside(key)?, inside(value)?)),
        ("struct" | "row", members) if text.ends_with(')') => {
            let member = |text: &&str| {
                let (name, kind) = text
                    .trim()
                    .strip_prefix('"')
                    .map_or(text.trim().split_once(' '), |quoted| quoted.split_once('"'))?;
                Some(inside(kind)?.with_name(name))
            };
            members.iter().map(member).collect::<Option<_>>().map(struct_of)
        }
        ("struct", members) => {
            let member = |text: &&str| {
                let (name, kind) = match text.trim().strip_prefix('`') {
                    Some(quoted) => quoted.split_once("`:")?,
                    // A name may hold a colon, and a type only within its brackets.
                    None => text.split_at(text.split('<').next()?.rfind(':')?),
                };
                Some(inside(kind.trim_start_matches(':'))?.with_name(name.trim()))
            };
            members.iter().filter(|member| !member.trim().is_empty()).map(member).collect::<Option<_>>().map(struct_of)
        }
        _ => plain(text).filter(|_| text.ends_with(')')),
    }
}

fn split_outside_brackets(text: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let divides = |character| {
        match character {
            '`' => is_quoted = !is_quoted,
            '<' | '(' if !is_quoted => depth += 1,
            '>' | ')' if !is_quoted => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && !is_quoted
    };
    text.split(divides).collect()
}

fn plain(text: &str) -> Option<Field> {
    let text = text.trim().to_lowercase();
    let (word, rest) = text.split_at(text.find(['(', ' ', '[']).unwrap_or(text.len()));
    let sizes = rest.trim().strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or("", |(sizes, _)| sizes);
    let is_zoned = word == "timestamptz" || word == "timestamp_ltz" || rest.contains("with ");
    Some(of_type(match word {
        "boolean" => DataType::Boolean,
        "tinyint" | "byte" => DataType::Int8,
        "smallint" | "short" => DataType::Int16,
        "int" | "integer" => DataType::Int32,
        "bigint" | "long" => DataType::Int64,
        "float" | "real" => DataType::Float32,
        "double" => DataType::Float64,
        "decimal" | "numeric" => {
            let (precision, scale) =
                if sizes.is_empty() { ("10", "0") } else { sizes.split_once(',').unwrap_or((sizes, "0")) };
            let precision = precision.trim().parse().ok().filter(|precision| (1..=38).contains(precision))?;
            DataType::Decimal128(
                precision,
                scale.trim().parse::<u8>().ok().filter(|scale| *scale <= precision)?.cast_signed(),
            )
        }
        "char" => return Some(noting(noting(of_type(DataType::Utf8), PADDED, true), LENGTH, sizes)),
        "varchar" if !sizes.is_empty() && !rest.contains("collate") => {
            return Some(noting(of_type(DataType::Utf8), LENGTH, sizes));
        }
        // A collation would change what comparisons mean.
        "string" | "varchar" if !rest.contains("collate") => DataType::Utf8,
        "binary" | "varbinary" | "bytes" => DataType::Binary,
        "date" => DataType::Date32,
        "time" if !is_zoned => DataType::Time64(TimeUnit::Microsecond),
        "timestamp" | "timestamp_ntz" | "timestamp_ltz" | "timestamptz" => {
            DataType::Timestamp(TimeUnit::Microsecond, is_zoned.then(|| "UTC".into()))
        }
        "void" => DataType::Null,
        _ => return None,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_types_keep_their_members_names() {
        let parsed = parse_type("STRUCT<a:b:map<string,decimal(9, 2)>, `c,d`:array<struct<e:int>>>");
        let DataType::Struct(members) = parsed.data_type() else { unreachable!() };
        assert_eq!(members.iter().map(|member| member.name()).collect::<Vec<_>>(), ["a:b", "c,d"]);
        assert_eq!(parse_type("uniontype<int,string>"), unreadable("uniontype<int,string>"));
    }
}

//! Parameters become the tokens of literals, so they are planned and prune as literals do, and are never parsed as SQL.

use arrow::array::Array;
use arrow::datatypes::{DataType, Field};
use arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakemoor_core::{Error, ErrorKind, Result, without_exponent};
use lakemoor_planner::sql_type_name;

use super::tokens::tokenize;
use crate::errors::{from_datafusion, position_of};

const MAX_PARAMETERS: usize = 65_535;
/// A parameter may be used many times over.
const MAX_EXPANDED_BYTES: usize = 256 << 20;

#[derive(Clone, Default)]
pub enum Parameter {
    /// Neither its value nor its type is known yet. Only [`crate::Session::describe`] takes this.
    #[default]
    Unknown,
    Null,
    Text(String),
    Bytes(Vec<u8>),
    /// What a cast makes of it.
    Cast(Box<Parameter>, DataType),
    List(Vec<Parameter>),
}

impl Parameter {
    /// A value of this type from its text, or a NULL.
    pub fn typed(text: Option<String>, data_type: &DataType) -> Self {
        use DataType::*;
        let data_type = match (&text, data_type) {
            (None, Null) => return Self::Null,
            (Some(_), Null | Utf8 | LargeUtf8 | Utf8View) => return Self::Text(text.unwrap_or_default()),
            (Some(digits), Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) | UInt64) => {
                return Self::number(without_exponent(digits).as_ref().unwrap_or(digits));
            }
            // That is the type of a literal, and drivers pick the narrowest that holds the value.
            (_, integer) if integer.is_integer() => Int64,
            (_, Float16) => Float32,
            (_, other) => other.clone(),
        };
        Self::Cast(Box::new(text.map_or(Self::Null, Self::Text)), data_type)
    }

    /// A decimal with all these digits, or a double if there can be none.
    pub fn number(digits: &str) -> Self {
        Self::Cast(Box::new(Self::Text(digits.to_owned())), type_of(digits))
    }

    /// It takes its bytes from `room`, since an array may hold one long value for many rows.
    pub fn of(field: &Field, array: &dyn Array, row: usize, room: &mut usize) -> Result<Self> {
        let value = ScalarValue::try_from_array(array, row).map_err(from_datafusion)?;
        let bytes = if array.data_type().is_nested() { size_of::<Self>() } else { value.size() };
        *room =
            room.checked_sub(bytes).ok_or_else(|| Error::new(ErrorKind::TooLarge, "the parameters are too large"))?;
        let mut list = |item: &Field, items: &dyn Array| {
            (0..items.len()).map(|at| Self::of(item, items, at, room)).collect::<Result<_>>()
        };
        Ok(match value {
            ScalarValue::Dictionary(_, value) => Self::of(field, &value.to_array().map_err(from_datafusion)?, 0, room)?,
            value if value.is_null() && array.data_type().is_nested() => Self::Null,
            value if value.is_null() => Self::typed(None, array.data_type()),
            // Queries hold a UUID as text.
            ScalarValue::FixedSizeBinary(_, Some(bytes)) if field.extension_type_name() == Some("arrow.uuid") => {
                Self::Text(
                    uuid::Uuid::from_slice(&bytes).map_err(|error| Error::invalid(error.to_string()))?.to_string(),
                )
            }
            ScalarValue::Binary(Some(bytes))
            | ScalarValue::LargeBinary(Some(bytes))
            | ScalarValue::BinaryView(Some(bytes))
            | ScalarValue::FixedSizeBinary(_, Some(bytes)) => Self::Bytes(bytes),
            ScalarValue::List(one) => Self::List(list(&one.as_ref().clone().into_parts().0, &one.value(0))?),
            ScalarValue::LargeList(one) => Self::List(list(&one.as_ref().clone().into_parts().0, &one.value(0))?),
            _ if array.data_type().is_nested() || matches!(array.data_type(), DataType::Duration(_)) => {
                return Err(Error::unsupported(format!("a parameter of type {} is not supported", array.data_type())));
            }
            _ => Self::typed(Some(array_value_to_string(array, row).map_err(Error::internal)?), array.data_type()),
        })
    }

    fn write(&self, number: usize, out: &mut Vec<Token>) {
        match self {
            Self::Unknown => out.push(Token::Placeholder(format!("${number}"))),
            Self::Null => out.push(Token::make_keyword("NULL")),
            Self::Text(text) => out.push(Token::SingleQuotedString(text.clone())),
            Self::Bytes(bytes) => out.push(Token::HexStringLiteral(hex::encode(bytes))),
            Self::Cast(value, data_type) => {
                out.extend([Token::make_keyword("CAST"), Token::LParen]);
                value.write(number, out);
                let ending = super::tokens::significant(tokenize(&format!("AS {})", type_name(data_type))).0);
                out.extend(ending.into_iter().map(|token| token.token));
            }
            Self::List(items) => {
                out.extend([Token::make_keyword("ARRAY"), Token::LBracket]);
                for (at, item) in items.iter().enumerate() {
                    out.extend((at > 0).then_some(Token::Comma));
                    item.write(number, out);
                }
                out.push(Token::RBracket);
            }
        }
    }
}

fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::List(item) => format!("{}[]", type_name(item.data_type())),
        other => sql_type_name(other),
    }
}

/// The decimal that holds all the digits, as for a literal, or else a double.
fn type_of(number: &str) -> DataType {
    let unsigned = number.trim().trim_start_matches(['-', '+']).trim_start_matches('0');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let is_plain = whole.chars().chain(fraction.chars()).all(|c| c.is_ascii_digit());
    match whole.len() + fraction.len() {
        digits @ 0..=38 if is_plain => DataType::Decimal128(digits.max(1) as u8, fraction.len() as i8),
        _ => DataType::Float64,
    }
}

/// For each token, the number of the parameter that it stands for.
fn numbers(tokens: &[TokenWithSpan]) -> Result<Vec<Option<usize>>> {
    let (mut unnumbered, mut has_numbered) = (0, false);
    let number = |token: &TokenWithSpan| {
        let Token::Placeholder(name) = &token.token else { return Ok(None) };
        let number = match name.as_str() {
            "?" => Some(unnumbered + 1).inspect(|next| unnumbered = *next),
            numbered => numbered[1..].parse().ok().inspect(|_| has_numbered = true),
        };
        let is_mixed = unnumbered > 0 && has_numbered;
        number.filter(|number| (1..=MAX_PARAMETERS).contains(number) && !is_mixed).map(Some).ok_or_else(|| {
            let message = format!("parameters must be either $1 to ${MAX_PARAMETERS}, or all ?");
            Error::invalid(message).at(position_of(token.span))
        })
    };
    tokens.iter().map(number).collect()
}

pub fn count_parameters(tokens: &[TokenWithSpan]) -> Result<usize> {
    Ok(numbers(tokens)?.into_iter().flatten().max().unwrap_or(0))
}

pub fn with_parameters(tokens: Vec<TokenWithSpan>, parameters: &[Parameter]) -> Result<Vec<TokenWithSpan>> {
    let numbers = numbers(&tokens)?;
    let wanted = numbers.iter().flatten().max().map_or(0, |last| *last);
    if wanted != parameters.len() {
        return Err(Error::invalid(format!("the statement has {wanted} parameters, and {} values", parameters.len())));
    }
    let (mut all, mut literal, mut bytes) = (Vec::with_capacity(tokens.len()), Vec::new(), 0);
    for (token, number) in tokens.into_iter().zip(numbers) {
        let Some(number) = number else {
            all.push(token);
            continue;
        };
        parameters[number - 1].write(number, &mut literal);
        for added in literal.drain(..) {
            bytes += size_of::<TokenWithSpan>();
            if let Token::SingleQuotedString(text) | Token::HexStringLiteral(text) = &added {
                bytes += text.len();
            }
            all.push(TokenWithSpan::new(added, token.span));
        }
        if bytes > MAX_EXPANDED_BYTES {
            return Err(Error::new(ErrorKind::TooLarge, "with its parameters, the statement takes more than 256 MiB"));
        }
    }
    Ok(all)
}

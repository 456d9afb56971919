//! Parses a view's text by the rules of its own dialect.

use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::dialect::{self, GenericDialect, SparkSqlDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use lakemoor_catalog::Dialect;
use lakemoor_core::{Error, Result};

use super::tokens;

/// How Hive and Spark cut text into tokens. The parser's own dialects for them know no backslash.
#[derive(Debug)]
struct HiveTokens;

impl dialect::Dialect for HiveTokens {
    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_'
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        letter == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }
}

pub(crate) fn parse_view(text: &str, dialect: Dialect) -> Result<Box<Query>> {
    let unreadable = |error: ParserError| Error::unsupported(format!("its {dialect:?} text cannot be parsed: {error}"));
    let rules: &dyn dialect::Dialect = if dialect == Dialect::Trino { &GenericDialect } else { &SparkSqlDialect };
    let spelling: &dyn dialect::Dialect = if dialect == Dialect::Trino { rules } else { &HiveTokens };
    let tokenize = |unescape| {
        Tokenizer::new(spelling, text)
            .with_unescape(unescape)
            .tokenize_with_location()
            .map_err(|error| unreadable(error.into()))
    };
    let mut all = tokens::significant(tokenize(true)?);
    if dialect != Dialect::Trino {
        check_literals(&tokenize(false)?)?;
        // In these dialects, double quotes hold text.
        for token in &mut all {
            if let Token::DoubleQuotedString(text) = &token.token {
                token.token = Token::SingleQuotedString(text.clone());
            }
        }
    } else {
        all = respell_trino(all);
    }
    tokens::check_size(&all)?;
    let mut parser = Parser::new(rules).with_recursion_limit(tokens::MAX_NESTING).with_tokens_with_locations(all);
    let query = parser.parse_query().map_err(unreadable)?;
    while parser.consume_token(&Token::SemiColon) {}
    parser.expect_token(&Token::EOF).map(|_| query).map_err(unreadable)
}

/// Trino stores `trim(BOTH FROM a)` and `a[1] "b"`, which the parser takes only as `trim(a)` and `a[1] AS "b"`.
fn respell_trino(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut all = Vec::<TokenWithSpan>::new();
    for token in tokens {
        match (all.last().map(|last| &last.token), &token.token) {
            (Some(Token::Word(last)), Token::Word(word))
                if (last.keyword, word.keyword) == (Keyword::BOTH, Keyword::FROM) =>
            {
                all.pop();
            }
            (Some(Token::RBracket), Token::Word(word)) if word.keyword == Keyword::NoKeyword => {
                all.extend([TokenWithSpan::wrap(Token::make_keyword("AS")), token])
            }
            _ => all.push(token),
        }
    }
    all
}

/// Refuses the literals of Spark and Hive that the tokenizer would read as something else.
fn check_literals(tokens: &[TokenWithSpan]) -> Result<()> {
    let ending = [TokenWithSpan::new_eof()];
    for (token, next) in tokens.iter().zip(tokens.iter().skip(1).chain(&ending)) {
        let is_misread = match (&token.token, &next.token) {
            // `1.5D` is no number with an alias, and `r'\d'` is no column with one.
            (Token::Number(..), Token::Word(_)) | (Token::Word(_), Token::SingleQuotedString(_))
                if token.span.end == next.span.start =>
            {
                !matches!(&token.token, Token::Word(word) if word.value.len() > 1)
            }
            (Token::SingleQuotedString(text) | Token::DoubleQuotedString(text), _) => {
                text.contains("''")
                    || text
                        .replace("\\\\", "")
                        .split('\\')
                        .skip(1)
                        .any(|rest| !rest.starts_with(['n', 't', 'r', '\'', '"']))
            }
            _ => false,
        };
        if is_misread {
            return Err(Error::unsupported(format!(
                "the literal {}{} is not supported in a view",
                token.token, next.token
            )));
        }
    }
    Ok(())
}

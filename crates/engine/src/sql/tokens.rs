//! Work on a statement's tokens, before it is parsed.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, TokenizerError};
use lakemoor_core::{Error, Result};

use super::dialect::Metered;
use super::{Name, name_parts};
use crate::errors::position_of;

/// The named arguments that `FOR VERSION AS OF` and `FOR TIMESTAMP AS OF` become.
pub(crate) const AS_OF_VERSION: &str = "as of version";
pub(crate) const AS_OF_TIMESTAMP: &str = "as of timestamp";

pub(super) const MAX_NESTING: usize = 200;
/// Each operator in a chain adds a level to its tree, and the planner recurses over it.
const MAX_CHAINED_OPERATORS: usize = 1000;

/// The tokens up to the first error, and that error.
pub(super) fn tokenize(text: &str) -> (Vec<TokenWithSpan>, Option<TokenizerError>) {
    let mut tokens = Vec::new();
    let error = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens).err();
    (tokens, error)
}

pub(super) fn significant(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens
}

pub(super) fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(Metered::for_tokens(tokens.len())).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens)
}

pub(super) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// The parser limits nesting, but builds chains such as `a + b + c` in a loop.
pub(super) fn check_size(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    // For each open bracket, and with those around it: the operators since the last comma, and the joins and unions.
    let mut open = vec![(0, 0)];
    for token in tokens {
        let depth = open.len() - 1;
        let (operators, links) = open[depth];
        let outer = open.iter().nth_back(1).map_or(0, |outer| outer.0);
        match (&token.token, keyword(&token.token)) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) => open.push((operators, links)),
            (Token::RParen | Token::RBrace, _) => open.truncate(depth.max(1)),
            // Subscripts chain too, as in `a[1][2]` and `INT[][]`.
            (Token::RBracket, _) => {
                open.truncate(depth.max(1));
                open[depth.max(1) - 1].0 += 1;
            }
            (Token::Comma, _) | (_, WHEN | THEN | WHERE) => open[depth].0 = outer,
            (_, UNION | EXCEPT | INTERSECT | JOIN) => open[depth] = (outer, links + 1),
            (_, AND | OR | IS | LIKE | ILIKE | IN | AT) => open[depth].0 += 1,
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Period | Token::Eq, _) => {}
            _ => open[depth].0 += 1,
        }
        if operators + links > MAX_CHAINED_OPERATORS || depth > MAX_NESTING {
            return Err(too_deep().at(position_of(token.span)));
        }
    }
    Ok(())
}

pub(super) fn too_deep() -> Error {
    Error::invalid(format!("the statement is too deep: the limits are {MAX_NESTING} levels of nesting and {MAX_CHAINED_OPERATORS} chained operators"))
        .hint("Use IN or VALUES for a long list, or split the statement.")
}

/// The parser has no `FOR VERSION AS OF`, so `t FOR VERSION AS OF x` becomes `t("as of version" => x)`.
pub(super) fn time_travel_to_arguments(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>, ParserError> {
    use Keyword::*;
    let clause = |tokens: [&TokenWithSpan; 4]| match tokens.map(|token| keyword(&token.token)) {
        [FOR, VERSION, AS, OF] => Some(AS_OF_VERSION),
        [FOR, TIMESTAMP | SYSTEM_TIME, AS, OF] => Some(AS_OF_TIMESTAMP),
        _ => None,
    };
    if !tokens.array_windows().any(|window: &[_; 4]| clause(window.each_ref()).is_some()) {
        return Ok(tokens);
    }
    let (mut source, mut rewritten) = (parser(tokens), Vec::<TokenWithSpan>::new());
    while source.peek_token_ref().token != Token::EOF {
        let Some(name) = clause(source.peek_tokens_ref()) else {
            rewritten.push(source.next_token());
            continue;
        };
        let [span, ..] = [(); 4].map(|()| source.next_token().span);
        let start = source.index();
        source.parse_expr()?;
        let added = |token| TokenWithSpan::new(token, span);
        let follows_arguments = rewritten.pop_if(|last| last.token == Token::RParen).is_some();
        rewritten.extend(
            [
                if follows_arguments { Token::Comma } else { Token::LParen },
                Token::make_word(name, Some('"')),
                Token::RArrow,
            ]
            .map(added),
        );
        rewritten.extend((start..source.index()).map(|index| source.token_at(index).clone()));
        rewritten.push(added(Token::RParen));
    }
    Ok(rewritten)
}

/// The tokenizer reads `1_000` as the number 1 with the alias `_000`.
pub(super) fn join_digit_groups(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.dedup_by(|next, number| {
        let Token::Number(digits, _) = &mut number.token else { return false };
        let more = match &next.token {
            _ if number.span.end != next.span.start => return false,
            Token::Word(word) if word.quote_style.is_none() && word.value.starts_with('_') => {
                word.value.replace('_', "")
            }
            Token::Number(fraction, _) => fraction.clone(),
            Token::Period => ".".to_owned(),
            _ => return false,
        };
        (*digits, number.span.end) = (format!("{digits}{more}"), next.span.end);
        true
    });
    tokens
}

/// The tables of a statement that may be unfinished, with their aliases.
pub(crate) fn tables_mentioned(text: &str) -> Vec<(Name, Option<String>)> {
    let mut source = parser(significant(tokenize(text).0));
    let (mut tables, mut in_from) = (Vec::new(), false);
    loop {
        let token = source.next_token().token;
        in_from = match (&token, keyword(&token)) {
            (Token::EOF, _) => return tables,
            (_, Keyword::FROM | Keyword::JOIN | Keyword::INTO) => true,
            (Token::Comma, _) => in_from,
            _ => false,
        };
        if in_from && let Ok(Some(name)) = source.maybe_parse(|source| source.parse_object_name(false)) {
            let alias = source.parse_optional_alias(RESERVED_FOR_TABLE_ALIAS).ok().flatten();
            tables.extend(name_parts(&name).map(|name| (name, alias.map(|alias| alias.value))));
        }
    }
}

//! Masks credentials in SQL text, for the history and the query log. What is not understood is masked.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use itertools::Itertools;
use lakemoor_core::options::{OptionSpec, OptionType, RawValue, normalize_key, parse_url};
use lakemoor_core::{MASK, is_sensitive_key, mask_urls, names};
use lakemoor_registry::{CatalogKind, SecretKind};

use super::parse::FIRST_WORDS;
use super::{KEYWORDS, Statement, TypedOption, parse, quote_name, quote_text};

/// One statement, as it may be shown or kept.
pub fn redact(text: &str) -> String {
    redact_parsed(text, parse(text).ok().as_ref())
}

/// `statement` is `None` if the text does not parse.
pub(crate) fn redact_parsed(text: &str, statement: Option<&Statement>) -> String {
    let when = |is_set: &bool, words| if *is_set { words } else { "" };
    match statement {
        Some(Statement::CreateSecret { name, or_replace, if_not_exists, options }) => {
            format!(
                "CREATE {}SECRET {}{} ({})",
                when(or_replace, "OR REPLACE "),
                when(if_not_exists, "IF NOT EXISTS "),
                quote_name(name),
                show_options(options, true)
            )
        }
        Some(Statement::Attach { location, name, if_not_exists, options }) => {
            let location = if !location.starts_with('/')
                && (location.contains('@')
                    || (is_sensitive_key(location) && location.contains('=') && !location.contains('?')))
            {
                MASK.into()
            } else if let Some((address, _)) = location.split_once('?').filter(|(address, _)| address.contains("://")) {
                // A password in the query may hold a space or a quote, where masking a URL within text would stop.
                format!("{}?{MASK}", mask_urls(address))
            } else {
                mask_urls(location)
            };
            format!(
                "ATTACH {}{} AS {} ({})",
                when(if_not_exists, "IF NOT EXISTS "),
                quote_text(&location),
                quote_name(name),
                show_options(options, false)
            )
        }
        // Other engines take credentials as settings.
        Some(Statement::Set { setting, value: Some(_) })
            if !["time_zone", "timezone", "pruning"].contains(&setting.as_str()) =>
        {
            format!("SET {} = '{MASK}'", quote_name(setting))
        }
        Some(Statement::CreateTable(create)) if create.properties.iter().any(|(key, _)| is_sensitive_key(key)) => {
            rewrite(text, mask_labelled_words)
        }
        None if may_hold_credentials(text) => rewrite(text, keep_only_vocabulary),
        _ => rewrite(text, mask_labelled_values),
    }
}

fn all_options() -> impl Iterator<Item = OptionSpec> {
    let secrets = SecretKind::ALL.iter().flat_map(|(_, kind)| kind.options());
    secrets.chain(CatalogKind::ALL.iter().flat_map(|(_, kind)| kind.options()))
}

fn is_type_name(word: &str) -> bool {
    SecretKind::named(word).is_ok() || CatalogKind::named(word).is_ok()
}

fn show_options(options: &[TypedOption], in_secret: bool) -> String {
    let show = |option: &TypedOption| {
        let key = normalize_key(&option.key);
        let kind = all_options().find(|spec| spec.is_named(&key)).map(|spec| spec.kind);
        let value = match (&option.value, kind) {
            (RawValue::One(value), _) if key == "type" && is_type_name(value.expose()) => value.expose().to_owned(),
            (_, None) if key != "type" => return format!("{MASK} '{MASK}'"),
            (_, None | Some(OptionType::Credential)) => quote_text(MASK),
            (RawValue::One(value), _) if key == "auth" && ["session_bearer", "sigv4"].contains(&value.expose()) => {
                quote_text(value.expose())
            }
            _ if in_secret || key == "auth" || key == "client_key" => quote_text(MASK),
            // A secret is named by a word. A string in its place is most likely the credential itself.
            (RawValue::One(value), _) if key == "secret" => {
                if option.is_quoted {
                    quote_text(MASK)
                } else {
                    quote_name(value.expose())
                }
            }
            (RawValue::One(value), Some(OptionType::Url)) if parse_url(value.expose()).is_err() => quote_text(MASK),
            (RawValue::One(value), _) => quote_text(&mask_urls(value.expose())),
            (RawValue::Many(items), _) => {
                format!("({})", items.iter().map(|item| quote_text(item.expose())).join(", "))
            }
        };
        format!("{} {value}", key.to_uppercase())
    };
    options.iter().map(show).join(", ")
}

/// The tokens with their text as it was typed, and whether that is all of the text.
fn tokens_of(text: &str) -> (Vec<Token>, bool) {
    let mut tokens = Vec::new();
    let is_whole =
        Tokenizer::new(&GenericDialect, text).with_unescape(false).tokenize_with_location_into_buf(&mut tokens).is_ok();
    (tokens.into_iter().map(|token| token.token).collect(), is_whole)
}

/// For text that does not parse. It is harmless only if it starts like a statement that takes no credentials,
/// and no such statement is run on into it.
pub(super) fn may_hold_credentials(text: &str) -> bool {
    let tokens = tokens_of(text).0;
    let words = tokens
        .iter()
        .filter_map(|token| if let Token::Word(word) = token { Some(word.value.as_str()) } else { None })
        .collect_vec();
    let is_near = |word: &str, wanted: &str| {
        names::nearest(word, [wanted]).is_some()
            && !word.eq_ignore_ascii_case("select")
            && !word.eq_ignore_ascii_case("detach")
    };
    let starts_harmlessly = match words.first().and_then(|first| names::nearest(first, FIRST_WORDS)) {
        Some("CREATE") => words.iter().take(5).any(|word| is_near(word, "table") || is_near(word, "schema")),
        Some(first) => first != "ATTACH",
        None => false,
    };
    let is_suspect = |word: &&str| {
        is_sensitive_key(word)
            || is_near(word, "attach")
            || is_near(word, "secret")
            || word.eq_ignore_ascii_case("create")
    };
    !starts_harmlessly || words.iter().skip(1).any(is_suspect)
}

/// `replace` gets each token and the last one before it that is not a space or `=`.
fn rewrite(text: &str, replace: fn(&Token, Option<&Token>) -> Option<String>) -> String {
    let (tokens, is_whole) = tokens_of(text);
    let (mut rewritten, mut previous, mut changed) = (String::new(), None, !is_whole);
    for token in &tokens {
        let replacement = replace(token, previous);
        changed |= replacement.is_some();
        rewritten += &replacement.unwrap_or_else(|| token.to_string());
        if !matches!(token, Token::Whitespace(_) | Token::Eq | Token::RArrow) {
            previous = Some(token);
        }
    }
    if changed { rewritten + if is_whole { "" } else { MASK } } else { text.to_owned() }
}

fn keep_only_vocabulary(token: &Token, previous: Option<&Token>) -> Option<String> {
    let follows_credential_key = matches!(previous, Some(Token::Word(key)) if is_sensitive_key(&key.value));
    let is_known = |word: &str| {
        KEYWORDS.contains(&&*word.to_uppercase())
            || is_type_name(word)
            || all_options().any(|spec| spec.is_named(&normalize_key(word)))
    };
    match token {
        Token::LParen
        | Token::RParen
        | Token::Comma
        | Token::Eq
        | Token::Whitespace(Whitespace::Space | Whitespace::Newline | Whitespace::Tab) => None,
        Token::Word(word) if word.quote_style.is_none() && is_known(&word.value) && !follows_credential_key => None,
        Token::SingleQuotedString(_) => Some(quote_text(MASK)),
        _ => Some(MASK.to_owned()),
    }
}

/// In a list of properties, a value need not be in single quotes.
fn mask_labelled_words(token: &Token, previous: Option<&Token>) -> Option<String> {
    let as_text =
        matches!(token, Token::Word(_) | Token::Number(..)).then(|| Token::SingleQuotedString(token.to_string()));
    mask_labelled_values(as_text.as_ref().unwrap_or(token), previous)
}

fn mask_labelled_values(token: &Token, previous: Option<&Token>) -> Option<String> {
    let is_labelled = match previous {
        Some(Token::Word(key)) => is_sensitive_key(&key.value),
        Some(Token::SingleQuotedString(key)) => is_sensitive_key(key),
        _ => false,
    };
    let text = token.to_string();
    match token {
        Token::SingleQuotedString(_) | Token::EscapedStringLiteral(_) | Token::DollarQuotedString(_) if is_labelled => {
            Some(quote_text(MASK))
        }
        // A statement may have been commented out.
        Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_))
            if is_sensitive_key(&text) =>
        {
            Some(format!("/* {MASK} */ "))
        }
        _ => text.contains("://").then(|| mask_urls(&text)).filter(|masked| *masked != text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_statement_keeps_its_credential_however_it_is_mistyped() {
        let statements = [
            "CREATE SECRET s ( TYPE bearer , TOKEN 'hunter2' )",
            "CREATE OR REPLACE SECRET s ( TYPE basic , USERNAME 'u' , PASSWORD hunter2 )",
            "ATTACH 'http://u:hunter2@h/x' AS c ( TYPE iceberg_rest , SECRET 'hunter2' )",
            "ATTACH 'lake' AS c ( TYPE sqlite , S3_SECRET_KEY = 'hunter2' )",
            "SELECT 1 CREATE SECRET s ( TYPE bearer , TOKEN 'hunter2' )",
            "CREATE SECRET s ( TYPE bearer , TOKEN 'hunter2 )",
            "SET s3_secret_access_key TO hunter2",
            "ATTACH 'host=db;password=hunter2' AS c ( TYPE jdbc , AUTH 'Bearer:hunter2' )",
            "hunter2",
        ];
        assert!(!redact("CREATE TABLE t (a INT) WITH (password = hunter2)").contains("hunter2"));
        for statement in statements {
            let words = statement.split(' ').collect_vec();
            let with = |position: usize, word: &str| {
                words.iter().enumerate().map(|(at, own)| if at == position { word } else { own }).join(" ")
            };
            let slips = (0..words.len())
                .filter(|at| !words[*at].contains("hunter2"))
                .flat_map(|at| [with(at, ""), with(at, &words[at][1..]), with(at, "x")]);
            for text in slips.chain([statement.to_owned()]) {
                let error = parse(&text).err().map(|error| error.to_string()).unwrap_or_default();
                assert!(
                    !redact(&text).contains("hunter2") && !error.contains("hunter2"),
                    "{text} -> {} ({error})",
                    redact(&text)
                );
            }
        }
    }

    #[test]
    fn ordinary_statements_stay_as_they_were_typed() {
        for text in
            ["SELECT 'it''s' -- why\nFROM \"t\"", "SELEC a FROM t WHERE b = 'x'", "CREATE TABLE t (a INT,, b INT)"]
        {
            assert_eq!(redact(text), text);
        }
        assert_eq!(
            redact("attach 'http://h' as c (type iceberg_rest, secret tok)"),
            "ATTACH 'http://h' AS c (TYPE iceberg_rest, SECRET tok)"
        );
        assert_eq!(
            redact("CREATE TABLE t (a INT) WITH ('s3.secret-key' = 'x')"),
            "CREATE TABLE t (a INT) WITH ('s3.secret-key' = '***')"
        );
    }
}

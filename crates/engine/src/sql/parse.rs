//! Parses one statement. Ours are read here, and queries are left to sqlparser.

use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakemoor_core::options::RawValue;
use lakemoor_core::{Error, Position, Result, SecretString, names};

use super::dialect::Metered;
use super::redact::may_hold_credentials;
use super::tokens::{self, keyword};
use super::{Name, Parameter, Statement, TypedOption, name_parts, with_parameters};
use crate::errors::position_of;

pub(super) const FIRST_WORDS: [&str; 13] = [
    "SELECT", "WITH", "FROM", "VALUES", "EXPLAIN", "INSERT", "DROP", "DETACH", "SHOW", "DESCRIBE", "USE", "CREATE",
    "ATTACH",
];

/// Our own error, or one of sqlparser's, whose message may quote the statement.
pub(super) enum Failure {
    Syntax(ParserError),
    Other(Error),
}

pub(super) type Parsed<T> = Result<T, Failure>;

impl From<ParserError> for Failure {
    fn from(error: ParserError) -> Self {
        Self::Syntax(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// A statement's tokens without spaces and comments, if it is within the limits of depth.
pub fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    let (tokens, error) = tokens::tokenize(text);
    error.map_or(Ok(()), |error| Err(syntax_error(&error.to_string(), text)))?;
    let tokens = tokens::join_digit_groups(tokens::significant(tokens));
    tokens::check_size(&tokens).map(|()| tokens)
}

/// `None` unless they are one query.
pub fn parse_query(tokens: Vec<TokenWithSpan>) -> Option<Box<ast::Query>> {
    let mut parser = tokens::parser(tokens);
    parser.parse_query().ok().filter(|_| parser.peek_token_ref().token == Token::EOF && Metered::check().is_ok())
}

pub(crate) fn parse(text: &str) -> Result<Statement> {
    parse_with(text, &[])
}

pub(crate) fn parse_with(text: &str, parameters: &[Parameter]) -> Result<Statement> {
    let parse = || {
        let tokens = with_parameters(tokens(text)?, parameters)?;
        let mut parser = Grammar(tokens::parser(tokens::time_travel_to_arguments(tokens)?));
        let statement = parser.statement()?;
        Metered::check()?;
        while parser.0.consume_token(&Token::SemiColon) {}
        parser.expect(parser.0.peek_token_ref().token == Token::EOF, "the end of the statement")?;
        Ok(statement)
    };
    parse().map_err(|failure| match failure {
        Failure::Other(error) => error,
        Failure::Syntax(ParserError::RecursionLimitExceeded) => tokens::too_deep(),
        Failure::Syntax(ParserError::ParserError(message) | ParserError::TokenizerError(message)) => {
            syntax_error(&message, text)
        }
    })
}

pub(crate) fn parse_type_name(text: &str) -> Result<ast::DataType> {
    let mut parser = tokens::parser(tokens::tokenize(text).0);
    let parsed = parser.parse_data_type().ok().filter(|_| parser.peek_token_ref().token == Token::EOF);
    parsed.ok_or_else(|| Error::invalid(format!("'{text}' is not a type")))
}

fn syntax_error(message: &str, text: &str) -> Error {
    let located = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Position { line: line.parse().ok()?, column: column.parse().ok()? }))
    });
    let end = Position {
        line: text.lines().count().max(1),
        column: text.lines().last().map_or(0, |line| line.chars().count()) + 1,
    };
    let (mut message, position) = located.unwrap_or((message, end));
    if may_hold_credentials(text) {
        message = message.split(", found").next().unwrap_or_default();
    }
    let message = message
        .replacen("Expected: ", "expected ", 1)
        .replacen("found: EOF", "found the end", 1)
        .replacen("found: ", "found ", 1);
    Error::invalid(format!("syntax error: {message}")).at(Some(position))
}

pub(super) struct Grammar(pub Parser<'static>);

impl Grammar {
    pub fn expect(&self, found: bool, what: &str) -> Parsed<()> {
        if found { Ok(()) } else { Ok(self.0.expected(what, self.0.peek_token())?) }
    }

    pub fn position(&self) -> Option<Position> {
        position_of(self.0.peek_token_ref().span)
    }

    /// Takes these words, if they come next. They need not be keywords of sqlparser's.
    pub fn words(&mut self, words: &str) -> bool {
        let is_at = |(ahead, wanted): (usize, &str)| matches!(&self.0.peek_nth_token_ref(ahead).token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted));
        let found = words.split(' ').enumerate().all(is_at);
        words.split(' ').filter(|_| found).for_each(|_| self.0.advance_token());
        found
    }

    pub fn name(&mut self) -> Parsed<Name> {
        Ok(name_parts(&self.0.parse_object_name(false)?)?)
    }

    /// A string here would most likely be a credential in the wrong place.
    pub fn identifier(&mut self) -> Parsed<String> {
        self.expect(matches!(&self.0.peek_token_ref().token, Token::Word(word) if !word.value.is_empty()), "a name")?;
        Ok(self.0.parse_identifier()?.value)
    }

    pub fn text(&mut self, what: &str) -> Parsed<String> {
        self.expect(matches!(self.0.peek_token_ref().token, Token::SingleQuotedString(_)), what)?;
        Ok(self.0.parse_literal_string()?)
    }

    /// `(item, item, ...)`. A comma may follow the last.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.0.expect_token(&Token::LParen)?;
        self.list_until(&Token::RParen, &mut item)
    }

    fn list_until<T>(&mut self, end: &Token, item: &mut impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.0.consume_token(end) {
            items.push(item(self)?);
            let goes_on = self.0.consume_token(&Token::Comma) || self.0.peek_token_ref().token == *end;
            self.expect(goes_on, &format!("a comma or {end}"))?;
        }
        Ok(items)
    }

    fn statement(&mut self) -> Parsed<Statement> {
        let first = self.0.peek_token().token;
        Ok(match keyword(&first) {
            _ if first == Token::LParen => Statement::Query(self.0.parse_query()?),
            SELECT | WITH | FROM | VALUES => Statement::Query(self.0.parse_query()?),
            EXPLAIN => Statement::Explain { explain: Box::new(self.0.parse_statement()?) },
            INSERT => match self.0.parse_statement()? {
                ast::Statement::Insert(insert) => Statement::Insert(Box::new(insert)),
                _ => return Err(self.unsupported("this INSERT")),
            },
            _ if self.words("COPY") => self.copy()?,
            _ if self.words("CREATE") => self.create()?,
            _ if self.words("DROP") => self.drop()?,
            _ if self.words("SHOW") => self.show()?,
            _ if self.words("ATTACH") => self.attach()?,
            _ if self.words("DETACH") => {
                Statement::Detach { if_exists: self.words("IF EXISTS"), name: self.identifier()? }
            }
            _ if self.words("DESCRIBE") || self.words("DESC") => self.describe()?,
            _ if self.words("REFRESH CATALOG") => Statement::Refresh {
                catalog: self.identifier()?,
                schemas: if self.words("SCHEMAS") { self.list(Self::name)? } else { Vec::new() },
            },
            _ if self.words("TEST CATALOG") => Statement::TestCatalog(self.identifier()?),
            _ if self.words("USE") => self.use_schema()?,
            _ if self.words("RESET") => Statement::Set { setting: self.setting()?, value: None },
            _ if self.words("SET") => {
                let setting = self.setting()?;
                let _ = self.0.consume_token(&Token::Eq) || self.words("TO");
                Statement::Set {
                    setting,
                    value: if self.words("DEFAULT") { None } else { Some(self.value()?.expose().to_owned()) },
                }
            }
            UPDATE | DELETE | MERGE | ALTER | TRUNCATE | CALL | GRANT | REVOKE | BEGIN | START | COMMIT | ROLLBACK
            | PREPARE | EXECUTE | COMMENT | ANALYZE | DECLARE | FETCH | LISTEN | NOTIFY => {
                return Err(self.unsupported(&first.to_string().to_uppercase()));
            }
            // The word is not quoted: it may be a pasted credential.
            _ => {
                let error = Error::invalid("syntax error: this is not the start of a statement").at(self.position());
                let near = names::nearest(&first.to_string(), FIRST_WORDS);
                return Err(near
                    .into_iter()
                    .fold(error, |error, near| error.hint(format!("Did you mean {near}?")))
                    .into());
            }
        })
    }

    pub fn unsupported(&self, what: &str) -> Failure {
        Error::unsupported(format!("{what} is not supported")).at(self.position()).into()
    }

    /// Refuses by name a kind of object that we do not have.
    fn unknown_object(&self, verb: &str, expected: &str) -> Parsed<Statement> {
        match keyword(&self.0.peek_token_ref().token) {
            ROW => Err(self.unsupported(&format!("{verb} ROW FILTER"))),
            COLUMN => Err(self.unsupported(&format!("{verb} COLUMN MASK"))),
            kind @ (VIEW | MATERIALIZED | EXTERNAL | FUNCTION | INDEX | ROLE | MACRO | SEQUENCE | DATABASE) => {
                Err(self.unsupported(&format!("{verb} {kind:?}")))
            }
            _ => Ok(self.0.expected(expected, self.0.peek_token())?),
        }
    }

    fn create(&mut self) -> Parsed<Statement> {
        let or_replace = self.words("OR REPLACE");
        let temporary = self.words("TEMPORARY") || self.words("TEMP");
        if self.words("SECRET") {
            Ok(Statement::CreateSecret {
                or_replace,
                if_not_exists: self.words("IF NOT EXISTS"),
                name: self.identifier()?,
                options: self.options()?,
            })
        } else if self.words("TABLE") {
            Ok(Statement::CreateTable(Box::new(self.create_table(temporary, or_replace)?)))
        } else if !or_replace && !temporary && (self.words("SCHEMA") || self.words("NAMESPACE")) {
            let (if_not_exists, name) = (self.words("IF NOT EXISTS"), self.name()?);
            let mut location = self.words("LOCATION").then(|| self.text("a location in single quotes")).transpose()?;
            for (key, value) in if self.words("WITH") { self.properties()? } else { Vec::new() } {
                if !key.eq_ignore_ascii_case("location") {
                    return Err(Error::invalid(format!("unknown schema property \"{key}\""))
                        .hint("The only one is location.")
                        .into());
                }
                location = Some(value);
            }
            Ok(Statement::CreateSchema { name, if_not_exists, location })
        } else {
            self.unknown_object("CREATE", "TABLE, SCHEMA or SECRET")
        }
    }

    fn copy(&mut self) -> Parsed<Statement> {
        let query = if self.0.consume_token(&Token::LParen) {
            let query = self.0.parse_query()?;
            self.0.expect_token(&Token::RParen).map(|_| query)?
        } else {
            let name: Vec<_> = self.name()?.iter().map(|part| super::quote_name(part)).collect();
            tokens::parser(tokens::tokenize(&format!("SELECT * FROM {}", name.join("."))).0).parse_query()?
        };
        if self.words("FROM") {
            return Err(Error::unsupported("COPY ... FROM is not supported")
                .hint("Write INSERT INTO t SELECT * FROM read_csv('...').")
                .into());
        }
        self.0.expect_keyword_is(Keyword::TO)?;
        if self.words("STDOUT") {
            return Err(self.unsupported("COPY ... TO STDOUT"));
        }
        let location = self.text("a file's location in single quotes")?;
        let has_options = self.words("WITH") || self.0.peek_token_ref().token == Token::LParen;
        Ok(Statement::Copy { query, location, options: if has_options { self.options()? } else { Vec::new() } })
    }

    fn drop(&mut self) -> Parsed<Statement> {
        if self.words("SECRET") {
            Ok(Statement::DropSecret { if_exists: self.words("IF EXISTS"), name: self.identifier()? })
        } else if self.words("TABLE") {
            Ok(Statement::DropTable {
                if_exists: self.words("IF EXISTS"),
                name: self.name()?,
                purge: self.words("PURGE"),
            })
        } else if self.words("SCHEMA") || self.words("NAMESPACE") {
            Ok(Statement::DropSchema {
                if_exists: self.words("IF EXISTS"),
                name: self.name()?,
                cascade: !self.words("RESTRICT") && self.words("CASCADE"),
            })
        } else {
            self.unknown_object("DROP", "TABLE, SCHEMA or SECRET")
        }
    }

    fn show(&mut self) -> Parsed<Statement> {
        if self.words("SECRETS") {
            Ok(Statement::ShowSecrets)
        } else if self.words("CATALOGS") || self.words("DATABASES") {
            Ok(Statement::ShowCatalogs)
        } else if self.words("SCHEMAS") || self.words("NAMESPACES") {
            Ok(Statement::ShowSchemas {
                catalog: (self.words("FROM") || self.words("IN")).then(|| self.identifier()).transpose()?,
            })
        } else if self.words("TABLES") {
            Ok(Statement::ShowTables {
                schema: if self.words("FROM") || self.words("IN") { self.name()? } else { Vec::new() },
            })
        } else if self.words("GRANTS") {
            Err(self.unsupported("SHOW GRANTS"))
        } else if self.words("CREATE TABLE") {
            Ok(Statement::ShowCreateTable(self.name()?))
        } else if self.words("COLUMNS FROM") || self.words("COLUMNS IN") {
            Ok(Statement::Describe(self.name()?))
        } else {
            Ok(Statement::Show { setting: self.setting()? })
        }
    }

    fn describe(&mut self) -> Parsed<Statement> {
        if matches!(keyword(&self.0.peek_token_ref().token), SELECT | WITH | FROM | VALUES) {
            return Ok(Statement::DescribeQuery(self.0.parse_query()?));
        }
        self.words("TABLE");
        Ok(Statement::Describe(self.name()?))
    }

    fn use_schema(&mut self) -> Parsed<Statement> {
        let names_kind = matches!(self.0.peek_nth_token_ref(1).token, Token::Word(_));
        if names_kind && self.words("CATALOG") {
            return Ok(Statement::UseCatalog(self.identifier()?));
        }
        let _ = names_kind && self.words("SCHEMA");
        Ok(Statement::Use(self.name()?))
    }

    fn attach(&mut self) -> Parsed<Statement> {
        let _ = self.words("DATABASE") || self.words("CATALOG");
        let (if_not_exists, location) =
            (self.words("IF NOT EXISTS"), self.text("the catalog's location in single quotes")?);
        self.0.expect_keyword_is(Keyword::AS)?;
        Ok(Statement::Attach { location, if_not_exists, name: self.identifier()?, options: self.options()? })
    }

    fn setting(&mut self) -> Parsed<String> {
        Ok(if self.words("TIME ZONE") { "time_zone".to_owned() } else { self.name()?.join(".").to_lowercase() })
    }

    /// `(KEY value, KEY = value, FLAG, ...)`
    fn options(&mut self) -> Parsed<Vec<TypedOption>> {
        self.expect(self.0.peek_token_ref().token == Token::LParen, "options in brackets, starting with TYPE")?;
        self.list(|this| {
            let (position, key) = (this.position(), this.key()?);
            let has_equals = this.0.consume_token(&Token::Eq);
            let next = this.0.peek_token().token;
            let value = match next {
                Token::Comma | Token::RParen
                    if !has_equals
                        && ["read_only", "vended_credentials", "header", "array", "escape_formulas"]
                            .contains(&&*lakemoor_core::options::normalize_key(&key)) =>
                {
                    RawValue::One("true".into())
                }
                Token::LParen => RawValue::Many(this.list(Self::value)?),
                Token::LBracket => {
                    this.0.advance_token();
                    RawValue::Many(this.list_until(&Token::RBracket, &mut Self::value)?)
                }
                _ => RawValue::One(this.value()?),
            };
            Ok(TypedOption { key, value, is_quoted: !matches!(next, Token::Word(_)), position })
        })
    }

    /// `('key' = 'value', key = value, ...)`
    pub fn properties(&mut self) -> Parsed<Vec<(String, String)>> {
        self.list(|this| {
            let key = this.key()?;
            this.0.expect_token(&Token::Eq)?;
            Ok((key, this.value()?.expose().to_owned()))
        })
    }

    /// A string, or words joined by hyphens and dots.
    fn key(&mut self) -> Parsed<String> {
        if let Token::SingleQuotedString(_) = self.0.peek_token_ref().token {
            return self.text("a key");
        }
        let mut key = self.identifier()?;
        while let [joint @ (Token::Minus | Token::Period), Token::Word(word)] = self.0.peek_tokens() {
            key += &format!("{joint}{}", word.value);
            self.0.advance_token();
            self.0.advance_token();
        }
        Ok(key)
    }

    fn value(&mut self) -> Parsed<SecretString> {
        let value = match &self.0.peek_token_ref().token {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) | Token::Number(text, _) => {
                Some(text.as_str().into())
            }
            Token::DollarQuotedString(quoted) => Some(quoted.value.as_str().into()),
            Token::Word(word) => Some(word.value.as_str().into()),
            _ => None,
        };
        self.expect(value.is_some(), "a value")?;
        self.0.advance_token();
        Ok(value.unwrap_or_else(|| "".into()))
    }
}

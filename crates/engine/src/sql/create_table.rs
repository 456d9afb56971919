//! The grammar of `CREATE TABLE`.

use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use iceberg::spec::Transform;
use lakemoor_core::Error;

use super::Name;
use super::parse::{Grammar, Parsed};
use super::tokens::keyword;

const TRANSFORMS: [&str; 8] = ["year", "month", "day", "hour", "bucket", "truncate", "identity", "void"];

pub(crate) struct CreateTable {
    pub name: Name,
    pub temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub partitioning: Vec<PartitionBy>,
    pub properties: Vec<(String, String)>,
    pub query: Option<Box<ast::Query>>,
}

pub(crate) struct ColumnDefinition {
    pub name: String,
    pub type_name: TypeName,
    pub required: bool,
    pub default: Option<ast::Expr>,
    pub comment: Option<String>,
}

pub(crate) enum TypeName {
    Plain(ast::DataType),
    List(Box<TypeName>),
    Map(Box<[TypeName; 2]>),
    Struct(Vec<ColumnDefinition>),
}

pub(crate) struct PartitionBy {
    pub column: Name,
    pub transform: Transform,
}

impl Grammar {
    pub(super) fn create_table(&mut self, temporary: bool, or_replace: bool) -> Parsed<CreateTable> {
        let (if_not_exists, name) = (self.words("IF NOT EXISTS"), self.name()?);
        let columns =
            if self.0.peek_token_ref().token == Token::LParen { self.list(Self::column)? } else { Vec::new() };
        let (mut partitioning, mut properties) = (Vec::new(), Vec::new());
        loop {
            if self.words("PARTITIONED BY") || self.words("PARTITION BY") {
                partitioning.extend(self.list(Self::partition_by)?);
            } else if self.words("WITH") || self.words("TBLPROPERTIES") {
                properties.extend(self.properties()?);
            } else if self.words("LOCATION") {
                properties.push(("location".to_owned(), self.text("a location in single quotes")?));
            } else if self.words("COMMENT") {
                properties.push(("comment".to_owned(), self.text("a comment in single quotes")?));
            } else if !self.words("USING ICEBERG") {
                break;
            }
        }
        let query = self.words("AS").then(|| self.0.parse_query()).transpose()?;
        self.expect(query.is_some() || !columns.is_empty(), "a list of columns, or AS and a query")?;
        Ok(CreateTable { name, temporary, or_replace, if_not_exists, columns, partitioning, properties, query })
    }

    fn column(&mut self) -> Parsed<ColumnDefinition> {
        self.refuse_constraint()?;
        let name = self.identifier()?;
        let _ = self.0.consume_token(&Token::Colon);
        let mut column =
            ColumnDefinition { name, type_name: self.type_name()?, required: false, default: None, comment: None };
        loop {
            if self.words("NOT NULL") {
                column.required = true;
            } else if self.words("DEFAULT") {
                // Higher than NOT, so that a NOT NULL after it is not taken for a part of it.
                column.default = Some(self.0.parse_subexpr(25)?);
            } else if self.words("COMMENT") {
                column.comment = Some(self.text("a comment in single quotes")?);
            } else if !self.words("NULL") {
                return self.refuse_constraint().map(|()| column);
            }
        }
    }

    fn refuse_constraint(&self) -> Parsed<()> {
        use Keyword::{CHECK, CONSTRAINT, FOREIGN, PRIMARY, REFERENCES, UNIQUE};
        match keyword(&self.0.peek_token_ref().token) {
            kind @ (PRIMARY | UNIQUE | CHECK | FOREIGN | REFERENCES | CONSTRAINT) => {
                let error =
                    Error::unsupported(format!("{kind:?} is not supported: Iceberg tables cannot enforce constraints"))
                        .at(self.position());
                Err(error.hint("Only NOT NULL is enforced.").into())
            }
            _ => Ok(()),
        }
    }

    /// Nested types may be written with round or angle brackets, and a list also as `T[]`.
    fn type_name(&mut self) -> Parsed<TypeName> {
        self.nested_type(&mut false)
    }

    /// `closed` says that `>>` has ended this type and the one around it.
    fn nested_type(&mut self, closed: &mut bool) -> Parsed<TypeName> {
        let mut name = if self.words("STRUCT") || self.words("ROW") {
            let member = |this: &mut Self, closed: &mut bool| {
                let name = this.identifier()?;
                let _ = this.0.consume_token(&Token::Colon);
                let type_name = this.nested_type(closed)?;
                Ok(ColumnDefinition {
                    name,
                    type_name,
                    required: !*closed && this.words("NOT NULL"),
                    default: None,
                    comment: None,
                })
            };
            TypeName::Struct(self.type_arguments(closed, member)?)
        } else if self.words("MAP") {
            let pair = self.type_arguments(closed, Self::nested_type)?.try_into();
            TypeName::Map(Box::new(
                pair.map_err(|_| Error::invalid("MAP takes a key type and a value type").at(self.position()))?,
            ))
        } else if self.words("ARRAY") || self.words("LIST") {
            let element: Result<[_; 1], _> = self.type_arguments(closed, Self::nested_type)?.try_into();
            let [element] = element.map_err(|_| Error::invalid("ARRAY takes one type").at(self.position()))?;
            TypeName::List(Box::new(element))
        } else {
            plain(self.0.parse_data_type()?)
        };
        while !*closed && self.0.consume_tokens(&[Token::LBracket, Token::RBracket]) {
            name = TypeName::List(Box::new(name));
        }
        Ok(name)
    }

    fn type_arguments<T>(
        &mut self,
        closed: &mut bool,
        item: impl Fn(&mut Self, &mut bool) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        if !self.0.consume_token(&Token::Lt) {
            return self.list(|this| item(this, &mut false));
        }
        let mut items = Vec::new();
        loop {
            let mut closed_within = false;
            items.push(item(self, &mut closed_within)?);
            *closed = !closed_within && self.0.consume_token(&Token::ShiftRight);
            if closed_within || *closed || self.0.consume_token(&Token::Gt) {
                return Ok(items);
            }
            self.0.expect_token(&Token::Comma)?;
        }
    }

    /// `c`, `day(c)`, `bucket(8, c)` or `bucket(c, 8)`.
    fn partition_by(&mut self) -> Parsed<PartitionBy> {
        let (position, name) = (self.position(), self.name()?);
        if self.0.peek_token_ref().token != Token::LParen {
            return Ok(PartitionBy { column: name, transform: Transform::Identity });
        }
        let (mut columns, mut numbers) = (Vec::new(), Vec::new());
        self.list(|this| match this.0.peek_token_ref().token {
            Token::Number(..) => Ok(this.0.parse_literal_uint().map(|number| numbers.push(number))?),
            _ => this.name().map(|column| columns.push(column)),
        })?;
        let function = name.join(".").to_lowercase();
        let invalid = |message: String| Error::invalid(message).at(position);
        let transform = match (function.trim_end_matches('s'), &numbers[..], columns.len()) {
            ("bucket", [count @ 1..=0x7fff_ffff], 1) => Transform::Bucket(*count as u32),
            ("truncate", [width @ 1..=0x7fff_ffff], 1) => Transform::Truncate(*width as u32),
            ("bucket" | "truncate", ..) => {
                return Err(invalid(format!(
                    "{function} takes a positive number and a column, as in {function}(8, id)"
                ))
                .into());
            }
            (known, [], 1) if TRANSFORMS.contains(&known) => known.parse().map_err(Error::internal)?,
            (known, ..) if TRANSFORMS.contains(&known) => {
                return Err(invalid(format!("{function} takes one column")).into());
            }
            _ => {
                let error = invalid(format!("unknown partition transform {function}")).suggest(&function, TRANSFORMS);
                return Err(error.hint(format!("The transforms are: {}.", TRANSFORMS.join(", "))).into());
            }
        };
        Ok(PartitionBy { column: columns.remove(0), transform })
    }
}

/// sqlparser reads the `[]` after a plain type itself.
fn plain(data_type: ast::DataType) -> TypeName {
    match data_type {
        ast::DataType::Array(ast::ArrayElemTypeDef::SquareBracket(element, None)) => {
            TypeName::List(Box::new(plain(*element)))
        }
        other => TypeName::Plain(other),
    }
}

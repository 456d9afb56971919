//! The names that one `SELECT` can see.

use datafusion::sql::sqlparser::ast::{Ident, ObjectName, ObjectNamePart};
use itertools::Itertools;
use lakemoor_core::{Result, names};

use crate::errors::position_of;

#[derive(Default)]
pub(super) struct Scope {
    pub relations: Vec<Relation>,
    /// The names in the select list.
    pub outputs: Vec<String>,
    /// In `ORDER BY`, the select list comes before the tables.
    pub outputs_first: bool,
}

pub(super) struct Relation {
    /// What DataFusion knows it as. A subquery without an alias has none.
    pub name: String,
    /// Any ending of this names it: its alias alone, or else its catalog, schema and name.
    pub path: Vec<String>,
    pub columns: Vec<String>,
}

impl Scope {
    pub fn relation(&self, qualifier: &[Ident]) -> Result<Option<&Relation>> {
        let wanted = qualifier.iter().map(|part| &part.value).join(".");
        let endings = self.relations.iter().flat_map(|relation| {
            (0..relation.path.len()).map(move |start| (relation.path[start..].join("."), relation))
        });
        let endings = endings.collect_vec();
        let Some((ending, relation)) = names::find("table", &wanted, &endings, |(ending, _)| ending)? else {
            return Ok(None);
        };
        if endings.iter().filter(|(other, _)| other == ending).count() > 1 {
            return Err(lakemoor_core::Error::invalid(format!("table \"{wanted}\" is ambiguous"))
                .hint("Give each table an alias.")
                .at(position_of(qualifier[0].span)));
        }
        Ok(Some(relation))
    }

    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.relations.iter().flat_map(|relation| &relation.columns)
    }

    /// Respells a bare name, and returns whether this scope has it.
    pub fn respell(&self, name: &mut Ident, with_outputs: bool) -> Result<bool> {
        let outputs = if with_outputs { &self.outputs[..] } else { &[] };
        Ok((self.outputs_first && respell(name, outputs)?) || respell(name, self.columns())? || respell(name, outputs)?)
    }
}

/// Gives `name` the spelling of the column that it matches, and returns whether there is one.
pub(super) fn respell<'a>(name: &mut Ident, columns: impl IntoIterator<Item = &'a String>) -> Result<bool> {
    let found = names::find("column", &name.value, columns, |column| *column)
        .map_err(|error| error.at(position_of(name.span)))?;
    if let Some(column) = found {
        name.value.clone_from(column);
        name.quote_style = Some('"');
    }
    Ok(found.is_some())
}

pub(super) fn last_part(name: &mut ObjectName) -> Option<&mut Ident> {
    if let ObjectNamePart::Identifier(part) = name.0.last_mut()? { Some(part) } else { None }
}

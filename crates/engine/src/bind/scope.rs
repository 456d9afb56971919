//! The names that one `SELECT` can see.

use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, ObjectNamePart};
use itertools::Itertools;
use lakemoor_core::{Error, Result, names};

use super::exact;
use crate::errors::position_of;

#[derive(Default)]
pub(super) struct Scope {
    pub relations: Vec<Relation>,
    /// What `*` gives, and what a bare name can mean.
    pub visible: Vec<Visible>,
    /// The names in the select list.
    pub outputs: Vec<String>,
    /// The select list's expressions, with their names.
    pub computed: Vec<(Expr, String)>,
    /// Whether `ORDER BY` can reach columns that are not in the select list.
    pub is_ungrouped: bool,
}

pub(super) struct Relation {
    /// What DataFusion knows it as.
    pub name: String,
    /// Any ending of this names it: its alias alone, or else its catalog, schema and name.
    pub path: Vec<String>,
    pub columns: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Visible {
    pub name: String,
    /// The column with its table, or for `USING`, whichever side has a value.
    pub value: Expr,
    /// It stands for a column on each side of a join, so DataFusion would find its bare name ambiguous.
    pub is_merged: bool,
}

impl Scope {
    pub fn add(&mut self, relation: Relation) {
        let visible = |name: &String| Visible {
            name: name.clone(),
            value: Expr::CompoundIdentifier(vec![exact(&relation.name), exact(name)]),
            is_merged: false,
        };
        self.visible.extend(relation.columns.iter().map(visible));
        self.relations.push(relation);
    }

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
            return Err(Error::invalid(format!("table \"{wanted}\" is ambiguous"))
                .hint("Give each table an alias.")
                .at(position_of(qualifier[0].span)));
        }
        Ok(Some(relation))
    }

    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.visible.iter().map(|column| &column.name)
    }

    /// Respells a bare name, and returns the column that it means.
    pub fn column(&self, name: &mut Ident) -> Result<Option<&Visible>> {
        if !respell(name, self.columns())? {
            return Ok(None);
        }
        self.visible.iter().filter(|column| column.name == name.value).at_most_one().map_err(|several| {
            let several = several.map(|column| column.value.to_string().replace('"', "")).join(" and ");
            Error::invalid(format!("column \"{}\" is ambiguous: it matches {several}", name.value))
                .hint("Put its table in front.")
                .at(position_of(name.span))
        })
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

//! DuckDB's `* EXCLUDE (..) REPLACE (..) RENAME (..)` and `ORDER BY ALL`, written out once the columns are known.

use basalt_column::same_name;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, OrderBy, OrderByExpr, OrderByKind, RenameSelectItem,
    SelectItem, WildcardAdditionalOptions as Options,
};

use super::{build, located, normalised, using::Column};
use crate::{Error, Result};

/// Those of a `*` that has any of the three clauses.
pub(super) fn options(item: &SelectItem) -> Option<&Options> {
    let (SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options)) = item else {
        return None;
    };
    let Options { opt_exclude, opt_replace, opt_rename, .. } = options;
    (opt_exclude.is_some() || opt_replace.is_some() || opt_rename.is_some()).then_some(options)
}

/// What is left of the columns of a `*`.
pub(super) fn apply(options: &Options, mut columns: Vec<Column>) -> Result<Vec<Column>> {
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    for name in excluded {
        let places = places(&columns, name, "EXCLUDE")?;
        places.into_iter().rev().for_each(|place| _ = columns.remove(place));
    }
    let renamed = match &options.opt_rename {
        Some(RenameSelectItem::Single(pair)) => std::slice::from_ref(pair),
        Some(RenameSelectItem::Multiple(pairs)) => pairs,
        None => &[],
    };
    // Each clause names the columns as they were.
    let mut changed = columns.clone();
    for element in options.opt_replace.iter().flat_map(|replace| &replace.items) {
        changed[only_place(&columns, &element.column_name, "REPLACE")?].value = element.expr.clone();
    }
    for pair in renamed {
        changed[only_place(&columns, &pair.ident, "RENAME")?].name = normalised(&pair.alias);
    }
    Ok(changed)
}

/// Of the columns that `name` or `table.name` can mean: at least one.
fn places(columns: &[Column], name: &ObjectName, clause: &str) -> Result<Vec<usize>> {
    let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).map(normalised).collect();
    let matching = |same: fn(&str, &str) -> bool| {
        let is_meant = |column: &Column| match (&parts[..], &column.value) {
            ([name], _) => same(name, &column.name),
            ([table, name], Expr::CompoundIdentifier(own)) => {
                *table == own[0].value && same(name, &column.name)
            }
            _ => false,
        };
        let places: Vec<_> = (0..columns.len()).filter(|&place| is_meant(&columns[place])).collect();
        (!places.is_empty()).then_some(places)
    };
    let missing =
        || located(Error::new(format!("{clause} names {name}, which is not a column of the *")), name);
    matching(|a, b| a == b).or_else(|| matching(same_name)).ok_or_else(missing)
}

fn only_place(columns: &[Column], name: &Ident, clause: &str) -> Result<usize> {
    let name = ObjectName::from(name.clone());
    match places(columns, &name, clause)?[..] {
        [place] => Ok(place),
        _ => Err(located(Error::new(format!("{clause} names {name}, which the * has twice")), &name)),
    }
}

/// Makes `ORDER BY ALL` the positions of a result's columns.
pub(super) fn order_by_all(order: &mut OrderBy, width: Option<usize>) -> Result<()> {
    if let OrderByKind::All(options) = order.kind {
        let width = width.ok_or_else(|| Error::unsupported("ORDER BY ALL with these tables"))?;
        let key = |position| OrderByExpr { expr: build::number(position), options, with_fill: None };
        order.kind = OrderByKind::Expressions((1..=width as u64).map(key).collect());
    }
    Ok(())
}

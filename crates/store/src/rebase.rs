//! Carrying a write's changes over the commits that others have made since it began. The first to commit wins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::history::{Edits, Lost};
use crate::stage::Stage;
use crate::table::TableData;
use crate::{Draft, Error, Result};

/// What `mine` has changed in `base`, as changes to `latest`.
pub(crate) fn rebase(
    base: &Catalog,
    mine: &Draft,
    latest: &Catalog,
    stage: Option<&Arc<Stage>>,
) -> Result<Draft> {
    let mut merged = Draft::of(latest);
    let version = |catalog: &Catalog, name: &str| catalog.tables.get(name).map(Arc::as_ptr);
    for name in names(&base.tables, &mine.catalog.tables) {
        if version(&mine.catalog, name) == version(base, name) {
            continue;
        }
        let (own, edits) = (mine.catalog.tables.get(name), mine.edits.get(name));
        if version(latest, name) == version(base, name) {
            put(&mut merged.catalog.tables, name, own);
            merged.edits.extend(edits.map(|edits| (name.clone(), edits.clone())));
            continue;
        }
        match (own.zip(edits), base.tables.get(name), latest.tables.get(name)) {
            (Some((own, edits)), Some(original), Some(theirs))
                if original.definition == theirs.definition =>
            {
                let (table, edits) = replay(original, own, edits, theirs, stage)?;
                merged.edit(latest, table, |noted| *noted = edits);
            }
            _ => return Err(Error::Conflict(format!("has changed table \"{name}\""))),
        }
    }
    for name in names(&base.views, &mine.catalog.views) {
        let (original, own) = (base.views.get(name), mine.catalog.views.get(name));
        if own != original {
            if latest.views.get(name) != original {
                return Err(Error::Conflict(format!("has changed view \"{name}\"")));
            }
            put(&mut merged.catalog.views, name, own);
        }
    }
    merged.catalog.schemas.retain(|name| mine.catalog.schemas.contains(name) || !base.schemas.contains(name));
    merged.catalog.schemas.extend(mine.catalog.schemas.difference(&base.schemas).cloned());
    check(&mut merged.catalog)
        .map_err(|error| Error::Conflict(format!("has changed the catalog, so that {error}")))?;
    Ok(merged)
}

fn names<'a, T>(a: &'a BTreeMap<String, T>, b: &'a BTreeMap<String, T>) -> BTreeSet<&'a String> {
    a.keys().chain(b.keys()).collect()
}

fn put<T>(map: &mut BTreeMap<String, Arc<T>>, name: &str, value: Option<&Arc<T>>) {
    match value {
        Some(value) => map.insert(name.to_owned(), value.clone()),
        None => map.remove(name),
    };
}

/// Changes that are each right may be wrong together, such as a new view and a drop of its table.
fn check(catalog: &mut Catalog) -> Result<()> {
    catalog.names().try_for_each(|name| catalog.check_schema(name.schema.as_deref()))?;
    for (name, view) in &catalog.views {
        if catalog.tables.contains_key(name) {
            return Err(Error::TableExists(name.clone()));
        }
        catalog.check_no_cycle(view)?;
    }
    catalog.settle_views(false)
}

/// Does to `theirs` what `edits` and appends did to `original` to make `own`.
fn replay(
    original: &TableData,
    own: &TableData,
    edits: &Edits,
    theirs: &TableData,
    stage: Option<&Arc<Stage>>,
) -> Result<(TableData, Edits)> {
    let name = theirs.name();
    let follow = |rows: &[u64]| {
        original.history.follow(rows, &theirs.history).map_err(|lost| match lost {
            Lost::RowChanged => Error::Conflict(format!("has changed the same row of table \"{name}\"")),
            Lost::NoRecord => Error::Conflict(format!("has changed rows of table \"{name}\"")),
        })
    };
    let (updated, deleted) = (follow(&edits.updated)?, follow(&edits.deleted)?);
    let (columns, own_rows) = (Vec::from_iter(edits.columns.iter().copied()), edits.after(&edits.updated));
    let values = columns.iter().map(|&column| own.take(column, &own_rows)).collect::<Result<Vec<_>>>()?;
    let table = theirs.update(&updated, &columns, &values, stage)?.delete(&deleted, stage)?;
    let table = table.append(own.tail(edits.survivors(), stage)?);

    let mut replayed = Edits::of_table_with(theirs.rows());
    replayed.update(&updated, &columns);
    replayed.delete(&deleted);
    match table.check_keys(&replayed.after(&updated), &columns, replayed.survivors()) {
        Err(Error::Duplicate { key, .. }) => {
            Err(Error::Conflict(format!("has put the key {key} in table \"{name}\"")))
        }
        checked => checked,
    }?;
    Ok((table.compacted(theirs, replayed.survivors(), stage)?, replayed))
}

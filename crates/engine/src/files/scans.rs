//! Gives each scan of files a table of what it needs of them, or a stream if that would not fit in memory.

use std::sync::Arc;

use basalt_column::Source;
use basalt_store::Table;
use hashbrown::{HashMap, HashSet};

use super::{FileTable, Streamed, groups, selection::Selection};
use crate::{
    Error, Result,
    execute::NodeKey,
    plan::{Expr, Id, Node, Operator, Query},
};

/// Rows that only pass through a query are streamed from this many bytes on, as keeping them gains little.
const PASSING_BYTES: usize = 256 << 20;

/// Which rows of which of the query's files.
#[derive(Clone, PartialEq)]
struct Rows {
    file: usize,
    groups: Vec<usize>,
    limit: Option<usize>,
}

/// What the operators above a scan do with its rows.
#[derive(Clone, Copy)]
struct Demand {
    /// The rows that they read, if they stop early.
    limit: Option<usize>,
    /// Whether they pass them on with little work.
    is_passing: bool,
}

struct Need {
    scan: NodeKey,
    columns: Vec<(Id, usize)>,
    rows: Rows,
    is_passing: bool,
}

fn find_needs(
    node: &Node,
    files: &[FileTable],
    filter: &[Expr],
    demand: Demand,
    needs: &mut Vec<Need>,
) -> Result<()> {
    let (filter, below) = match &node.operator {
        Operator::Scan { table, columns } => {
            let Some(file) = files.iter().position(|file| Arc::ptr_eq(&file.outline, table)) else {
                return Ok(());
            };
            let mut groups = groups::wanted(&files[file].files.dataset, columns, filter);
            let limit = demand.limit.filter(|_| filter.is_empty());
            if let Some(limit) = limit {
                groups = Selection::leading(&files[file], groups, limit)?;
            }
            let is_passing = demand.is_passing && (filter.is_empty() || demand.limit.is_some());
            needs.push(Need {
                scan: NodeKey::of(node),
                columns: columns.clone(),
                rows: Rows { file, groups, limit },
                is_passing,
            });
            return Ok(());
        }
        Operator::Filter(predicates) if matches!(node.inputs[0].operator, Operator::Scan { .. }) => {
            (&predicates[..], demand)
        }
        Operator::Map(_) => (&[][..], demand),
        Operator::Limit { skip, fetch } => {
            let limit = fetch.iter().chain(&demand.limit).min().map(|rows| rows.saturating_add(*skip));
            (&[][..], Demand { limit, ..demand })
        }
        _ => (&[][..], Demand { limit: None, is_passing: false }),
    };
    node.inputs.iter().try_for_each(|input| find_needs(input, files, filter, below, needs))
}

/// Runs when filters have been pushed down. `used` gives the columns that the query's scans have to supply.
pub(crate) fn read(query: &mut Query, used: impl FnOnce(&mut Query) -> HashSet<Id>) -> Result<()> {
    let files = std::mem::take(&mut query.files);
    if files.is_empty() {
        return Ok(());
    }
    let (used, mut needs) = (used(query), Vec::new());
    for (index, plan) in query.plans().enumerate() {
        find_needs(plan, &files, &[], Demand { limit: None, is_passing: index == 0 }, &mut needs)?;
    }
    let wanted = |need: &Need| Vec::from_iter(need.columns.iter().copied().filter(|it| used.contains(&it.0)));

    // Scans of the same rows share a table, so that the rewrites can tell that they are the same.
    let (mut operators, mut tables) = (HashMap::new(), Vec::<(usize, Arc<Table>)>::new());
    for need in &needs {
        if operators.contains_key(&need.scan) {
            continue;
        }
        let alike: Vec<_> = needs.iter().filter(|other| other.rows == need.rows).collect();
        let mut columns: Vec<usize> =
            alike.iter().flat_map(|need| wanted(need)).map(|column| column.1).collect();
        columns.sort_unstable();
        columns.dedup();

        let (file, Rows { groups, limit, .. }) = (&files[need.rows.file], need.rows.clone());
        let (dataset, cache) = (&file.files.dataset, file.database.files());
        let share = match limit {
            Some(limit) => limit as f64 / dataset.expected_rows().max(1) as f64,
            None => groups.len() as f64 / dataset.groups().max(1) as f64,
        };
        let bytes =
            columns.iter().map(|&column| dataset.expected_bytes(column) as f64).sum::<f64>() * share.min(1.0);
        let name = name(file, &need.rows, tables.iter().filter(|table| table.0 == need.rows.file).count());
        let (is_too_large, is_passing) =
            (bytes > cache.budget() as f64, need.is_passing && bytes > PASSING_BYTES as f64);
        if is_too_large || is_passing {
            if dataset.is_sampled() {
                return Err(Error::internal(
                    "streamed rows cannot be taken back, so their types must be certain",
                ));
            }
            for need in alike {
                let rows = (dataset.expected_rows() as f64 * share.min(1.0), is_too_large);
                operators
                    .insert(need.scan, Streamed::operator(file, &name, groups.clone(), rows, &wanted(need)));
            }
            continue;
        }
        let table = Selection::new(file, groups, limit).into_table(&name, &columns);
        cache.trim();
        let table = table?;
        for need in alike {
            operators
                .insert(need.scan, Operator::Scan { table: table.clone(), columns: need.columns.clone() });
        }
        tables.push((need.rows.file, table));
    }

    // A column that is no scan's own, but only like one, keeps its statistics if there is no doubt whose they are.
    for column in query.columns.iter_mut() {
        let Some((outline, index)) = &column.origin else { continue };
        let Some(file) = files.iter().position(|file| Arc::ptr_eq(&file.outline, outline)) else { continue };
        let mut own = needs.iter().filter(|need| need.rows.file == file);
        let is_one = own.next().is_some_and(|first| own.all(|other| other.rows == first.rows));
        column.origin =
            tables.iter().find(|table| is_one && table.0 == file).map(|table| (table.1.clone(), *index));
    }
    for (id, origin) in operators.values().flat_map(origins) {
        query.columns[id].origin = Some(origin);
    }
    for index in query.subplan_order() {
        replace(&mut query.subplans[index], &operators);
    }
    replace(&mut query.root, &operators);
    Ok(())
}

fn origins(operator: &Operator) -> Vec<(Id, (Arc<Table>, usize))> {
    let Operator::Scan { table, columns } = operator else { return Vec::new() };
    columns.iter().map(|&(id, index)| (id, (table.clone(), index))).collect()
}

/// What EXPLAIN shows. The rewrites take tables of one name to have the same rows.
fn name(file: &FileTable, rows: &Rows, earlier: usize) -> String {
    let (name, all) = (file.outline.name(), file.files.dataset.groups());
    let again = if earlier > 0 { format!(", selection {}", earlier + 1) } else { String::new() };
    match rows.limit {
        Some(limit) => format!("{name}, for the first {limit} rows{again}"),
        None if rows.groups.len() == all => name.to_owned(),
        None => format!("{name}, {} of {all} row groups{again}", rows.groups.len()),
    }
}

fn replace(node: &mut Node, operators: &HashMap<NodeKey, Operator>) {
    node.inputs.iter_mut().for_each(|input| replace(input, operators));
    if let Some(operator) = operators.get(&NodeKey::of(node)) {
        node.operator = operator.clone();
    }
}

//! A query cut into stages, and whether it is worth cutting.
//!
//! **Invariant:** a stage reads only earlier ones, through [`Operator::Shared`] and `Op::Subquery`, which here
//! number stages. One that is not [kept](Exchange::Keep) has a single reader.

use std::sync::Arc;

use basalt_store::Table;

use crate::{
    files::Streamed,
    plan::{Columns, Id, Node, Operator, Query},
    progress::source_rows,
};

pub(super) struct Stages {
    /// The last gives the query's result.
    pub list: Vec<Stage>,
    pub columns: Columns,
}

pub(super) struct Stage {
    /// It has at least one column.
    pub root: Node,
    pub site: Site,
    pub exchange: Exchange,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Site {
    Coordinator,
    OneWorker,
    /// Only these read large tables, each its own share.
    AllWorkers,
}

/// Where a stage's rows go.
#[derive(Clone, PartialEq)]
pub(super) enum Exchange {
    /// To the one place where its reader runs.
    Gather,
    Broadcast,
    /// Each to the worker that these columns hash to.
    Shuffle(Vec<Id>),
    /// They stay where they were made, for any number of readers.
    Keep,
}

impl Stages {
    pub fn tasks(&self, stage: usize, workers: usize) -> usize {
        if self.list[stage].site == Site::AllWorkers { workers } else { 1 }
    }

    /// The tables that workers read, each once.
    pub fn tables(&self) -> Vec<Arc<Table>> {
        let mut tables: Vec<Arc<Table>> = Vec::new();
        for stage in self.list.iter().filter(|stage| stage.site != Site::Coordinator) {
            stage.root.visit(&mut |node| {
                if let Operator::Scan { table, .. } = &node.operator
                    && !tables.iter().any(|known| Arc::ptr_eq(known, table))
                {
                    tables.push(table.clone());
                }
            });
        }
        tables
    }
}

/// Whether the node is a source of rows that only the coordinator has.
pub(super) fn is_private(node: &Node) -> bool {
    match &node.operator {
        Operator::Scan { table, .. } => !table.is_committed(),
        operator => matches!(operator, Operator::Generate { .. }),
    }
}

/// Why the whole query should run on the coordinator, if it should.
pub(super) fn obstacle(query: &Query, split_rows: u64) -> Option<String> {
    let nodes = query.nodes();
    let is_large = |node: &Node| source_rows(node).is_some_and(|rows| rows >= split_rows);
    if !nodes.iter().any(|node| matches!(node.operator, Operator::Scan { .. }) && is_large(node)) {
        return Some(format!("none of its tables has {split_rows} rows"));
    }
    if query.is_for_cpu {
        return Some("it uses the catalog or the session".into());
    }
    let mut source = &query.root;
    while let Operator::Map(_) = source.operator {
        source = &source.inputs[0];
    }
    if matches!(source.operator, Operator::Scan { .. }) && query.subplan_order().is_empty() {
        return Some("all the rows of its table would have to be sent here".into());
    }
    nodes.into_iter().find_map(|node| match &node.operator {
        Operator::Recursive { .. } | Operator::WorkTable { .. } => Some("it is recursive".into()),
        operator if Streamed::of(operator).is_some() => Some("it streams files".into()),
        Operator::Scan { table, .. } if is_private(node) && is_large(node) => {
            Some(format!("{} is large, and its rows are not all in the database's folder", table.name()))
        }
        Operator::Generate { .. } if is_large(node) => Some("it generates many rows".into()),
        _ if node.inputs.is_empty() => None,
        operator => bincode::serialized_size(operator).err().map(|error| error.to_string()),
    })
}

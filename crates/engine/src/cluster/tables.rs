//! The system tables of a cluster, for which every worker is asked. Without one they are empty.

use arrow::array::ArrayRef;
use futures::future::join_all;

use super::{control::Holdings, links::wait};
use crate::{
    Canceller, Database, Result,
    system::{numbers, texts},
};

/// Each worker's address, what it holds, and why it gave no answer.
fn ask_all(database: &Database) -> Result<Vec<(&str, Holdings, Option<String>)>> {
    let Some(cluster) = database.cluster() else { return Ok(Vec::new()) };
    let answers = wait(&Canceller::new(), join_all((0..cluster.urls.len()).map(|it| cluster.holdings(it))))?;
    let rows = cluster.addresses.iter().zip(answers).map(|(address, answer)| match answer {
        Ok(holdings) => (&**address, holdings, None),
        Err(reason) => (&**address, Holdings::default(), Some(reason)),
    });
    Ok(rows.collect())
}

pub(crate) fn workers(database: &Database) -> Result<Vec<(&'static str, ArrayRef)>> {
    let rows = ask_all(database)?;
    Ok(vec![
        ("worker", texts(&rows, |row| Some(row.0.into()))),
        ("gpus", texts(&rows, |row| Some(row.1.gpus.join(", ")).filter(|names| !names.is_empty()))),
        ("queries", numbers(&rows, |row| row.1.queries)),
        ("tasks", numbers(&rows, |row| row.1.tasks)),
        ("failure", texts(&rows, |row| row.2.clone())),
    ])
}

pub(crate) fn shares(database: &Database) -> Result<Vec<(&'static str, ArrayRef)>> {
    let workers = ask_all(database)?;
    let rows: Vec<_> =
        workers.iter().flat_map(|row| row.1.tables.iter().map(|table| (row.0, table))).collect();
    Ok(vec![
        ("worker", texts(&rows, |row| Some(row.0.into()))),
        ("table_name", texts(&rows, |row| Some(row.1.table.clone()))),
        ("segments", numbers(&rows, |row| row.1.segments)),
        ("held_rows", numbers(&rows, |row| row.1.rows)),
        ("table_rows", numbers(&rows, |row| row.1.table_rows)),
        ("host_bytes", numbers(&rows, |row| row.1.host_bytes)),
        ("gpu_bytes", numbers(&rows, |row| row.1.gpu_bytes)),
    ])
}

//! Tests of rewrites: a small shop's tables, and plans that are checked against the query as it was written.

use std::sync::LazyLock;

use arrow::util::pretty::pretty_format_batches;

use crate::{Database, DeviceMode, Options, bind, plan::Query};

const TABLES: [&str; 3] = [
    "CREATE TABLE shops AS SELECT i::INTEGER AS id, 'shop ' || i AS name, \
     CASE i % 3 WHEN 0 THEN 'Oslo' WHEN 1 THEN 'Rome' END AS city FROM generate_series(1, 8) AS s(i)",
    "CREATE TABLE sales AS SELECT i::INTEGER AS id, nullif(i * 7 % 10, 0)::INTEGER AS shop, \
     nullif(i % 6, 0)::INTEGER AS quantity, (nullif(i * 37 % 101, 3) * 0.25)::DECIMAL(7, 2) AS price \
     FROM generate_series(1, 1000) AS s(i)",
    "CREATE TABLE returns AS SELECT (i * 9)::INTEGER AS sale, (i % 4)::INTEGER AS shop, \
     nullif(i % 11, 0)::DECIMAL(7, 2) AS refund FROM generate_series(1, 120) AS s(i)",
];

static DATABASE: LazyLock<Database> = LazyLock::new(|| {
    let options = Options::default().device(DeviceMode::Cpu).emulated_gpus(1);
    let database = Database::in_memory(options).unwrap();
    TABLES.iter().for_each(|sql| _ = database.session().execute(sql).unwrap());
    database
});

fn sorted_rows(query: &Query, device: &str) -> Vec<String> {
    let mut session = DATABASE.session();
    session.execute(&format!("SET basalt.device = '{device}'")).unwrap();
    let rows = session.query(query).unwrap().rows.unwrap();
    let mut lines: Vec<String> =
        pretty_format_batches(&rows.batches).unwrap().to_string().lines().map(String::from).collect();
    lines.sort();
    lines
}

/// The rows that the planner expects of `sql`.
pub(super) fn expected_rows(sql: &str) -> f64 {
    DATABASE.session().binder().unwrap().query(bind::parse_query(sql).unwrap(), &[]).unwrap().root.rows
}

/// The rewritten plan of `sql`, once each device has given the rows that the unrewritten plan gives.
pub(super) fn plan(sql: &str) -> String {
    let lowered =
        || DATABASE.session().binder().unwrap().lowered(bind::parse_query(sql).unwrap(), &[]).unwrap();
    let (mut written, mut rewritten) = (lowered(), lowered());
    super::prune::prune(&mut written);
    super::optimise(&mut rewritten).unwrap();
    let expected = sorted_rows(&written, "cpu");
    assert!(expected.len() > 4, "{sql} has no rows to compare");
    for device in ["cpu"].into_iter().chain(cfg!(feature = "emulator").then_some("gpu")) {
        assert_eq!(sorted_rows(&rewritten, device), expected, "{sql} on the {device}");
    }

    let mut text = String::new();
    let subplans =
        rewritten.subplan_order().into_iter().map(|index| (Some(index), &rewritten.subplans[index]));
    for (index, plan) in [(None, &rewritten.root)].into_iter().chain(subplans) {
        text.extend(index.map(|index| format!("Subplan {}:\n", index + 1)));
        let mut pending = vec![(plan, usize::from(index.is_some()))];
        while let Some((node, depth)) = pending.pop() {
            text += &format!("{}{}\n", "  ".repeat(depth), rewritten.columns.show_operator(&node.operator));
            pending.extend(node.inputs.iter().rev().map(|input| (input, depth + 1)));
        }
    }
    text
}

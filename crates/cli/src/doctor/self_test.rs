//! One query through select, expression, join, aggregate and sort, against an answer worked out here.

use std::cmp::Reverse;

use basalt_engine::{Database, DeviceMode};

use crate::error::Result;
use crate::output::for_each_row;

const SALES: u64 = 100_000;
const PRODUCTS: u64 = 1_000;
const BRANDS: u64 = 7;
const QUERY: &str = "SELECT brand, count(*), sum(units * product) AS total \
    FROM sale JOIN product USING (product) WHERE units > 2 GROUP BY brand ORDER BY total DESC, brand";

pub fn run(database: &Database, device: DeviceMode) -> Result<()> {
    let mut session = database.session();
    for statement in [
        "SET basalt.device = 'cpu'".to_owned(),
        format!(
            "CREATE TABLE sale AS SELECT i % {PRODUCTS} AS product, i % 13 AS units \
             FROM generate_series(1, {SALES}) AS s(i)"
        ),
        format!(
            "CREATE TABLE product AS SELECT i AS product, i % {BRANDS} AS brand \
             FROM generate_series(0, {PRODUCTS}) AS s(i)"
        ),
        format!("SET basalt.device = '{device}'"),
    ] {
        session.execute(&statement)?;
    }

    let rows = session.execute(QUERY)?.rows.ok_or("the query gave no result")?;
    let mut found = Vec::new();
    for_each_row(&rows.batches, |row| {
        found.push(row.iter().map(|cell| cell.text().unwrap_or("NULL")).collect::<Vec<_>>().join(" "));
        Ok(())
    })?;
    let expected = expected();
    if found != expected {
        return Err(format!("the query gave {found:?} instead of {expected:?}").into());
    }
    Ok(())
}

fn expected() -> Vec<String> {
    let mut groups: Vec<_> = (0..BRANDS).map(|brand| (brand, 0, 0)).collect();
    for (product, units) in (1..=SALES).map(|i| (i % PRODUCTS, i % 13)).filter(|&(_, units)| units > 2) {
        let (_, count, total) = &mut groups[(product % BRANDS) as usize];
        *count += 1;
        *total += units * product;
    }
    groups.sort_by_key(|&(brand, _, total)| (Reverse(total), brand));
    groups.iter().map(|(brand, count, total)| format!("{brand} {count} {total}")).collect()
}

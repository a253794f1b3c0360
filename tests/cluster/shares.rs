//! What workers hold, and which version of it.

use super::*;

#[test]
fn each_worker_keeps_a_third_of_a_large_table_on_its_gpu() {
    let cluster = Cluster::of(3, &[]);
    let star = "SELECT sum(price) FROM sales JOIN shops ON shop = shops.id WHERE city = 'city 3'";
    let held = "SELECT * FROM basalt_shares WHERE gpu_bytes > 0 ORDER BY table_name, worker";
    let mut session = cluster.coordinator(DeviceMode::Gpu).session();
    assert_eq!(rows(&mut session, star), rows(&mut cluster.alone(), star));
    let thirds = "SELECT table_name, count(*), sum(held_rows) FROM basalt_shares \
                  WHERE held_rows BETWEEN table_rows * 0.31 AND table_rows * 0.35 OR held_rows = table_rows GROUP BY 1 ORDER BY 1";
    assert_eq!(rows(&mut session, thirds), ["sales\t3\t3000", "shops\t3\t120"]);
    let before = rows(&mut session, held);
    assert_eq!(before.len(), 6);

    // Another coordinator finds the same shares, so no file is read again.
    let mut other = cluster.coordinator(DeviceMode::Gpu).session();
    rows(&mut other, "SELECT count(*) FROM sales WHERE shop = 1");
    assert_eq!(rows(&mut other, held), before);
}

#[test]
fn a_query_reads_its_own_snapshot() {
    let cluster = Cluster::of(3, &[]);
    let database = cluster.coordinator(DeviceMode::Cpu);
    let (mut reader, mut writer) = (database.session(), database.session());
    let totals = |session: &mut Session| {
        let outcome = session.execute("SELECT count(*), sum(id) FROM sales").unwrap();
        assert_eq!(outcome.placement.traffic.workers, 3);
        lines(&outcome.rows.unwrap().batches).concat()
    };
    reader.execute("BEGIN").unwrap();
    rows(&mut reader, "SELECT count(*) FROM shops");
    for (change, expected) in [
        ("DELETE FROM sales WHERE id > 1000", "1000\t500500"),
        ("INSERT INTO sales (id) SELECT id + 1000 FROM sales WHERE id <= 500", "1500\t1125750"),
        ("UPDATE sales SET id = id - (SELECT min(id) FROM sales)", "1500\t1124250"),
        ("ALTER TABLE sales DROP COLUMN id", ""),
        ("ALTER TABLE sales ADD COLUMN id INT DEFAULT 2", "1500\t3000"),
    ] {
        writer.execute(change).unwrap();
        assert!(expected.is_empty() || totals(&mut writer) == expected, "{change}");
        assert_eq!(totals(&mut reader), "3000\t4501500", "{change}");
    }
}

#[test]
fn a_worker_reads_its_own_copy_of_the_database_and_checks_it() {
    let cluster = Cluster::of(1, &["--database", "mirror"]);
    let (mut session, sum) = (cluster.coordinator(DeviceMode::Cpu).session(), "SELECT sum(id) FROM sales");
    let error = session.execute(sum).unwrap_err().to_string();
    assert!(error.contains("mirror/data/") && error.contains("the file is missing"), "{error}");

    let copy = |change: fn(&mut [u8])| {
        for file in crate::support::files_in(&cluster.sandbox.path("db/data"), "parquet") {
            let mut bytes = std::fs::read(&file).unwrap();
            change(&mut bytes);
            cluster.sandbox.write(&format!("mirror/data/{}", file.file_name().unwrap().display()), bytes);
        }
    };
    copy(|bytes| bytes[10] ^= 1);
    let error = session.execute(sum).unwrap_err().to_string();
    assert!(error.contains("mirror/data/") && error.contains("checksum"), "{error}");
    copy(|_| {});
    assert_eq!(rows(&mut session, sum), ["4501500"]);
}

#[test]
fn a_coordinator_reads_only_a_sample_of_a_large_table() {
    let cluster = Cluster::of(2, &[]);
    cluster
        .alone()
        .execute("CREATE TABLE wide AS SELECT k FROM generate_series(0, 4999999) AS s(k)")
        .unwrap();
    let database = cluster.coordinator(DeviceMode::Cpu);
    let sql = "SELECT count(*) FROM wide WHERE k >= 4000000";
    assert_eq!(rows(&mut database.session(), sql), ["1000000"]);
    let plan = rows(&mut database.session(), &format!("EXPLAIN {sql}")).join("\n");
    assert!(plan.contains("Filter k >= 4000000  about 1000000 rows"), "{plan}");
    assert!(database.store().snapshot().table("wide").unwrap().loaded_column(0).is_none());
    assert!(database.store().cached_bytes() < 5_000_000 * 3);
}

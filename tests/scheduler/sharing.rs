//! One query on several GPUs and the CPU.

use basalt_engine::DeviceMode::{Both, Gpu};

use super::{assert_idle, check, gpus, session, shop, text};

#[test]
fn every_device_does_a_share() {
    let database = shop(100_000, gpus(2));
    let queries = [
        "SELECT id, item FROM sales WHERE customer < 9",
        "SELECT city, count(*), sum(sales.id), avg(price), min(item) FROM sales LEFT JOIN shops ON shop = shops.id \
         GROUP BY city ORDER BY city",
        "SELECT count(*), sum(price) FROM sales WHERE customer % 2 > 5",
        "SELECT count(*) FROM sales WHERE price > (SELECT avg(refund) FROM returns) \
         AND NOT EXISTS (SELECT 1 FROM returns WHERE sale = id)",
        "SELECT id, refund FROM sales JOIN returns ON sale = id WHERE customer < 99 ORDER BY id",
        "SELECT * FROM sales ORDER BY item DESC, price, id LIMIT 5 OFFSET 2",
        "SELECT count(*), sum(v) FROM (SELECT price AS v FROM sales UNION ALL SELECT refund FROM returns) WHERE v > 3",
    ];
    for sql in queries {
        // The CPU's own scan deals its batches out to threads, so it keeps no order.
        let sql = if sql.contains("ORDER BY") || sql.contains("count") {
            sql.into()
        } else {
            format!("{sql} ORDER BY id")
        };
        let plan = check(&database, Both, &sql);
        let shares = plan
            .split("shared by rows: ")
            .nth(1)
            .unwrap_or_else(|| panic!("{plan}"))
            .split(']')
            .next()
            .unwrap();
        assert!(shares.matches('%').count() == 3 && !shares.contains(" 0%"), "{plan}");
        assert_idle(&database);
    }
}

#[test]
fn an_input_that_may_differ_between_devices_is_not_shared() {
    let database = shop(100_000, gpus(2));
    let sql = "SELECT count(DISTINCT s.id) FROM sales JOIN (SELECT id FROM shops ORDER BY city LIMIT 1) s ON shop = s.id";
    assert!(!check(&database, Both, sql).contains("shared by rows"));
}

#[test]
fn an_error_in_any_share_is_the_querys() {
    let database = shop(100_000, gpus(2));
    for id in [1, 13_000, 100_000] {
        let error = text(&mut session(&database, Both), &format!("SELECT sum(7 / (id - {id})) FROM sales"));
        assert!(error.unwrap_err().to_string().contains("division by zero"));
        assert_idle(&database);
    }
}

#[test]
fn a_very_large_aggregate_uses_every_gpu_unasked() {
    let database = shop(1_000_000, gpus(2));
    let branches: Vec<String> =
        (0..100).map(|day| format!("SELECT price FROM sales WHERE day = {day}")).collect();
    let sql = format!(
        "SELECT count(*), sum(price) FROM ({}) LEFT JOIN shops ON id = price",
        branches.join(" UNION ALL ")
    );
    let plan = check(&database, Gpu, &sql);
    let shares =
        plan.lines().find(|line| line.contains("shared by rows")).unwrap_or_else(|| panic!("{plan}"));
    assert!(shares.matches('%').count() == 2 && !shares.contains("CPU"), "{shares}");
    assert_idle(&database);
}

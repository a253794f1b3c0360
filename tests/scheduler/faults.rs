//! A failure at each allocation, launch and copy of a query in turn.

use basalt_device::Fault;
use basalt_engine::DeviceMode::{Both, Cpu, Gpu};

use super::{assert_idle, gpus, session, shop, text};

const QUERIES: [&str; 3] = [
    "SELECT city, count(*), sum(price) FROM sales JOIN shops ON shop = shops.id WHERE item LIKE '%7' GROUP BY 1 ORDER BY 1",
    "SELECT id, refund FROM sales LEFT JOIN returns ON sale = id ORDER BY price DESC, id LIMIT 3",
    "SELECT max(n) FROM (SELECT rank() OVER (PARTITION BY shop ORDER BY price) AS n FROM sales)",
];

#[test]
fn a_failed_call_moves_the_query() {
    // With one GPU it moves to the CPU, and with two to the other, which strict mode proves.
    for (count, device) in [(1, Both), (2, Gpu)] {
        let database = shop(300, gpus(count));
        let faults = database.scheduler().unwrap().faults();
        for sql in QUERIES {
            let expected = text(&mut session(&database, Cpu), sql).unwrap();
            for fault in [Fault::Allocation, Fault::Launch, Fault::Copy] {
                let struck = (0..).take_while(|&calls| {
                    faults.inject(fault, calls);
                    assert_eq!(
                        text(&mut session(&database, device), sql).unwrap(),
                        expected,
                        "{fault:?} {calls}"
                    );
                    assert_idle(&database);
                    !faults.withdraw()
                });
                assert!(struck.count() > 3, "{sql} makes calls of every kind");
            }
        }
        faults.inject(Fault::Launch, 0);
        let plan = text(&mut session(&database, device), &format!("EXPLAIN ANALYZE {}", QUERIES[0])).unwrap();
        assert!(plan.contains("the GPU failed in a launch"), "{plan}");
    }
}

#[test]
fn a_share_that_fails_goes_to_another_device() {
    let (database, sql) =
        (shop(70_000, gpus(2)), "SELECT count(*), sum(price) FROM sales WHERE customer < 999");
    let expected = text(&mut session(&database, Cpu), sql).unwrap();
    for calls in 0..16 {
        database
            .scheduler()
            .unwrap()
            .faults()
            .inject([Fault::Launch, Fault::Allocation][calls % 2], calls / 2);
        assert_eq!(text(&mut session(&database, Both), sql).unwrap(), expected);
        assert_idle(&database);
    }
}

#[test]
fn after_a_fatal_error_the_rest_carry_on() {
    let database = shop(300, gpus(2));
    let expected = text(&mut session(&database, Cpu), QUERIES[0]).unwrap();
    for (failed, place) in [(1, "GPU (emulated)"), (2, "CPU")] {
        database.scheduler().unwrap().faults().inject(Fault::Fatal, 2);
        let mut session = session(&database, Both);
        assert_eq!(text(&mut session, QUERIES[0]).unwrap(), expected);
        assert_eq!(session.execute(QUERIES[0]).unwrap().placement.to_string(), place);
        let dead = database.device_status().into_iter().filter(|device| device.failure.is_some());
        assert_eq!(Vec::from_iter(dead.map(|device| device.reserved)), vec![0; failed]);
    }
    let error = text(&mut session(&database, Gpu), QUERIES[0]).unwrap_err();
    assert!(error.to_string().contains("the GPU failed"), "{error}");
}

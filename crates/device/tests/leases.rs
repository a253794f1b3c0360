//! Budgets, the column cache and the choice of a device, on emulated GPUs.
#![cfg(feature = "emulator")]

use basalt_device::{
    DeviceError, Emulation, Lease, Need, Scheduler,
    abi::{self, ComposeArgs},
};

fn scheduler(gpus: usize, limit: usize) -> Scheduler {
    let scheduler = Scheduler::emulate(Emulation { gpus, seed: 0 }).unwrap();
    scheduler.limit_memory(Some(limit));
    scheduler
}

/// Reads a column of 100 bytes, and says whether it had to be uploaded.
fn uploads(lease: &Lease, key: u64) -> bool {
    let before = lease.usage().uploaded;
    let column = lease.cached(key, 100, &|_, out| out.fill(key as u8)).unwrap();
    let mut bytes = [0u8; 100];
    lease.download(&column, 0, &mut bytes).unwrap();
    assert_eq!(bytes, [key as u8; 100]);
    lease.usage().uploaded > before
}

/// As `uploads`, in a query of its own.
fn query_uploads(scheduler: &Scheduler, key: u64) -> bool {
    uploads(&scheduler.lease(0, &[key]).unwrap(), key)
}

#[test]
fn a_lease_grows_up_to_the_budget_and_no_further() {
    let scheduler = scheduler(1, 1000);
    let (first, second) = (scheduler.lease(300, &[]).unwrap(), scheduler.lease(200, &[]).unwrap());
    let _most = first.allocate(800).unwrap();
    assert!(matches!(first.allocate(1), Err(DeviceError::OutOfMemory { bytes: 1, free: 0, limit: 1000 })));
    assert!(scheduler.lease(1, &[]).is_err());
    assert!(second.allocate(200).is_ok(), "what a lease reserved stays its own");
    assert_eq!(first.usage().peak_memory, 800);
}

#[test]
fn a_reservation_outlasts_a_lowered_limit() {
    let scheduler = scheduler(1, 1000);
    let lease = scheduler.lease(500, &[]).unwrap();
    scheduler.limit_memory(Some(100));
    assert!(lease.allocate(500).is_ok());
    assert!(lease.allocate(501).is_err());
}

#[test]
fn reservations_return_to_zero() {
    let scheduler = scheduler(1, 10_000);
    let lease = scheduler.lease(300, &[]).unwrap();
    let buffer = lease.allocate(900).unwrap();
    assert_eq!(scheduler.reserved(), 900);
    drop(buffer);
    assert_eq!(scheduler.reserved(), 300);
    assert!(lease.allocate(20_000).is_err());
    let counter = lease.counter().unwrap();
    assert!(uploads(&lease, 1));
    drop((lease, counter));
    assert_eq!(scheduler.reserved(), 100, "the column stays cached");
    scheduler.limit_memory(Some(0));
    assert_eq!(scheduler.reserved(), 0);
}

#[test]
fn the_least_used_column_is_evicted() {
    let scheduler = scheduler(1, 300);
    let uploaded = [1, 1, 2, 3, 3, 4, 1, 3, 2].map(|key| query_uploads(&scheduler, key));
    assert_eq!(uploaded, [true, false, true, true, false, true, false, false, true]);
}

#[test]
fn a_scan_larger_than_the_cache_does_not_empty_it() {
    let scheduler = scheduler(1, 400);
    assert!(query_uploads(&scheduler, 100));
    let scan = || {
        let lease = scheduler.lease(0, &[]).unwrap();
        (1..=10).filter(|&chunk| (uploads(&lease, chunk), lease.unpin_unused().unwrap()).0).count()
    };
    assert_eq!(scan(), 10);
    assert!(!query_uploads(&scheduler, 100));
    assert_eq!(scan(), 8, "the start of the scan has stayed too");
}

#[test]
fn a_column_in_use_stays_pinned() {
    let scheduler = scheduler(1, 100);
    let lease = scheduler.lease(0, &[]).unwrap();
    let part = lease.cached(1, 100, &|_, out| out.fill(1)).unwrap().slice(16, 4);
    lease.unpin_unused().unwrap();
    assert!(lease.allocate(1).is_err());
    drop(part);
    assert!(lease.allocate(100).is_ok());
}

#[test]
fn large_queries_wait_their_turn_and_small_ones_pass() {
    let scheduler = scheduler(1, 6400);
    let wait = |bytes| scheduler.wait_for_lease(Need { bytes, ..Need::default() }, || true).unwrap().unwrap();
    let (first, order) = (wait(5000), std::sync::Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        // The last would fit beside the first, and the other fits no device at all.
        for (waiting, bytes) in [(2, 9000), (3, 1000)] {
            let (wait, order) = (&wait, &order);
            scope.spawn(move || drop((wait(bytes), order.lock().unwrap().push(bytes))));
            while scheduler.crowd() < waiting {
                std::thread::yield_now();
            }
        }
        drop(wait(100));
        assert!(
            scheduler.wait_for_lease(Need { bytes: 2000, ..Need::default() }, || false).unwrap().is_none()
        );
        assert!(order.lock().unwrap().is_empty());
        drop(first);
    });
    assert_eq!(
        (order.into_inner().unwrap(), scheduler.reserved(), scheduler.crowd()),
        (vec![9000, 1000], 0, 0)
    );
}

#[test]
fn pinned_columns_are_not_evicted() {
    let scheduler = scheduler(1, 300);
    assert!([1, 2, 3].iter().all(|&key| query_uploads(&scheduler, key)));
    let lease = scheduler.lease(0, &[]).unwrap();
    assert!(!uploads(&lease, 1) && !uploads(&lease, 2));
    assert!(query_uploads(&scheduler, 4) && query_uploads(&scheduler, 5));
    assert!(scheduler.lease(101, &[]).is_err());
    assert!(!uploads(&lease, 1) && !uploads(&lease, 2));
    drop(lease);
    assert!(scheduler.lease(300, &[]).is_ok());
}

#[test]
fn a_request_that_cannot_be_met_evicts_nothing() {
    let scheduler = scheduler(1, 300);
    assert!(query_uploads(&scheduler, 1));
    let lease = scheduler.lease(100, &[]).unwrap();
    assert!(scheduler.lease(201, &[]).is_err() && lease.allocate(301).is_err());
    assert!(!uploads(&lease, 1));
}

#[test]
fn a_query_goes_to_the_least_busy_device_with_room_then_to_its_columns() {
    let scheduler = scheduler(3, 1000);
    let leases = [0; 3].map(|_| scheduler.lease(0, &[]).unwrap());
    assert_eq!(leases.each_ref().map(Lease::ordinal), [0, 1, 2]);
    let [_busy, first, holder] = leases;
    assert!(uploads(&holder, 7));
    drop((first, holder));

    let chosen = |bytes, columns: &[u64]| scheduler.lease(bytes, columns).map(|lease| lease.ordinal());
    assert_eq!([chosen(0, &[7]), chosen(0, &[7]), chosen(0, &[])].map(Result::unwrap), [2, 2, 1]);
    let _holder = scheduler.lease(0, &[7]).unwrap();
    assert_eq!(chosen(0, &[7]).unwrap(), 1);
    assert!(chosen(1001, &[7]).is_err());
}

#[test]
fn counters_start_at_zero_and_are_distinct() {
    let lease = scheduler(1, 1 << 20).lease(0, &[]).unwrap();
    let counters = Vec::from_iter((0..600).map(|_| lease.counter().unwrap()));
    assert!(counters.iter().all(|counter| lease.read(counter).unwrap() == 0));
    assert_eq!(
        std::collections::BTreeSet::from_iter(counters.iter().map(|counter| counter.address())).len(),
        600
    );
}

#[test]
fn the_guard_catches_a_write_past_a_buffer() {
    let lease = scheduler(1, 1000).lease(0, &[]).unwrap();
    for (rows, intact) in [(10, true), (11, false)] {
        let buffer = lease.allocate(10 * 4).unwrap();
        let mut args = ComposeArgs { count: 1, rows, ..ComposeArgs::default() };
        args.outputs[0] = buffer.address();
        // SAFETY: the one id too many lands in the guard, which the emulator allocated with the buffer.
        unsafe { lease.launch(abi::ROWS_COMPOSE, 1, 0, &args) }.unwrap();
        drop(buffer);
        assert_eq!(lease.synchronise().is_ok(), intact);
    }
}

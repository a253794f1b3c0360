//! Distinct tuples, and one row of each.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;

use crate::{
    case::{SIZES, assert_same, each_size},
    data::{Data, Kind, WIDE, tuple},
};

#[test]
fn each_tuple_is_listed_and_flagged_once() {
    each_size(&SIZES, |case| {
        let mixed = [DataType::Float64, DataType::Utf8View, WIDE].map(Kind::Any);
        let keys = [(&[][..], 1), (&[Kind::Dense], case.rows), (&[Kind::Spread(40)], case.rows), (&mixed, 8)];
        for (kinds, distinct) in keys {
            let data: Vec<Data> =
                kinds.iter().map(|kind| kind.column(&mut case.rng, case.rows, distinct)).collect();
            let columns: Vec<_> = data.iter().map(|data| case.column(data)).collect();
            let tuples: Vec<_> = (0..case.rows).map(|row| tuple(&data, row)).collect();
            let expected = Vec::from_iter(BTreeSet::from_iter(&tuples));
            let check_once_each = |rows: &[usize]| {
                let mut listed: Vec<_> = rows.iter().map(|&row| &tuples[row]).collect();
                listed.sort();
                assert_same(&listed, &expected, kinds);
            };

            let (firsts, positions) = case.gpu.distinct(&columns, case.rows).unwrap();
            let firsts = case.ids(&firsts);
            check_once_each(&firsts);
            let found: Vec<_> = case.ids(&positions).iter().map(|&at| tuples[firsts[at]].clone()).collect();
            assert_same(&found, &tuples, kinds);

            let flags = case.values(&case.gpu.first_occurrences(&columns, case.rows).unwrap());
            check_once_each(&Vec::from_iter((0..case.rows).filter(|&row| !flags[row].is_null())));
        }
    });
}

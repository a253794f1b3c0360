//! A few expressions on every document, as SQL runs them.

use std::sync::Arc;

use basalt_device::{Buffer, Lease, abi::Col};
use basalt_text::{Boundary, DeviceDocuments, Flags, Search};
use fastrand::Rng;

use crate::{
    devices::GPUS,
    oracle::{self, Expression},
};

fn truths(lease: &Lease, codes: &Buffer) -> Vec<Option<bool>> {
    let mut bytes = vec![0u8; codes.bytes()];
    lease.download(codes, 0, &mut bytes).unwrap();
    bytes.into_iter().map(|code| [None, Some(false), Some(true)][usize::from(code)]).collect()
}

#[test]
fn searches_agree_with_the_naive_matcher() {
    for (seed, count) in [0, 1, 31, 257, 600, 4500].into_iter().enumerate() {
        let (rng, boundary) =
            (&mut Rng::with_seed(seed as u64), [Boundary::Word, Boundary::Whitespace][seed % 2]);
        let documents = oracle::documents(rng, count);
        let normalised: Vec<_> = documents.iter().map(|text| oracle::normalised(text, boundary)).collect();
        let expressions: Vec<_> = (0..12).map(|at| Expression::random(rng, at % 4, &documents)).collect();
        let spelled: Vec<_> = expressions.iter().map(|expression| expression.spelled(rng)).collect();
        let search = Search::new(&spelled.iter().map(String::as_str).collect::<Vec<_>>(), boundary).unwrap();
        let search = Arc::new(search);
        // Rows of two fields, by code. 0 is none.
        let columns: [Vec<u32>; 2] = [(); 2].map(|()| (0..300).map(|_| rng.u32(..=count as u32)).collect());
        let fields =
            |row: usize| columns.iter().filter_map(move |codes| (codes[row] as usize).checked_sub(1));

        let (mut of_documents, mut of_rows) = (Vec::new(), Vec::new());
        for (at, expression) in expressions.iter().enumerate() {
            let holds = |fields: Vec<&str>| Some(expression.holds(&fields, boundary));
            of_documents.push(
                [None].into_iter().chain(normalised.iter().map(|text| holds(vec![text]))).collect::<Vec<_>>(),
            );
            of_rows.push(
                (0..300)
                    .map(|row| holds(fields(row).map(|field| &*normalised[field]).collect()))
                    .collect::<Vec<_>>(),
            );
            let mut test = search.tester(at);
            for (row, &expected) in of_rows[at].iter().enumerate() {
                let raw: Vec<_> = fields(row).map(|field| documents[field].as_bytes()).collect();
                assert_eq!(Some(test(&raw)), expected, "{} on row {row}", spelled[at]);
            }
        }
        for lease in GPUS.iter().map(|gpus| gpus.lease(0, &[]).unwrap()) {
            let text =
                DeviceDocuments::normalised(&lease, None, boundary, count, |at| documents[at].as_bytes())
                    .unwrap();
            let (flags, mut merged) =
                (Flags::scan(&lease, &search, &text).unwrap(), Flags::empty(&lease, &search, 300).unwrap());
            for codes in columns.iter().map(|codes| lease.upload(codes).unwrap()) {
                // SAFETY: there is a code for each row, and none is above the number of documents.
                unsafe {
                    merged.add_field(
                        &lease,
                        Col { codes: codes.address(), width: 4, ..Col::default() },
                        &flags,
                    )
                }
                .unwrap();
            }
            for (at, expression) in spelled.iter().enumerate() {
                assert!(
                    truths(&lease, &flags.evaluate(&lease, at, 1).unwrap()) == of_documents[at],
                    "{expression}"
                );
                assert!(
                    truths(&lease, &merged.evaluate(&lease, at, 0).unwrap()) == of_rows[at],
                    "{expression}"
                );
            }
        }
    }
}

#[test]
fn a_stored_column_is_normalised_once_for_each_boundary() {
    for lease in GPUS.iter().map(|gpus| gpus.lease(0, &[]).unwrap()) {
        for (boundary, expected) in [(Boundary::Word, true), (Boundary::Whitespace, false)] {
            DeviceDocuments::normalised(&lease, Some(77), boundary, 1, |_| b"Ice-Cream").unwrap();
            let kept = DeviceDocuments::normalised(&lease, Some(77), boundary, 1, |_| panic!("it is cached"))
                .unwrap();
            let search = Arc::new(Search::new(&["ice"], boundary).unwrap());
            let codes = Flags::scan(&lease, &search, &kept).unwrap().evaluate(&lease, 0, 0).unwrap();
            assert_eq!(truths(&lease, &codes), [Some(expected)]);
        }
    }
}

//! Upload, download, take and concat.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ListArray},
    compute::concat,
    datatypes::{DataType, Int32Type},
};
use basalt_column::{Column, SEGMENT_ROWS, Segment};

use crate::{
    case::{FEW_SIZES, SIZES, assert_same, each_size},
    data::{Data, Kind},
};

#[test]
fn every_type_comes_back_bit_for_bit() {
    each_size(&SIZES, |case| {
        let data: Vec<Data> =
            Kind::all().iter().map(|kind| kind.column(&mut case.rng, case.rows, 300)).collect();
        let columns: Vec<_> = data.iter().map(|data| case.column(data)).collect();
        for (array, data) in case.gpu.download(&columns).unwrap().iter().zip(&data) {
            assert!(*array == data.array(), "{}", data.data_type);
        }
    });
}

#[test]
fn columns_of_several_segments_come_back_and_stay_resident() {
    each_size(&[SEGMENT_ROWS + 1], |case| {
        for kind in [Kind::Spread(40), Kind::Any(DataType::Utf8View)] {
            let array = kind.column(&mut case.rng, case.rows, 1000).array();
            let column = Column::from_arrays(array.data_type(), std::slice::from_ref(&array));
            case.gpu.resident(&column).unwrap();
            let uploaded = case.gpu.lease().usage().uploaded;
            let resident = case.gpu.resident(&column).unwrap();
            assert_eq!(case.gpu.lease().usage().uploaded, uploaded);
            assert!(case.gpu.download(&[resident]).unwrap() == [array], "{kind:?}");
        }
    });
}

#[test]
fn a_repeated_value_fills_every_row() {
    each_size(&FEW_SIZES, |case| {
        for kind in Kind::all() {
            let value = kind.column(&mut case.rng, 1, 1);
            let column = case.gpu.repeat(&value.array(), case.rows).unwrap();
            assert_same(&case.values(&column), &value.take(vec![0; case.rows]).values, kind);
        }
    });
}

#[test]
fn take_composes_the_ids_of_many_columns() {
    each_size(&FEW_SIZES, |case| {
        let data: Vec<Data> =
            Kind::all().iter().map(|kind| kind.column(&mut case.rng, case.rows, 300)).collect();
        let mut columns: Vec<_> = data.iter().map(|data| case.column(data)).collect();
        let mut rows: Vec<usize> = (0..case.rows).collect();
        for _ in 0..2 {
            let (first, len) = (rows.len() / 4, rows.len() / 2);
            case.gpu.take(&mut columns, &case.gpu.row_range(first, len).unwrap()).unwrap();
            rows = rows[first..first + len].to_vec();
        }
        for (column, data) in columns.iter().zip(&data) {
            assert_same(&case.values(column), &data.take(rows.clone()).values, &data.data_type);
        }
    });
}

#[test]
fn concat_unites_the_domains_of_its_parts() {
    each_size(&FEW_SIZES, |case| {
        let (mut parts, mut expected) = (Vec::new(), vec![Vec::new(); Kind::all().len()]);
        for (rows, distinct) in [(case.rows, 300), (0, 1), (3, 0), (7, 1), (case.rows / 2, 5)] {
            let data: Vec<Data> =
                Kind::all().iter().map(|kind| kind.column(&mut case.rng, rows, distinct)).collect();
            parts.push(data.iter().map(|data| case.column(data)).collect());
            expected.iter_mut().zip(data).for_each(|(all, data)| all.extend(data.values));
        }
        for ((column, expected), kind) in
            case.gpu.concat(&parts).unwrap().iter().zip(expected).zip(Kind::all())
        {
            assert_same(&case.values(column), &expected, kind);
        }
    });
}

#[test]
fn opaque_values_are_carried_along() {
    each_size(&FEW_SIZES, |case| {
        let list = |row: usize| (row % 5 != 3).then(|| vec![Some(row as i32); row % 3]);
        let lists = |rows| -> ArrayRef {
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>((0..rows).map(list)))
        };
        let (first, second) = (lists(case.rows), lists(300));
        let parts = [&first, &second].map(|array| vec![case.gpu.upload_array(array).unwrap()]);
        let both = case.gpu.download(&case.gpu.concat(&parts).unwrap()).unwrap();
        assert!(both == [concat(&[&first, &second]).unwrap()]);
    });
}

#[test]
fn a_new_version_of_a_column_uploads_only_its_new_segments() {
    each_size(&[5001], |case| {
        for kind in Kind::all() {
            let mut segment = |rows, distinct| {
                Arc::new(Segment::encode(&kind.column(&mut case.rng, rows, distinct).array()))
            };
            let [a, b, c, small, other] = [(5001, 9), (5003, 9), (5007, 9), (3, 3), (300, 300)]
                .map(|(rows, distinct)| segment(rows, distinct));
            let mut column =
                Column::new(a.decode(0..0).data_type().clone(), vec![a.clone(), b.clone(), c.clone()]);
            case.gpu.resident(&column).unwrap();
            // An append, a change in the middle that may widen the codes, and a deletion that may narrow them.
            for segments in [vec![&a, &b, &c, &small], vec![&a, &other, &c, &small], vec![&c]] {
                let (earlier, uploaded) = (column.id(), case.gpu.lease().usage().uploaded);
                column = column.with_segments(segments.into_iter().cloned().collect());
                let resident = case.gpu.resident(&column).unwrap();
                assert!(case.gpu.lease().usage().uploaded - uploaded < 5000, "{kind:?}");
                assert!(!case.gpu.lease().holds(earlier));
                let arrays: Vec<_> =
                    column.segments().iter().map(|segment| segment.decode(0..segment.len())).collect();
                let expected = concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap();
                assert!(case.gpu.download(&[resident]).unwrap() == [expected], "{kind:?}");
            }
        }
    });
}

//! Columns against Arrow's own ordering and plain counting, for every kind of type.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, cast, concat};
use arrow::datatypes::{DataType, Field, Int32Type, IntervalUnit, TimeUnit};
use arrow::row::{RowConverter, SortField};
use basalt_column::*;
use fastrand::Rng;
use rayon::prelude::*;

fn all_types() -> Vec<DataType> {
    use DataType::*;
    let zoned = Timestamp(TimeUnit::Nanosecond, Some("Europe/Oslo".into()));
    let mut types =
        vec![Null, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64];
    types.extend([
        Decimal128(38, 4),
        Date32,
        Time64(TimeUnit::Microsecond),
        zoned,
        Duration(TimeUnit::Second),
    ]);
    types.extend([Utf8View, BinaryView, Interval(IntervalUnit::MonthDayNano), Decimal256(76, 0)]);
    types.push(List(Arc::new(Field::new_list_field(Int32, true))));
    types
}

/// A slice of a longer array, with a random spread of values and share of NULLs.
fn random_array(random: &mut Rng, data_type: &DataType, len: usize) -> ArrayRef {
    let skipped = random.usize(..70);
    let rows = skipped + len + 3;
    let null_percent = [0, 0, 10, 100][random.usize(..4)];
    let valid: Vec<bool> = (0..rows).map(|_| random.u8(..100) >= null_percent).collect();
    let spread = [1, 255, 256, 70_000, 1 << 33, 1 << 70][random.usize(..6)];
    let centre = random.i128(-1000..1000);
    let extremes = random.u8(..4) == 0;
    let mut number = |min: i128, max: i128| match random.u8(..20) {
        0 if extremes => min,
        1 if extremes => max,
        _ => (centre + random.i128(0..spread)).clamp(min, max),
    };
    let array: ArrayRef = match data_type {
        DataType::Null => return new_null_array(data_type, len),
        DataType::Boolean => {
            Arc::new(BooleanArray::from_iter((0..rows).map(|_| Some(number(-9999, 9999) % 2 == 0))))
        }
        DataType::Float32 | DataType::Float64 => {
            let special = [0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MIN, 5e-324];
            let numbers = (0..rows).map(|_| number(i64::MIN.into(), i64::MAX.into()));
            let floats =
                numbers.map(|n| special.get(n.rem_euclid(30) as usize).copied().unwrap_or(n as f64 / 8.0));
            cast(&Float64Array::from_iter_values(floats), data_type).unwrap()
        }
        DataType::Utf8View | DataType::BinaryView => {
            let prefixes = ["", "é", "twelve bytes", "a prefix of more than sixteen bytes ", "\0"];
            let text = (0..rows).map(|_| match number(0, 1 << 40) {
                n @ 0..5 => prefixes[n as usize].to_owned(),
                n => format!("{}{}", prefixes[n as usize % 5], n / 5),
            });
            cast(&StringViewArray::from_iter_values(text), data_type).unwrap()
        }
        DataType::List(_) => {
            let lists = (0..rows).map(|row| Some(vec![Some(number(0, 9) as i32); row % 3]));
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))
        }
        fixed => {
            let width = fixed.primitive_width().unwrap();
            let (min, max) = match width {
                16.. => (1 - 10i128.pow(38), 10i128.pow(38) - 1),
                _ if fixed.is_unsigned_integer() => (0, (1 << (8 * width)) - 1),
                _ => (-1 << (8 * width - 1), (1 << (8 * width - 1)) - 1),
            };
            let bytes =
                (0..rows).flat_map(|_| number(min, max).to_le_bytes().into_iter().chain([0; 16]).take(width));
            let data =
                ArrayData::builder(fixed.clone()).len(rows).add_buffer(bytes.collect::<Vec<u8>>().into());
            make_array(data.align_buffers(true).build().unwrap())
        }
    };
    let data = array.to_data().into_builder().nulls(Some(NullBuffer::from(valid)));
    make_array(data.build().unwrap()).slice(skipped, len)
}

fn joined(arrays: &[ArrayRef]) -> ArrayRef {
    concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

/// Through a buffer at an odd address.
fn codes_of(column: &Column, rows: std::ops::Range<usize>) -> Codes {
    let mut codes = Codes::zeroed(column.domain().width(), rows.len());
    let mut buffer = vec![0xaa; codes.as_bytes().len() + 1];
    column.write_codes(rows, &mut buffer[1..]);
    codes.as_bytes_mut().copy_from_slice(&buffer[1..]);
    codes
}

/// The codes mean `array`, keep its order, and stay within the domain.
fn check_codes(random: &mut Rng, array: &ArrayRef, domain: &Domain, codes: &Codes) {
    assert_eq!(codes.width(), domain.width());
    assert!(domain.decode(codes, 0..codes.len()) == array.clone(), "{} changed", domain.data_type);
    assert!(domain.nullable || array.logical_null_count() == 0);
    let nulls = array.logical_nulls();
    for row in 0..codes.len() {
        assert!(codes.get(row) <= domain.max_code);
        assert_eq!(codes.get(row) == 0, nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)));
    }
    if !matches!(domain.encoding, Encoding::Opaque(_)) && domain.data_type != DataType::Null {
        let compare = make_comparator(array, array, SortOptions::default()).unwrap();
        for a in 0..codes.len().min(2000) {
            let b = random.usize(..codes.len());
            assert_eq!(codes.get(a).cmp(&codes.get(b)), compare(a, b), "{}", domain.data_type);
        }
    }
}

#[test]
fn codes_keep_values_and_their_order() {
    let mut random = Rng::with_seed(1);
    for data_type in all_types() {
        for len in [0, 1, 2, 63, 64, 65, 300, 5000].repeat(5) {
            let array = random_array(&mut random, &data_type, len);
            let (domain, codes) = encode(&array);
            check_codes(&mut random, &array, &domain, &codes);
            assert_eq!(domain.nullable, array.logical_null_count() > 0);

            let start = random.usize(..=len);
            let rows = start..random.usize(start..=len);
            assert_eq!(&Segment::encode(&array).decode(rows.clone()), &array.slice(start, rows.len()));
            if domain.max_code < 100_000 {
                let values = domain.values();
                assert_eq!(
                    (values.len() as u128, values.logical_null_count() > 0),
                    (domain.max_code + 1, true)
                );
                for row in rows.take(20) {
                    assert_eq!(&values.slice(codes.get(row) as usize, 1), &array.slice(row, 1));
                }
            }
        }
    }
}

#[test]
fn widths_leave_room_for_null() {
    let width = |max| Domain::of_range(DataType::Decimal128(38, 0), 1, max, false).width();
    let maxima = [0, 255, 256, 65_535, 65_536, (1 << 32) - 1, 1 << 32, (1 << 64) - 1, 1 << 64];
    assert_eq!(maxima.map(width), [1, 1, 2, 2, 4, 4, 8, 8, 16]);
    assert_eq!(Domain::of_range(DataType::Int8, -128, 127, false).range(), Some((-128, 127)));
    assert_eq!(Domain::of_range(DataType::Int8, 1, 0, true).range(), None);
}

#[test]
fn every_nan_is_one_code_above_infinity() {
    for bits in [u64::MAX, 0x7ff0_0000_0000_0001, 0xfff8_0000_0000_0000] {
        assert_eq!(float_code(f64::from_bits(bits)), float_code(f64::NAN));
    }
    assert_eq!(float32_code(f32::from_bits(u32::MAX)), float32_code(f32::NAN));
    assert_eq!(float_code(f64::NAN).cmp(&float_code(f64::INFINITY)), Ordering::Greater);
    assert_eq!(float_code(-0.0) + 1, float_code(0.0));
}

#[test]
fn unified_domains_keep_every_value() {
    let mut random = Rng::with_seed(2);
    for data_type in all_types().iter().cycle().take(300) {
        let lens: Vec<usize> = (0..random.usize(1..4)).map(|_| [0, 1, 40, 600][random.usize(..4)]).collect();
        let arrays: Vec<_> = lens.iter().map(|&len| random_array(&mut random, data_type, len)).collect();
        let encoded: Vec<_> = arrays.iter().map(|array| encode(array)).collect();
        let (unified, recodings) =
            Domain::unify(&encoded.iter().map(|(domain, _)| domain).collect::<Vec<_>>());
        for ((array, (domain, codes)), recoding) in arrays.iter().zip(&encoded).zip(recodings) {
            check_codes(&mut random, array, &unified, &recoding.apply(codes, unified.width()));
            if array.len() < 100 {
                check_codes(
                    &mut random,
                    array,
                    &unified,
                    &domain.recoding_to(&unified).apply(codes, unified.width()),
                );
            }
        }
    }
}

#[test]
fn a_shared_dictionary_needs_no_table() {
    let (domain, _) = encode(&StringViewArray::from(vec!["b", "a"]));
    let (unified, recodings) = Domain::unify(&[&domain, &Domain { nullable: true, ..domain.clone() }]);
    assert_eq!(recodings, [Recoding::Shift(0), Recoding::Shift(0)]);
    assert_eq!((domain.recoding_to(&unified), unified.nullable), (Recoding::Shift(0), true));
}

#[test]
fn values_that_the_target_lacks_become_null() {
    let mut random = Rng::with_seed(3);
    for _ in 0..200 {
        let mut words = || {
            let mut words: Vec<_> =
                (0..[0, 1, 3, 50, 900][random.usize(..5)]).map(|_| random.u32(..999).to_string()).collect();
            words.sort();
            words.dedup();
            (encode(&StringViewArray::from(words.clone())).0, words)
        };
        let ((from, old), (to, new)) = (words(), words());
        let expected = old.iter().map(|word| new.binary_search(word).map_or(0, |index| index as u32 + 1));
        assert_eq!(from.recoding_to(&to), Recoding::Table([0].into_iter().chain(expected).collect()));
    }
}

fn check_statistics(column: &Column, array: &ArrayRef, tolerance: f64) {
    let Statistics { nulls, distinct, unique } = *column.statistics();
    assert_eq!(nulls as usize, array.logical_null_count());
    let values = array.len() - nulls as usize;
    if values == 0 || matches!(column.domain().encoding, Encoding::Opaque(_)) {
        return assert_eq!((distinct as usize, unique), (values, values == 0));
    }
    let array = match array.data_type() {
        // Adding zero folds -0.0 into 0.0.
        DataType::Float32 | DataType::Float64 => {
            let doubles = cast(array, &DataType::Float64).unwrap();
            arrow::compute::kernels::numeric::add(&doubles, &Float64Array::new_scalar(0.0)).unwrap()
        }
        _ => array.clone(),
    };
    let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())]).unwrap();
    let rows = converter.convert_columns(std::slice::from_ref(&array)).unwrap();
    let expected = (0..array.len())
        .filter(|&row| array.is_valid(row))
        .map(|row| rows.row(row))
        .collect::<HashSet<_>>()
        .len();
    assert!((distinct as f64 / expected as f64 - 1.0).abs() <= tolerance, "{distinct} for {expected}");
    assert_eq!(unique, expected == values, "{}", array.data_type());
}

#[test]
fn uneven_segments_share_one_domain() {
    let mut random = Rng::with_seed(4);
    for data_type in all_types().iter().cycle().take(220) {
        let mut pieces = vec![new_empty_array(data_type)];
        let mut segments = Vec::new();
        for _ in 0..random.usize(..4) {
            let mut builder = SegmentBuilder::new(data_type.clone());
            for _ in 0..random.usize(..3) {
                let len = [0, 1, 100, 6000][random.usize(..4)];
                pieces.push(random_array(&mut random, data_type, len));
                builder.push(&pieces[pieces.len() - 1]);
            }
            segments.push(Arc::new(builder.finish()));
        }
        let (column, array) = (Column::new(data_type.clone(), segments), joined(&pieces));
        let start = random.usize(..=array.len());
        for rows in [0..array.len(), start..random.usize(start..=array.len())] {
            let expected = array.slice(rows.start, rows.len());
            check_codes(&mut random, &expected, column.domain(), &codes_of(&column, rows));
        }
        check_statistics(&column, &array, 0.0);
    }
}

#[test]
fn sizes_around_a_segment() {
    let mut random = Rng::with_seed(5);
    for (len, data_type, segments) in [
        (SEGMENT_ROWS - 1, DataType::Int16, vec![SEGMENT_ROWS - 1]),
        (SEGMENT_ROWS, DataType::Float64, vec![SEGMENT_ROWS]),
        (SEGMENT_ROWS + 1, DataType::Int64, vec![SEGMENT_ROWS, 1]),
        (SEGMENT_ROWS + 1, DataType::Utf8View, vec![SEGMENT_ROWS, 1]),
    ] {
        let pieces = [5, len / 2, 0, len - len / 2 - 5].map(|len| random_array(&mut random, &data_type, len));
        let (column, array) = (Column::from_arrays(&data_type, &pieces), joined(&pieces));
        assert_eq!(column.segments().iter().map(|segment| segment.len()).collect::<Vec<_>>(), segments);
        check_codes(&mut random, &array.slice(3, len - 3), column.domain(), &codes_of(&column, 3..len));
        check_statistics(&column, &array, 0.03);
    }
}

#[test]
fn many_segments_are_counted_closely_whatever_their_order() {
    let statistics = |value: fn(i64) -> i64| {
        let segment = |index: i64| {
            let mut builder = SegmentBuilder::new(DataType::Int64);
            let values = Int64Array::from_iter_values((index * 500..(index + 1) * 500).map(value));
            builder.push(&(Arc::new(values) as ArrayRef));
            Arc::new(builder.finish())
        };
        *Column::new(DataType::Int64, (0..100).map(segment).collect()).statistics()
    };
    assert_eq!(statistics(|row| row), Statistics { nulls: 0, distinct: 50_000, unique: true });
    assert_eq!(statistics(|row| row.min(49_998)), Statistics { nulls: 0, distinct: 49_999, unique: false });
    assert_eq!(statistics(|row| row % 300).distinct, 300);
    assert_eq!(statistics(|row| row / 100).distinct, 500);
    assert_eq!(statistics(|row| row.max(40_000)).distinct, 10_000);
}

#[test]
fn one_repeat_among_many_wide_values_is_not_unique() {
    let keys: ArrayRef = Arc::new(Int64Array::from_iter_values((0..300_000).map(|key| key << 30)));
    let unique = Column::from_arrays(&DataType::Int64, std::slice::from_ref(&keys));
    let repeated = Column::from_arrays(&DataType::Int64, &[keys.slice(77, 1), keys]);
    assert_eq!(*unique.statistics(), Statistics { nulls: 0, distinct: 300_000, unique: true });
    assert_eq!(*repeated.statistics(), Statistics { nulls: 0, distinct: 300_000, unique: false });
    assert_ne!(unique.id(), repeated.id());
}

#[test]
fn only_repeating_text_gets_a_dictionary() {
    let segment = |distinct: usize| {
        let text =
            StringViewArray::from_iter_values((0..200_000).map(|row| format!("{:020}", row % distinct)));
        let mut builder = SegmentBuilder::new(DataType::Utf8View);
        (0..25).for_each(|batch| builder.push(&text.slice(batch * 8000, 8000)));
        let segment = builder.finish();
        assert!(segment.decode(0..200_000).as_string_view() == &text);
        segment
    };
    // No single batch has a repeat, but the segment does.
    assert_eq!(segment(10_000).coded().map(|(_, codes)| codes.width()), Some(2));
    let plain = segment(200_000);
    assert!(plain.coded().is_none());
    assert!(plain.bytes() < 200_000 * 25, "{} bytes", plain.bytes());
}

/// A worker that waits inside the first call must not pick up a job that makes the second.
#[test]
fn workers_may_all_ask_for_the_same_domain() {
    let text: ArrayRef = Arc::new(StringViewArray::from_iter_values((0..40_000).map(|row| row.to_string())));
    let segment = Arc::new(Segment::encode(&text));
    for _ in 0..5 {
        let column = Column::new(DataType::Utf8View, vec![segment.clone(); 5]);
        let seen = |_| (column.domain().max_code, column.statistics().distinct);
        assert_eq!((0..64).into_par_iter().map(seen).collect::<Vec<_>>(), [(40_000, 40_000); 64]);
    }
}

#[test]
fn canonical_forms_change_no_value() {
    let canonical = |array: ArrayRef| canonicalize(&array).ok();
    let words = DictionaryArray::<Int32Type>::from_iter([Some("b"), None, Some("b")]);
    assert_eq!(
        canonical(Arc::new(words)),
        Some(Arc::new(StringViewArray::from(vec![Some("b"), None, Some("b")])) as _)
    );
    assert_eq!(
        canonical(Arc::new(Date64Array::from(vec![-86_400_000]))),
        Some(Arc::new(Date32Array::from(vec![-1])) as _)
    );
    assert_eq!(canonical(Arc::new(Date64Array::from(vec![1]))), None);
    assert_eq!(canonical(Arc::new(TimestampSecondArray::from(vec![i64::MAX]))), None);
    assert!(all_types().iter().all(|data_type| canonical_type(data_type) == *data_type));
}

#[test]
fn batches_in_memory_come_back_in_order() {
    let numbers: ArrayRef = Arc::new(Int32Array::from_iter_values(0..200_000));
    let batch = RecordBatch::try_from_iter([("n", numbers.clone())]).unwrap();
    let source = MemorySource::new(
        batch.schema(),
        vec![batch.slice(0, 7), batch.slice(7, 0), batch.slice(7, 199_993)],
    );
    let batches = (0..source.parts()).flat_map(|part| source.read(part).unwrap());
    assert!(joined(&batches.map(|batch| batch.unwrap().column(0).clone()).collect::<Vec<_>>()) == numbers);
    assert_eq!(source.expected_rows(), 200_000);
}

#[test]
fn versions_of_a_column_agree_with_columns_made_afresh() {
    let mut random = Rng::with_seed(11);
    for data_type in all_types() {
        let fresh = |random: &mut Rng, most: usize| {
            let rows = random.usize(1..most);
            Arc::new(Segment::encode(&random_array(random, &data_type, rows)))
        };
        let mut column = Column::new(data_type.clone(), (0..12).map(|_| fresh(&mut random, 300)).collect());
        for _ in 0..40 {
            let mut segments = column.segments().to_vec();
            let place = random.usize(..segments.len());
            match random.u8(..4) {
                0 if segments.len() > 1 => drop(segments.remove(place)),
                1 => segments[place] = fresh(&mut random, 300),
                _ => segments.push(fresh(&mut random, 9)),
            }
            column = column.with_segments(segments);
            // Some versions are never read.
            if random.bool() {
                let arrays: Vec<_> =
                    column.segments().iter().map(|segment| segment.decode(0..segment.len())).collect();
                check_codes(
                    &mut random,
                    &joined(&arrays),
                    column.domain(),
                    &codes_of(&column, 0..column.len()),
                );
                let (own, afresh) =
                    (*column.statistics(), *Column::from_arrays(&data_type, &arrays).statistics());
                assert!(own.nulls == afresh.nulls && (afresh.unique || !own.unique), "{own:?} {afresh:?}");
            }
        }
    }
}

#[test]
fn a_key_stays_unique_until_an_append_repeats_a_value() {
    let segment = |values: Vec<i64>| Arc::new(Segment::encode(&Int64Array::from(values)));
    let first = Column::new(DataType::Int64, vec![segment((0..1000).map(|value| value * 2).collect())]);
    assert!(first.statistics().unique);
    for (added, unique) in
        [(vec![2000, 2001], true), (vec![3, 5], true), (vec![3, 4], false), (vec![2000, 2000], false)]
    {
        let next = first.with_segments(vec![first.segments()[0].clone(), segment(added)]);
        assert_eq!(next.statistics().unique, unique);
    }
}

#[test]
fn selections_keep_the_rows_that_comparing_values_does() {
    let mut random = Rng::with_seed(12);
    let values = |array: &ArrayRef| -> Vec<Option<i128>> {
        let digits = if let DataType::Decimal128(..) = array.data_type() {
            array.clone()
        } else {
            cast(array, &DataType::Decimal128(38, 0)).unwrap()
        };
        digits.as_primitive::<arrow::datatypes::Decimal128Type>().iter().collect()
    };
    for data_type in all_types().iter().filter(|ty| ty.is_integer() || matches!(ty, DataType::Decimal128(..)))
    {
        for _ in 0..150 {
            let lengths = [random.usize(1..400), random.usize(..40), random.usize(..40)];
            let [array, first, second] = lengths.map(|len| random_array(&mut random, data_type, len));
            let keys = [first, second, array.slice(0, random.usize(..=array.len().min(5)))];
            let (own, wanted) = (values(&array), values(&joined(&keys)));
            let ((domain, codes), set) = (encode(&array), KeySet::new(&keys));
            let distinct: HashSet<i128> = wanted.iter().flatten().copied().collect();
            assert!(!set.is_unique() || distinct.len() == wanted.iter().flatten().count());

            let mut limit =
                || own[random.usize(..own.len())].map_or(i128::MIN, |value| value + random.i128(-1..2));
            let (min, max, start) = (limit(), limit(), own.len() / 7);
            let mut rows = Selection::Run(start..own.len());
            rows.keep_between(&domain, &codes, (min, max));
            let between: Vec<bool> = (0..own.len())
                .map(|row| row >= start && own[row].is_some_and(|value| (min..=max).contains(&value)))
                .collect();
            assert_eq!(rows.flags(own.len()), between);
            assert!(
                Segment::encode(&array).decode_selected(&rows)
                    == arrow::compute::filter(&array, &between.clone().into()).unwrap()
            );

            assert!(set.may_meet(&domain) || !own.iter().flatten().any(|value| distinct.contains(value)));
            if domain.max_code < 1 << 16 {
                let [mut listed, mut selected] = [(); 2].map(|()| Selection::Run(start..own.len()));
                listed.keep_listed(&codes, &set.table(&domain));
                set.select(&domain, &codes, &mut selected);
                assert_eq!(listed.flags(own.len()), selected.flags(own.len()));
            }
            for mut rows in [rows, Selection::Run(0..own.len())] {
                let before = rows.flags(own.len());
                set.select(&domain, &codes, &mut rows);
                for (row, kept) in rows.flags(own.len()).into_iter().enumerate() {
                    let is_key = before[row] && own[row].is_some_and(|value| distinct.contains(&value));
                    assert!(kept == is_key || kept && !set.is_exact() && before[row] && own[row].is_some());
                }
            }
        }
    }
}

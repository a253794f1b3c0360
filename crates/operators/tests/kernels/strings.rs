//! LIKE, length and substrings of text.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use basalt_operators::{LikePattern, Slice};

use crate::{
    case::{Case, SIZES, assert_same, each_size},
    data::{Data, Value},
};

fn word(case: &mut Case, alphabet: &[char], longest: usize) -> String {
    (0..case.rng.usize(..=longest)).map(|_| alphabet[case.rng.usize(..alphabet.len())]).collect()
}

/// Short strings repeat, so kernels go by code; long ones do not, so they go by row.
fn texts(case: &mut Case) -> (Data, Vec<Option<Vec<char>>>) {
    let (rows, longest) = (case.rows, [2, 14][case.rng.usize(..2)]);
    let text = |_| (case.rng.usize(..10) > 0).then(|| word(case, &['a', 'b', 'é', '東', '%'], longest));
    let texts: Vec<Option<String>> = (0..rows).map(text).collect();
    let values =
        texts.iter().map(|text| text.as_deref().map_or(Value::Null, |text| Value::Text(text.into())));
    let data = Data { data_type: DataType::Utf8View, values: values.collect() };
    (data, texts.iter().map(|text| Some(text.as_ref()?.chars().collect())).collect())
}

fn is_like(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skipped| is_like(&text[skipped..], rest)),
        ['_', rest @ ..] => !text.is_empty() && is_like(&text[1..], rest),
        ['\\', wanted, rest @ ..] | [wanted, rest @ ..] => {
            text.first() == Some(wanted) && is_like(&text[1..], rest)
        }
    }
}

#[test]
fn like_and_length() {
    each_size(&SIZES, |case| {
        let (data, texts) = texts(case);
        let column = case.column(&data);
        for _ in 0..8 {
            let pattern = word(case, &['a', 'é', '東', '%', '%', '_', '\\'], 5);
            let Some(compiled) = LikePattern::new(&pattern) else { continue };
            let characters: Vec<char> = pattern.chars().collect();
            let expected =
                Data::booleans(texts.iter().map(|text| Some(is_like(text.as_ref()?, &characters))));
            assert_same(&case.values(&case.gpu.like(&column, &compiled).unwrap()), &expected.values, pattern);
        }
        let lengths: Vec<_> = texts
            .iter()
            .map(|text| text.as_ref().map_or(Value::Null, |text| Value::Exact(text.len() as i128)))
            .collect();
        assert_same(&case.values(&case.gpu.length(&column).unwrap()), &lengths, "length");
    });
}

#[test]
fn rows_with_the_same_substring_share_a_representative() {
    each_size(&SIZES, |case| {
        let (data, texts) = texts(case);
        let column = case.column(&data);
        let characters =
            [(0, 2), (1, 3), (2, u32::MAX), (0, 0)].map(|(skip, take)| Slice::Characters { skip, take });
        for slice in
            characters.into_iter().chain([0, 1, 3].map(|skip| Slice::Field { skip, separator: b'a' }))
        {
            let of = |text: &Vec<char>| match slice {
                Slice::Characters { skip, take } => {
                    text.iter().skip(skip as usize).take(take as usize).collect()
                }
                Slice::Field { skip, .. } => {
                    text.split(|&c| c == 'a').nth(skip as usize).unwrap_or_default().iter().collect()
                }
            };
            let slices: Vec<Option<String>> = texts.iter().map(|text| text.as_ref().map(of)).collect();
            let (firsts, positions) = case.gpu.distinct_slices(&column, slice).unwrap();
            let firsts = case.ids(&firsts);
            assert_eq!(firsts.len(), slices.iter().collect::<HashSet<_>>().len());
            let represented: Vec<_> =
                case.ids(&positions).iter().map(|&position| slices[firsts[position]].clone()).collect();
            assert_same(&represented, &slices, slice);
        }
    });
}

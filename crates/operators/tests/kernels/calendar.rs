//! The calendar, on the host and on the device, against counting the days one by one.

use arrow::datatypes::DataType::Int64;
use basalt_operators::{Term, calendar};

use crate::{
    case::{assert_same, each_size},
    data::Data,
};

/// The first day and the number of each month of the years -401 to 2401.
fn months() -> Vec<(i64, i64)> {
    let length = |month: i64| {
        let year = month.div_euclid(12);
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        [31, 28 + i64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month.rem_euclid(12) as usize]
    };
    let mut day = -(-401 * 12..1970 * 12).map(length).sum::<i64>();
    let month = |month| {
        day += length(month);
        (day - length(month), month)
    };
    (-401 * 12..2402 * 12).map(month).collect()
}

#[test]
fn months_begin_and_end_on_the_right_days() {
    let months = months();
    for &(day, month) in &months {
        assert_eq!(calendar::day_of_month(month), day);
        assert_eq!([day - 1, day].map(calendar::month_of_day), [month - 1, month]);
    }
    each_size(&[months.len()], |case| {
        let data =
            |of: fn(&(i64, i64)) -> i64| Data::exact(Int64, months.iter().map(|month| of(month).into()));
        let mut check = |from: Data, function: fn(Term) -> Term, to: Data| {
            let term = function(Term::column(&case.column(&from)));
            assert_same(&case.values(&case.gpu.evaluate(from.len(), term).unwrap()), &to.values, "calendar");
        };
        check(data(|month| month.1), Term::day_of_month, data(|month| month.0));
        check(data(|month| month.0), Term::month_of_day, data(|month| month.1));
        check(data(|month| month.0 - 1), Term::month_of_day, data(|month| month.1 - 1));
    });
}

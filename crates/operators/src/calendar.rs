//! The Gregorian calendar as two functions, from which every date part follows by plain arithmetic.
//! Days count from 1970-01-01, and months from January of year 0. `kernels/expression.cu` has the same two.
//!
//! Both count years from March, which puts the leap day last and makes month lengths follow a line.

const DAYS_PER_ERA: i64 = 146_097;
/// From March 1 of year 0 to 1970-01-01.
const EPOCH: i64 = 719_468;

/// The month that a day lies in.
pub fn month_of_day(day: i64) -> i64 {
    let (era, day) = ((day + EPOCH).div_euclid(DAYS_PER_ERA), (day + EPOCH).rem_euclid(DAYS_PER_ERA));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (year * 365 + year / 4 - year / 100);
    (era * 400 + year) * 12 + (day * 5 + 2) / 153 + 2
}

/// The first day of a month.
pub fn day_of_month(month: i64) -> i64 {
    let (era, month) = ((month - 2).div_euclid(4800), (month - 2).rem_euclid(4800));
    let year = month / 12;
    era * DAYS_PER_ERA + year * 365 + year / 4 - year / 100 + (month % 12 * 153 + 2) / 5 - EPOCH
}

//! The one rule by which a name finds a column, a member or a table.

use std::borrow::Borrow;

use arrow::datatypes::Field;

/// Whether two names differ at most in case.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        a.to_lowercase() == b.to_lowercase()
    }
}

/// The position of `wanted`, or else of the only name that differs from it just in case.
pub fn find_name(names: impl IntoIterator<Item: AsRef<str>> + Clone, wanted: &str) -> Option<usize> {
    names.clone().into_iter().position(|name| name.as_ref() == wanted).or_else(|| {
        let mut alike = names.into_iter().enumerate().filter(|(_, name)| same_name(name.as_ref(), wanted));
        alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index)
    })
}

/// As [`find_name`], among fields.
pub fn find_field(fields: &[impl Borrow<Field>], wanted: &str) -> Option<usize> {
    find_name(fields.iter().map(|field| field.borrow().name()), wanted)
}

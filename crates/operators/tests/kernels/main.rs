//! Seeded property tests of every kernel against plain CPU answers.
//!
//! They run on an emulated GPU, or with `BASALT_TEST_GPU=real` on the machine's own.

mod aggregate;
mod calendar;
mod case;
mod data;
mod distinct;
mod expression;
mod join;
mod select;
mod sort;
mod strings;
mod transfer;
mod window;

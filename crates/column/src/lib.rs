//! Compact columns, their statistics, and Arrow in and out.

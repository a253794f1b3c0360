//! The language and both engines, against a naive matcher.
//!
//! The GPU is emulated, which needs `--features emulator`, or real if `BASALT_TEST_GPU=real`.

mod changes;
mod devices;
mod language;
mod oracle;
mod rules;
mod search;

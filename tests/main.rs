//! All the tests of Basalt as a whole, in one binary because linking DataFusion is slow.
//!
//! The GPU is an emulated one, which needs `--features emulator`, or a real one if `BASALT_TEST_GPU=real`.

mod cluster;
mod command;
mod files;
mod library;
mod reference;
mod saved_files;
mod scale;
mod scheduler;
mod sql_logic;
mod support;
mod text;
mod tpcds;
mod writes;

//! The `basalt` binary, as a user meets it.

mod answers;
mod bench;
mod devices;
mod errors;
mod formats;
mod installation;
mod load;
mod matching;
mod scripts;
mod shell;

//! Files and generated data, as Arrow.

//! The database folder: catalog, snapshots and commits.

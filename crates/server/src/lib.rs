//! Serves a database over the PostgreSQL protocol.

//! Relational operators over device columns.

//! The SQLSTATE codes of [`Error::sqlstate`](crate::Error::sqlstate), which are PostgreSQL's.

pub const WARNING: &str = "01000";
pub const CONNECTION_FAILURE: &str = "08006";
pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const UNSUPPORTED: &str = "0A000";
pub const TOO_MANY_ROWS: &str = "21000";

/// A bad value that no narrower code describes.
pub const DATA_EXCEPTION: &str = "22000";
pub const TEXT_TOO_LONG: &str = "22001";
pub const OUT_OF_RANGE: &str = "22003";
pub const INVALID_TIME_TEXT: &str = "22007";
pub const TIME_OUT_OF_RANGE: &str = "22008";
pub const DIVISION_BY_ZERO: &str = "22012";
pub const INVALID_LOGARITHM: &str = "2201E";
pub const INVALID_POWER: &str = "2201F";
pub const INVALID_LIMIT: &str = "2201W";
pub const INVALID_ENCODING: &str = "22021";
pub const INVALID_VALUE: &str = "22023";
pub const INVALID_TEXT: &str = "22P02";
pub const INVALID_BINARY: &str = "22P03";
pub const BAD_COPY_DATA: &str = "22P04";

pub const NOT_NULL_VIOLATION: &str = "23502";
pub const UNIQUE_VIOLATION: &str = "23505";
pub const CHECK_VIOLATION: &str = "23514";

pub const IN_TRANSACTION: &str = "25001";
pub const READ_ONLY: &str = "25006";
pub const NO_TRANSACTION: &str = "25P01";
pub const ABORTED_TRANSACTION: &str = "25P02";
pub const IDLE_IN_TRANSACTION: &str = "25P03";
pub const UNDEFINED_STATEMENT: &str = "26000";
pub const HAS_DEPENDENTS: &str = "2BP01";
pub const UNDEFINED_CURSOR: &str = "34000";
pub const UNDEFINED_SAVEPOINT: &str = "3B001";
pub const UNDEFINED_SCHEMA: &str = "3F000";
pub const SERIALIZATION_FAILURE: &str = "40001";
pub const COMPLETION_UNKNOWN: &str = "40003";

/// A mistake in a statement that no narrower code describes.
pub const INVALID_STATEMENT: &str = "42000";
pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
pub const SYNTAX_ERROR: &str = "42601";
pub const DUPLICATE_COLUMN: &str = "42701";
pub const AMBIGUOUS_COLUMN: &str = "42702";
pub const UNDEFINED_COLUMN: &str = "42703";
pub const UNDEFINED_OBJECT: &str = "42704";
pub const DUPLICATE_OBJECT: &str = "42710";
pub const GROUPING_ERROR: &str = "42803";
pub const TYPE_MISMATCH: &str = "42804";
pub const WRONG_OBJECT_TYPE: &str = "42809";
pub const CANNOT_CAST: &str = "42846";
pub const UNDEFINED_FUNCTION: &str = "42883";
pub const UNDEFINED_TABLE: &str = "42P01";
pub const UNDEFINED_PARAMETER: &str = "42P02";
pub const DUPLICATE_CURSOR: &str = "42P03";
pub const DUPLICATE_STATEMENT: &str = "42P05";
pub const DUPLICATE_SCHEMA: &str = "42P06";
pub const DUPLICATE_TABLE: &str = "42P07";
pub const INVALID_COLUMN_REFERENCE: &str = "42P10";
pub const INVALID_DEFINITION: &str = "42P16";

pub const INSUFFICIENT_RESOURCES: &str = "53000";
pub const DISK_FULL: &str = "53100";
pub const OUT_OF_MEMORY: &str = "53200";
pub const LIMIT_EXCEEDED: &str = "54000";
pub const WRONG_STATE: &str = "55000";
pub const CANCELLED: &str = "57014";
pub const SHUTDOWN: &str = "57P01";
pub const SYSTEM_ERROR: &str = "58000";
pub const IO_ERROR: &str = "58030";
pub const UNDEFINED_FILE: &str = "58P01";
pub const INTERNAL_ERROR: &str = "XX000";
pub const DAMAGED_DATA: &str = "XX001";

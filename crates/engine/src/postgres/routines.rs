//! The routines that `pg_type` names. Nothing can call them, but drivers tell the kinds of types by them.
//!
//! A column of the type `regproc` has their names, and `-` for none.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{AsArray, UInt32Array},
    datatypes::DataType,
};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

use super::{OID, types::TYPES};

/// Between the OIDs of PostgreSQL's own routines and those of its views.
const FIRST_OID: u32 = 10_000;
const VERBS: [&str; 4] = ["in", "out", "recv", "send"];

static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let prefixes = TYPES.iter().map(|ty| ty.name).chain(["array_"]);
    let names = prefixes.flat_map(|prefix| VERBS.map(|verb| format!("{prefix}{verb}")));
    names.chain(["array_subscript_handler".into()]).collect()
});

/// With their OIDs.
pub(super) fn all() -> impl Iterator<Item = (u32, &'static String)> {
    (FIRST_OID..).zip(&*NAMES)
}

/// The function from a name to its OID, which is 0 for none.
pub(crate) fn routine_oid() -> Arc<ScalarUDF> {
    let body = |args: &[ColumnarValue]| {
        let oid = |name: &str| all().find(|own| own.1 == name).map_or(0, |own| own.0);
        let names = ColumnarValue::values_to_arrays(args)?.remove(0);
        let oids: UInt32Array = names.as_string_view().iter().map(|name| name.map(oid)).collect();
        Ok(ColumnarValue::Array(Arc::new(oids)))
    };
    Arc::new(create_udf("routine oid", vec![DataType::Utf8View], OID, Volatility::Immutable, Arc::new(body)))
}

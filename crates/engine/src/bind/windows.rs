//! Named windows, written out where they are used. The binder drops the base of `OVER (w ORDER BY x)`.

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, VisitMut, WindowSpec, WindowType,
};

use super::{
    build::{self, own_expressions},
    located, normalised,
};
use crate::{Error, Result};

/// In the name of a window's base, this comes before what its frame excludes.
pub(super) const EXCLUSION_MARK: &str = " EXCLUDE ";
/// The function of what a frame excludes, as a last key of PARTITION BY.
pub(crate) const EXCLUDE: &str = "frame without";

fn mistake(name: &Ident, problem: &str) -> Error {
    located(Error::new(format!("the window {name} {problem}")), &Expr::Identifier(name.clone()))
}

/// A window may be based only on those before it.
fn named(name: &Ident, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let place = definitions.iter().position(|definition| normalised(&definition.0) == normalised(name));
    let place = place.ok_or_else(|| mistake(name, "is not defined"))?;
    match &definitions[place].1 {
        NamedWindowExpr::NamedWindow(other) => named(other, &definitions[..place]),
        NamedWindowExpr::WindowSpec(window) => complete(window.clone(), &definitions[..place]),
    }
}

pub(super) fn complete(mut window: WindowSpec, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(name) = &window.window_name.take() else { return Ok(window) };
    if let Some((base, excluded)) = name.value.rsplit_once(EXCLUSION_MARK) {
        window.window_name = (!base.is_empty()).then(|| Ident { value: base.into(), ..name.clone() });
        let mut window = complete(window, definitions)?;
        window.partition_by.push(build::call(EXCLUDE, vec![build::text(excluded)]));
        return Ok(window);
    }
    let base = named(name, definitions)?;
    let has_two_orders = !base.order_by.is_empty() && !window.order_by.is_empty();
    if has_two_orders || !window.partition_by.is_empty() || base.window_frame.is_some() {
        return Err(mistake(name, "can only be given an ORDER BY or a frame that it lacks"));
    }
    Ok(WindowSpec {
        order_by: [base.order_by, window.order_by].concat(),
        window_frame: window.window_frame,
        ..base
    })
}

pub(super) fn write_out(node: &mut impl VisitMut, definitions: &[NamedWindowDefinition]) -> Result<()> {
    let mut outcome = Ok(());
    own_expressions(node, |expr| {
        let Expr::Function(call) = expr else { return };
        let window = match call.over.take() {
            Some(WindowType::NamedWindow(name)) => named(&name, definitions),
            Some(WindowType::WindowSpec(window)) => complete(window, definitions),
            None => return,
        };
        match window {
            Ok(window) => call.over = Some(WindowType::WindowSpec(window)),
            Err(error) => outcome = Err(error),
        }
    });
    outcome
}

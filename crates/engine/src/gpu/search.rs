//! `MATCHES` of columns against a literal, in the text kernels. Any other call is tabulated.

use basalt_operators::DeviceColumn;

use super::Scope;
use crate::{
    Result,
    plan::Expr,
    text::{Compiled, Matches},
};

pub(super) struct SearchCall<'a> {
    function: &'a Matches,
    texts: &'a [Expr],
    expression: &'a str,
}

impl<'a> SearchCall<'a> {
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let (function, texts, expression) = Matches::of(expr)?;
        let call = Self { function, texts, expression: Matches::literal(expression)? };
        texts.iter().all(|text| text.as_column().is_some()).then_some(call)
    }

    pub fn run(&self, scope: &Scope) -> Result<DeviceColumn> {
        let Compiled { search, expression } = self.function.search_for(self.expression)?;
        let texts = scope.columns(self.texts)?;
        Ok(match self.function.of_row {
            true => scope.gpu.search_fields(&texts, scope.relation.rows, &search, expression),
            false => scope.gpu.search(&texts[0], &search, expression),
        }?)
    }
}

//! Finding `$1` and its like in a syntax tree, and putting other things in their place.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::{
    ast::{
        self, Expr, FunctionArguments, Ident, LimitClause, NamedWindowExpr, Query, Select, SelectItem,
        Statement, TableFactor, Visit, VisitMut, VisitorMut, WindowFrameBound, WindowSpec, WindowType,
    },
    tokenizer::Span,
};
use hashbrown::HashMap;

use crate::{
    Error, Result,
    bind::{self, located},
    sqlstate,
    temporal::INTERVAL,
    walk::{visit_expressions, visit_expressions_mut, walk_mut},
};

/// As many as PostgreSQL's protocol can number.
const MAX_PARAMETERS: usize = 65_535;

/// Planning needs some arguments' values. Until those are known, one of these stands for each.
pub(super) type Sample = (DataType, &'static str);

const COUNT: Sample = (DataType::Int64, "1");
const FIELD: Sample = (DataType::Utf8View, "day");
const SHARE: Sample = (DataType::Float64, "0.5");

/// The functions that have such an argument, and which one it is.
const CONSTANT_ARGUMENTS: [(&str, usize, Sample); 11] = [
    ("date_bin", 0, (INTERVAL, "1 day")),
    ("date_part", 0, FIELD),
    ("date_trunc", 0, FIELD),
    ("lag", 1, COUNT),
    ("lead", 1, COUNT),
    ("nth_value", 1, COUNT),
    ("ntile", 0, COUNT),
    ("percentile_cont", 0, SHARE),
    ("percentile_disc", 0, SHARE),
    ("string_agg", 1, (DataType::Utf8View, ",")),
    ("trunc", 1, COUNT),
];

/// One use of a parameter.
#[derive(Default)]
pub(super) struct Place {
    /// 0 for `$1`.
    pub index: usize,
    /// Present if planning needs the value.
    pub sample: Option<Sample>,
    /// The type of a cast right around it.
    pub cast: Option<ast::DataType>,
}

impl Place {
    pub fn parameter(&self) -> Expr {
        Expr::value(ast::Value::Placeholder(format!("${}", self.index + 1)))
    }
}

pub(super) struct Places {
    found: HashMap<Span, Place>,
    /// Whether columns are named for a client of PostgreSQL's protocol.
    is_remote: bool,
}

/// The text and the place of a parameter.
fn placeholder(expr: &Expr) -> Option<(&str, Span)> {
    match expr {
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(text), span }) => Some((text, *span)),
        _ => None,
    }
}

fn has_parameter(tree: &impl Visit) -> bool {
    let stop = |expr: &Expr| placeholder(expr).map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()));
    visit_expressions(tree, stop).is_break()
}

fn keep_name(item: &mut SelectItem, is_remote: bool) {
    if let SelectItem::UnnamedExpr(expr) = item
        && has_parameter(expr)
    {
        let name = if is_remote { bind::client_name(expr) } else { expr.to_string() };
        *item = SelectItem::ExprWithAlias { alias: Ident::with_quote('"', name), expr: expr.clone() };
    }
}

pub(super) fn refuse_any(statement: &mut Statement) -> Result<()> {
    Places::find(statement, false)?.replace(statement, |place| {
        Err(Error::coded(
            sqlstate::UNDEFINED_PARAMETER,
            format!("there is no value for the parameter ${}", place.index + 1),
        ))
    })
}

impl Places {
    /// Also gives the columns that have parameters in them the names that they are to keep.
    pub fn find(statement: &mut Statement, is_remote: bool) -> Result<Self> {
        let mut places = Self { found: HashMap::new(), is_remote };
        walk_mut(statement, &mut places).break_value().map_or(Ok(places), Err)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Place> {
        self.found.values()
    }

    pub fn of(&self, expr: &Expr) -> Option<&Place> {
        self.found.get(&placeholder(expr)?.1)
    }

    pub fn replace(&self, tree: &mut impl VisitMut, make: impl Fn(&Place) -> Result<Expr>) -> Result<()> {
        let visit = visit_expressions_mut(tree, |expr| {
            match self.of(expr).map(&make) {
                Some(Ok(new)) => *expr = new,
                Some(Err(error)) => return ControlFlow::Break(located(error, &*expr)),
                None => {}
            }
            ControlFlow::Continue(())
        });
        visit.break_value().map_or(Ok(()), Err)
    }

    /// Marks all the parameters in `tree`.
    fn need_values(&mut self, tree: &impl Visit, sample: &Sample) {
        let _ = visit_expressions(tree, |expr| {
            if let Some((_, span)) = placeholder(expr) {
                self.found.entry(span).or_default().sample = Some(sample.clone());
            }
            ControlFlow::<()>::Continue(())
        });
    }

    fn window(&mut self, window: &WindowSpec) {
        for bound in
            window.window_frame.iter().flat_map(|frame| frame.end_bound.iter().chain([&frame.start_bound]))
        {
            if let WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) = bound {
                self.need_values(offset, &COUNT);
            }
        }
    }

    fn call(&mut self, call: &ast::Function) {
        if let Some(WindowType::WindowSpec(window)) = &call.over {
            self.window(window);
        }
        let (FunctionArguments::List(list), name) = (&call.args, call.name.to_string()) else { return };
        for (_, index, sample) in
            CONSTANT_ARGUMENTS.iter().filter(|known| known.0.eq_ignore_ascii_case(&name))
        {
            list.args.get(*index).inspect(|argument| self.need_values(*argument, sample));
        }
    }
}

impl VisitorMut for Places {
    type Break = Error;

    /// A view or a default is stored as text, and would outlive the value.
    fn post_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        use Statement::*;
        let takes_values = match statement {
            Insert(ast::Insert { returning, .. })
            | Update(ast::Update { returning, .. })
            | Delete(ast::Delete { returning, .. }) => {
                returning.iter_mut().flatten().for_each(|item| keep_name(item, self.is_remote));
                true
            }
            Query(_) | Explain { .. } | Copy { .. } => true,
            CreateTable(create) => !has_parameter(&create.columns) && !has_parameter(&create.constraints),
            _ => false,
        };
        if takes_values || self.found.is_empty() {
            return ControlFlow::Continue(());
        }
        ControlFlow::Break(Error::unsupported(format!("a parameter in this {}", bind::keywords(statement))))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(limit @ LimitClause::LimitOffset { .. }) = &query.limit_clause {
            self.need_values(limit, &COUNT);
        }
        self.need_values(&query.fetch, &COUNT);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        select.projection.iter_mut().for_each(|item| keep_name(item, self.is_remote));
        for named in &select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = &named.1 {
                self.window(window);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        // No stand-in would do for a file's name, on which the columns depend.
        if let TableFactor::Table { name, args: Some(args), .. } = factor
            && ["generate_series", "range"].iter().any(|series| name.to_string().eq_ignore_ascii_case(series))
        {
            self.need_values(&args.args, &COUNT);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match &*expr {
            Expr::Function(call) => self.call(call),
            Expr::Cast { expr, data_type, .. } if let Some((_, span)) = placeholder(expr) => {
                self.found.entry(span).or_default().cast = Some(data_type.clone());
            }
            _ => {}
        }
        let Some((text, span)) = placeholder(expr) else { return ControlFlow::Continue(()) };
        let Some(number @ 1..=MAX_PARAMETERS) = text.strip_prefix('$').and_then(|digits| digits.parse().ok())
        else {
            let message = format!("{text} is not a parameter: they are $1 to ${MAX_PARAMETERS}");
            return ControlFlow::Break(located(Error::new(message), &*expr));
        };
        self.found.entry(span).or_default().index = number - 1;
        ControlFlow::Continue(())
    }
}

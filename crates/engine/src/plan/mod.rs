//! Basalt's own plans, which the rewrites work on and both devices run.
//!
//! **Invariants:** every column of a plan has one [`Id`], which no operator renames, so a rewrite moves
//! an expression without rebinding it. Every expression carries its type, and its operands have been cast
//! to what it takes. Types are canonical, except around the call of a DataFusion function.

mod coerce;
mod display;
pub(crate) mod encoding;
mod expr;
mod simplify;
mod statistic;

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::DataType};
use basalt_store::Table;
use datafusion::logical_expr::{AggregateUDF, TableSource, WindowFrame, WindowUDF, expr::NullTreatment};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    coerce::{
        check_cast, common_type, innermost, is_exact, is_opaque, member_sources, scale, unify, widens,
        with_innermost,
    },
    expr::{Expr, Op},
    statistic::Statistic,
};
pub(crate) use basalt_operators::{Arithmetic, Comparison};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Id(pub u32);

impl Id {
    /// In order, and each once.
    pub fn distinct(ids: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let mut ids = Vec::from_iter(ids);
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

#[derive(Clone)]
pub(crate) struct ColumnInfo {
    pub name: String,
    pub ty: DataType,
    /// The stored column whose statistics describe this one.
    pub origin: Option<(Arc<Table>, usize)>,
}

#[derive(Clone, Default)]
pub(crate) struct Columns(Vec<ColumnInfo>);

impl Columns {
    pub fn add(&mut self, info: ColumnInfo) -> Id {
        self.0.push(info);
        Id(self.0.len() as u32 - 1)
    }

    pub fn fresh(&mut self, name: &str, ty: DataType) -> Id {
        self.add(ColumnInfo { name: name.into(), ty, origin: None })
    }

    /// A new column for the values of `expr`, which inherits a plain column's description.
    pub fn like(&mut self, name: &str, expr: &Expr) -> Id {
        match expr.as_column() {
            Some(id) => self.add(self[id].clone()),
            None => self.fresh(name, expr.ty.clone()),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &ColumnInfo> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ColumnInfo> {
        self.0.iter_mut()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn expr(&self, id: Id) -> Expr {
        Expr::column(id, self[id].ty.clone())
    }
}

impl std::ops::Index<Id> for Columns {
    type Output = ColumnInfo;

    fn index(&self, id: Id) -> &ColumnInfo {
        &self.0[id.0 as usize]
    }
}

impl std::ops::IndexMut<Id> for Columns {
    fn index_mut(&mut self, id: Id) -> &mut ColumnInfo {
        &mut self.0[id.0 as usize]
    }
}

pub(crate) struct Query {
    pub root: Node,
    /// Plans that run at most once, for [`Op::Subquery`] and [`Operator::Shared`]. Some may be unused.
    pub subplans: Vec<Node>,
    pub columns: Columns,
    /// The result's columns, which may repeat.
    pub result: Vec<(String, Id)>,
    /// Its tables of files, until a rewrite has read them.
    pub files: Vec<crate::files::FileTable>,
    /// Whether it reads the catalog or acts on its session, which no GPU has a part in.
    pub is_for_cpu: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Node {
    pub operator: Operator,
    pub inputs: Vec<Node>,
    /// All that the operator can give, until pruning leaves only what is used.
    pub output: Vec<Id>,
    /// The rows expected.
    pub rows: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Operator {
    Scan {
        #[serde(with = "encoding::never")]
        table: Arc<Table>,
        columns: Vec<(Id, usize)>,
    },
    /// Literal rows.
    Values {
        #[serde(with = "encoding::never")]
        batch: RecordBatch,
        columns: Vec<(Id, usize)>,
    },
    /// A table function, such as `generate_series`.
    Generate {
        #[serde(with = "encoding::never")]
        source: Arc<dyn TableSource>,
        columns: Vec<(Id, usize)>,
    },
    /// A subplan's rows, with its columns under new ids.
    Shared {
        subplan: usize,
        columns: Vec<(Id, Id)>,
    },
    Filter(Vec<Expr>),
    /// Adds columns, computed from the input's.
    Map(Vec<(Id, Expr)>),
    Join {
        kind: JoinKind,
        conditions: Vec<Expr>,
    },
    Aggregate {
        keys: Vec<(Id, Expr)>,
        calls: Vec<(Id, Call)>,
    },
    /// Adds columns.
    Window {
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        #[serde(with = "encoding::by_form")]
        calls: Vec<(Id, Call, WindowFrame)>,
        /// Rows beyond this may be left out.
        limit: Option<RankLimit>,
    },
    Sort {
        keys: Vec<SortKey>,
        limit: Option<usize>,
    },
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    /// UNION ALL. Each column has a source in each input.
    Union(Vec<(Id, Vec<Id>)>),
    /// A union whose second input runs on its own last rows, its [`Operator::WorkTable`], until it gives none.
    Recursive {
        name: String,
        columns: Vec<(Id, Vec<Id>)>,
        distinct: bool,
    },
    WorkTable {
        name: String,
        columns: Vec<(Id, usize)>,
    },
    /// Adds a column for each list, and repeats the row for each element.
    Unnest(Vec<(Id, Expr)>),
}

/// A right join is a left join with its inputs exchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Full,
    Semi,
    Anti,
    /// Each left row, and in this column whether it has a match. It is never NULL.
    Mark(Id),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

/// The rows of each partition up to a rank, or up to a dense rank.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RankLimit {
    pub most: usize,
    pub dense: bool,
}

/// A call of an aggregate or window function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Call {
    pub function: Function,
    pub args: Vec<Expr>,
    pub distinct: bool,
    #[serde(with = "encoding::by_form")]
    pub ty: DataType,
}

/// Averages, variances and FILTER clauses are written in terms of the first four, which merge.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Function {
    /// Of the rows, if there is no argument.
    Count,
    Sum,
    Min,
    Max,
    /// After its own arguments come one for each of `order` (descending, NULLs first), and a filter.
    Aggregate {
        #[serde(with = "encoding::by_form")]
        udf: Arc<AggregateUDF>,
        order: Vec<(bool, bool)>,
        #[serde(with = "encoding::by_form")]
        nulls: Option<NullTreatment>,
    },
    Window {
        #[serde(with = "encoding::by_form")]
        udf: Arc<WindowUDF>,
        #[serde(with = "encoding::by_form")]
        nulls: Option<NullTreatment>,
    },
}

impl Call {
    pub fn new(function: Function, args: Vec<Expr>, ty: DataType) -> Self {
        Self { function, args, distinct: false, ty }
    }

    pub fn is_basic(&self) -> bool {
        matches!(self.function, Function::Count | Function::Sum | Function::Min | Function::Max)
    }

    /// If results over parts of the rows can be merged: a type that holds any of those, although the whole
    /// may be smaller.
    pub fn partial_type(&self) -> Option<DataType> {
        match self.args.first().filter(|_| self.function == Function::Sum).map(|arg| &arg.ty) {
            _ if self.distinct || !self.is_basic() => None,
            Some(DataType::Int64 | DataType::UInt64) => Some(DataType::Decimal128(38, 0)),
            Some(DataType::Decimal128(29.., _)) => None,
            _ => Some(self.ty.clone()),
        }
    }

    /// The call that merges `partial` results of this one.
    pub fn merging(&self, partial: Expr) -> Call {
        let function = if self.function == Function::Count { Function::Sum } else { self.function.clone() };
        Call::new(function, vec![partial], self.ty.clone())
    }

    pub fn name(&self) -> &str {
        match &self.function {
            Function::Count => "count",
            Function::Sum => "sum",
            Function::Min => "min",
            Function::Max => "max",
            Function::Aggregate { udf, .. } => udf.name(),
            Function::Window { udf, .. } => udf.name(),
        }
    }
}

/// An equality between a join's sides.
pub(crate) struct JoinKey<'a> {
    pub sides: [&'a Expr; 2],
    pub nulls_equal: bool,
}

fn firsts<T>(pairs: &[(Id, T)]) -> impl Iterator<Item = Id> {
    pairs.iter().map(|pair| pair.0)
}

/// The expressions of an operator, by shared or exclusive reference.
macro_rules! expressions {
    ($operator:expr, $iter:ident, $($mutable:tt)?) => {
        match $operator {
            Operator::Filter(exprs) | Operator::Join { conditions: exprs, .. } => exprs.$iter().collect(),
            Operator::Map(exprs) | Operator::Unnest(exprs) => exprs.$iter().map(|(_, expr)| expr).collect(),
            Operator::Aggregate { keys, calls } => {
                keys.$iter().map(|(_, key)| key).chain(calls.$iter().flat_map(|(_, call)| call.args.$iter())).collect()
            }
            Operator::Window { partition, order, calls, .. } => partition
                .$iter()
                .chain(order.$iter().map(|key| &$($mutable)? key.expr))
                .chain(calls.$iter().flat_map(|(_, call, _)| call.args.$iter()))
                .collect(),
            Operator::Sort { keys, .. } => keys.$iter().map(|key| &$($mutable)? key.expr).collect(),
            _ => Vec::new(),
        }
    };
}

impl Operator {
    pub fn expressions(&self) -> Vec<&Expr> {
        expressions!(self, iter,)
    }

    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        expressions!(self, iter_mut, mut)
    }

    /// The columns that this operator is the source of.
    pub fn defined(&self) -> Vec<Id> {
        match self {
            Self::Scan { columns, .. }
            | Self::Values { columns, .. }
            | Self::Generate { columns, .. }
            | Self::WorkTable { columns, .. } => firsts(columns).collect(),
            Self::Shared { columns, .. } => firsts(columns).collect(),
            Self::Map(exprs) | Self::Unnest(exprs) => firsts(exprs).collect(),
            Self::Join { kind: JoinKind::Mark(mark), .. } => vec![*mark],
            Self::Aggregate { keys, calls } => firsts(keys).chain(firsts(calls)).collect(),
            Self::Window { calls, .. } => calls.iter().map(|call| call.0).collect(),
            Self::Union(columns) | Self::Recursive { columns, .. } => firsts(columns).collect(),
            Self::Filter(_) | Self::Join { .. } | Self::Sort { .. } | Self::Limit { .. } => Vec::new(),
        }
    }

    /// How many of the first inputs pass their columns on.
    fn transparent_inputs(&self) -> usize {
        match self {
            Self::Aggregate { .. } | Self::Union(_) | Self::Recursive { .. } => 0,
            Self::Join { kind: JoinKind::Inner | JoinKind::Left | JoinKind::Full, .. } => 2,
            _ => 1,
        }
    }
}

impl Node {
    pub fn new(operator: Operator, inputs: Vec<Node>) -> Self {
        let passed =
            inputs.iter().take(operator.transparent_inputs()).flat_map(|input| input.output.iter().copied());
        let output = passed.chain(operator.defined()).collect();
        Self { operator, inputs, output, rows: 0.0 }
    }

    /// `rows` rows, in which each of `output` is NULL.
    pub fn blank(rows: usize, output: &[Id], columns: &Columns) -> Self {
        let arrays = output.iter().map(|&id| arrow::array::new_null_array(&columns[id].ty, rows));
        Self::values(rows, output, arrays.collect())
    }

    pub fn values(rows: usize, output: &[Id], arrays: Vec<arrow::array::ArrayRef>) -> Self {
        let batch = crate::cpu::batch(output, arrays, rows);
        let operator = Operator::Values { batch, columns: output.iter().copied().zip(0..).collect() };
        Self { rows: rows as f64, ..Self::new(operator, Vec::new()) }
    }

    pub fn then(self, operator: Operator) -> Self {
        match &operator {
            Operator::Filter(exprs) if exprs.is_empty() => self,
            Operator::Map(exprs) if exprs.is_empty() => self,
            _ => Self::new(operator, vec![self]),
        }
    }

    pub fn join(self, kind: JoinKind, right: Node, conditions: Vec<Expr>) -> Self {
        Self::new(Operator::Join { kind, conditions }, vec![self, right])
    }

    /// Moves the node out, for it to be wrapped and put back.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(Operator::Union(Vec::new()), Vec::new()))
    }

    pub fn provides(&self, expr: &Expr) -> bool {
        !expr.any(&|expr| expr.as_column().is_some_and(|id| !self.output.contains(&id)))
    }

    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        self.inputs.iter().for_each(|input| input.visit(visit));
    }

    /// The subplans that this and its inputs read.
    pub fn subplans(&self) -> Vec<usize> {
        let mut used = Vec::new();
        self.visit(&mut |node| {
            used.extend(if let Operator::Shared { subplan, .. } = node.operator {
                Some(subplan)
            } else {
                None
            });
            for expr in node.operator.expressions() {
                expr.visit(&mut |expr| {
                    used.extend(if let Op::Subquery(subplan, _) = expr.op { Some(subplan) } else { None })
                });
            }
        });
        used
    }

    /// Splits a join's `conditions` into its keys and the rest.
    pub fn join_keys<'a>(&self, conditions: &'a [Expr]) -> (Vec<JoinKey<'a>>, Vec<&'a Expr>) {
        let of = |expr: &Expr, side: usize| !expr.is_constant() && self.inputs[side].provides(expr);
        let (mut keys, mut residual) = (Vec::new(), Vec::new());
        for condition in conditions {
            let nulls_equal = condition.op == Op::Compare(Comparison::NotDistinct);
            let is_equality =
                (nulls_equal || condition.op == Op::Compare(Comparison::Equal)) && !condition.is_volatile();
            match &condition.args[..] {
                [a, b] if is_equality && of(a, 0) && of(b, 1) => {
                    keys.push(JoinKey { sides: [a, b], nulls_equal })
                }
                [a, b] if is_equality && of(b, 0) && of(a, 1) => {
                    keys.push(JoinKey { sides: [b, a], nulls_equal })
                }
                _ => residual.push(condition),
            }
        }
        (keys, residual)
    }
}

impl Query {
    /// The subplans in use, each after those that it uses.
    pub fn subplan_order(&self) -> Vec<usize> {
        fn add_used(query: &Query, plan: &Node, order: &mut Vec<usize>) {
            for index in plan.subplans() {
                if !order.contains(&index) {
                    add_used(query, &query.subplans[index], order);
                    order.push(index);
                }
            }
        }
        let mut order = Vec::new();
        if !self.subplans.is_empty() {
            add_used(self, &self.root, &mut order);
        }
        order
    }

    /// The root, and then the subplans in use.
    pub fn plans(&self) -> impl Iterator<Item = &Node> {
        [&self.root].into_iter().chain(self.subplan_order().into_iter().map(|index| &self.subplans[index]))
    }

    /// Every operator, each before its inputs.
    pub fn nodes(&self) -> Vec<&Node> {
        let mut nodes = Vec::new();
        self.plans().for_each(|plan| plan.visit(&mut |node| nodes.push(node)));
        nodes
    }
}

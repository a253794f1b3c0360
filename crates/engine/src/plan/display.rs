//! Plans as text, for EXPLAIN and for error messages.

use arrow::datatypes::DataType;

use super::{Arithmetic, Call, Columns, Comparison, Expr, Id, JoinKind, Op, Operator, SortKey};
use crate::files::Streamed;
use crate::sql_type_name;

/// A longer list is cut short.
const MAX_LISTED: usize = 12;

fn list<T>(items: &[T], separator: &str, show: impl Fn(&T) -> String) -> String {
    let mut shown: Vec<String> = items.iter().take(MAX_LISTED).map(show).collect();
    shown.extend((items.len() > MAX_LISTED).then(|| format!("({} more)", items.len() - MAX_LISTED)));
    shown.join(separator)
}

impl Columns {
    pub fn show(&self, expr: &Expr) -> String {
        let operand = |arg: &Expr| match arg.op {
            Op::And | Op::Or | Op::Arithmetic(_) | Op::Binary(_) => format!("({})", self.show(arg)),
            _ => self.show(arg),
        };
        let infix = |symbol: &str| list(&expr.args, &format!(" {symbol} "), operand);
        let call = |name: &str| format!("{name}({})", self.show_all(&expr.args));
        match &expr.op {
            Op::Column(id) => self[*id].name.clone(),
            Op::Literal(value) => {
                let text = value
                    .to_array()
                    .ok()
                    .and_then(|array| arrow::util::display::array_value_to_string(&array, 0).ok());
                match text.filter(|_| !value.is_null()) {
                    Some(text) if expr.ty.is_numeric() || expr.ty == DataType::Boolean => text,
                    Some(text) => format!("'{text}'"),
                    None => "NULL".into(),
                }
            }
            Op::Subquery(index, _) => format!("subplan {}", index + 1),
            Op::Parameter(index) => format!("${}", index + 1),
            Op::And => infix("AND"),
            Op::Or => infix("OR"),
            Op::Not => format!("NOT {}", operand(&expr.args[0])),
            Op::IsNull => format!("{} IS NULL", operand(&expr.args[0])),
            Op::Compare(comparison) => infix(match comparison {
                Comparison::Equal => "=",
                Comparison::NotEqual => "<>",
                Comparison::Less => "<",
                Comparison::LessOrEqual => "<=",
                Comparison::Greater => ">",
                Comparison::GreaterOrEqual => ">=",
                Comparison::NotDistinct => "IS NOT DISTINCT FROM",
            }),
            Op::In => format!("{} IN ({})", operand(&expr.args[0]), self.show_all(&expr.args[1..])),
            Op::Case => {
                let arm = |arm: &&[Expr]| match arm {
                    [when, then] => format!("WHEN {} THEN {}", self.show(when), self.show(then)),
                    otherwise => format!("ELSE {}", self.show_all(otherwise)),
                };
                format!("CASE {} END", list(&expr.args.chunks(2).collect::<Vec<_>>(), " ", arm))
            }
            Op::Arithmetic(arithmetic) => infix(match arithmetic {
                Arithmetic::Add => "+",
                Arithmetic::Subtract => "-",
                Arithmetic::Multiply => "*",
                Arithmetic::Divide => "/",
                Arithmetic::Remainder => "%",
            }),
            Op::Negate => format!("-{}", operand(&expr.args[0])),
            Op::Cast | Op::TryCast => format!("{}::{}", operand(&expr.args[0]), sql_type_name(&expr.ty)),
            Op::Like { ignore_case } => infix(if *ignore_case { "ILIKE" } else { "LIKE" }),
            Op::Binary(operator) => infix(&operator.to_string()),
            Op::Function(udf) => call(udf.name()),
            Op::Floored(divisor) => format!("floor({} / {divisor})", operand(&expr.args[0])),
            Op::MonthOfDay => call("month_number"),
            Op::DayOfMonth => call("first_day"),
            Op::FailIf(_) => call("fail_if"),
            Op::Coalesce | Op::Abs | Op::Sqrt | Op::Average | Op::Unscaled => {
                call(&format!("{:?}", expr.op).to_lowercase())
            }
        }
    }

    fn show_all(&self, exprs: &[Expr]) -> String {
        list(exprs, ", ", |expr| self.show(expr))
    }

    fn show_call(&self, call: &Call) -> String {
        let args =
            if call.args.is_empty() && call.is_basic() { "*".into() } else { self.show_all(&call.args) };
        format!("{}({}{args})", call.name(), if call.distinct { "DISTINCT " } else { "" })
    }

    fn show_order(&self, keys: &[SortKey]) -> String {
        list(keys, ", ", |key| {
            let nulls = if key.nulls_first { " NULLS FIRST" } else { " NULLS LAST" };
            let direction = if key.descending { " DESC" } else { "" };
            format!(
                "{}{direction}{}",
                self.show(&key.expr),
                if key.nulls_first == key.descending { "" } else { nulls }
            )
        })
    }

    /// One line: the operator's name, and its details.
    pub fn show_operator(&self, operator: &Operator) -> String {
        let names = || list(&operator.defined(), ", ", |id: &Id| self[*id].name.clone());
        let clause =
            |word: &str, text: String| if text.is_empty() { text } else { format!(" {word} {text}") };
        let conjunction = |exprs: &[Expr]| match exprs {
            [only] => self.show(only),
            _ => self.show(&Expr { op: Op::And, args: exprs.to_vec(), ty: DataType::Boolean }),
        };
        let details = match operator {
            Operator::Scan { table, .. } => format!(" {} ({})", table.name(), names()),
            Operator::Values { batch, .. } => format!(" ({} rows)", batch.num_rows()),
            Operator::Shared { subplan, .. } => format!(" subplan {}", subplan + 1),
            Operator::Filter(predicates) => format!(" {}", conjunction(predicates)),
            Operator::Map(exprs) | Operator::Unnest(exprs) => {
                format!(" {}", list(exprs, ", ", |(_, expr)| self.show(expr)))
            }
            Operator::Join { conditions, .. } => clause("on", conjunction(conditions)),
            Operator::Aggregate { keys, calls } => {
                let by = clause("by", list(keys, ", ", |(_, key)| self.show(key)));
                let calls = list(calls, ", ", |(_, call)| self.show_call(call));
                if calls.is_empty() { by } else { format!(" {calls}{by}") }
            }
            Operator::Window { partition, order, calls, limit } => {
                let calls = list(calls, ", ", |(_, call, _)| self.show_call(call));
                format!(
                    " {calls}{}{}{}",
                    clause("partition by", self.show_all(partition)),
                    clause("order by", self.show_order(order)),
                    limit.map(|limit| format!(", first {}", limit.most)).unwrap_or_default()
                )
            }
            Operator::Sort { keys, limit } => {
                format!(
                    " {}{}",
                    self.show_order(keys),
                    limit.map(|limit| format!(", first {limit}")).unwrap_or_default()
                )
            }
            Operator::Limit { skip, fetch } => {
                let fetch = fetch.map_or("all".into(), |fetch| fetch.to_string());
                if *skip == 0 { format!(" {fetch}") } else { format!(" {fetch} after {skip}") }
            }
            Operator::Recursive { name, .. } | Operator::WorkTable { name, .. } => format!(" {name}"),
            _ if let Some(files) = Streamed::of(operator) => format!(" {} ({})", files.name, names()),
            Operator::Generate { .. } | Operator::Union(_) => format!(" ({})", names()),
        };
        format!("{}{details}", operator.name())
    }
}

impl Operator {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Scan { .. } => "Scan",
            Self::Values { .. } => "Values",
            _ if Streamed::of(self).is_some() => "Stream",
            Self::Generate { .. } => "Generate",
            Self::Shared { .. } => "Read",
            Self::Filter(_) => "Filter",
            Self::Map(_) => "Compute",
            Self::Join { kind: JoinKind::Inner, conditions } if conditions.is_empty() => "Cross join",
            Self::Join { kind: JoinKind::Inner, .. } => "Join",
            Self::Join { kind: JoinKind::Left, .. } => "Left join",
            Self::Join { kind: JoinKind::Full, .. } => "Full join",
            Self::Join { kind: JoinKind::Semi, .. } => "Semi join",
            Self::Join { kind: JoinKind::Anti, .. } => "Anti join",
            Self::Join { kind: JoinKind::Mark(_), .. } => "Mark join",
            Self::Aggregate { .. } => "Aggregate",
            Self::Window { .. } => "Window",
            Self::Sort { .. } => "Sort",
            Self::Limit { .. } => "Limit",
            Self::Union(_) => "Union all",
            Self::Recursive { .. } => "Recursive union",
            Self::WorkTable { .. } => "Work table",
            Self::Unnest(_) => "Unnest",
        }
    }
}

//! Expressions are simplified as they are built, so no rewrite meets a constant that could be folded.

use arrow::datatypes::DataType;

use super::{Comparison, Expr, Op};

/// Removing repeated and common terms is quadratic, so it is left undone in longer lists.
const MAX_COMPARED_TERMS: usize = 256;

impl Expr {
    pub fn new(op: Op, mut args: Vec<Expr>, ty: DataType) -> Expr {
        match op {
            Op::And | Op::Or => return connective(op, args),
            Op::Not => return negation(args.remove(0)),
            Op::Case => return case(args, ty),
            Op::Cast | Op::TryCast if args[0].ty == ty => return args.remove(0),
            Op::Cast | Op::TryCast
                if args[0].ty == DataType::Null && matches!(args[0].op, Op::Parameter(_)) =>
            {
                return Expr { ty, ..args.remove(0) };
            }
            Op::Cast | Op::TryCast if args[0].ty == DataType::Null => return Expr::null(&ty),
            Op::Compare(comparison) if args[0].is_constant() && !args[1].is_constant() => {
                args.reverse();
                return Expr::new(Op::Compare(comparison.mirrored()), args, ty);
            }
            Op::IsNull if args[0].as_literal().is_some() => return Expr::literal(args[0].is_null_literal()),
            Op::Coalesce => {
                args = args
                    .into_iter()
                    .flat_map(|arg| if arg.op == op { arg.args } else { vec![arg] })
                    .collect();
                args.retain(|arg| !arg.is_null_literal());
                args.truncate(
                    args.iter()
                        .position(|arg| arg.as_literal().is_some())
                        .map_or(args.len(), |first| first + 1),
                );
                if args.len() <= 1 {
                    return args.pop().unwrap_or_else(|| Expr::null(&ty));
                }
            }
            _ => {}
        }
        folded(Expr { op, args, ty })
    }
}

fn folded(expr: Expr) -> Expr {
    if !expr.args.iter().all(|arg| arg.as_literal().is_some()) || expr.is_volatile() {
        return expr;
    }
    // A constant that fails stays as it is: that is an error only if a row comes to need it.
    crate::cpu::evaluate_constant(&expr).map_or(expr, Expr::literal)
}

fn connective(op: Op, args: Vec<Expr>) -> Expr {
    let decisive = op == Op::Or;
    let mut terms: Vec<Expr> = Vec::with_capacity(args.len());
    for arg in args.into_iter().flat_map(|arg| if arg.op == op { arg.args } else { vec![arg] }) {
        if arg.is(decisive) {
            return arg;
        }
        let repeated = terms.len() < MAX_COMPARED_TERMS && terms.contains(&arg) && !arg.is_volatile();
        if !arg.is(!decisive) && !repeated {
            terms.push(arg);
        }
    }
    match terms.len() {
        0 => Expr::literal(!decisive),
        1 => terms.remove(0),
        _ if decisive => factored(terms),
        _ => Expr { op, args: terms, ty: DataType::Boolean },
    }
}

/// `(a AND b) OR (a AND c)` as `a AND (b OR c)`, which brings out a join's keys.
fn factored(branches: Vec<Expr>) -> Expr {
    fn terms(branch: &Expr) -> &[Expr] {
        if branch.op == Op::And { &branch.args } else { std::slice::from_ref(branch) }
    }
    let in_all =
        |term: &&Expr| branches[1..].iter().all(|branch| terms(branch).contains(term)) && !term.is_volatile();
    let mut common: Vec<Expr> =
        terms(&branches[0]).iter().take(MAX_COMPARED_TERMS).filter(in_all).cloned().collect();
    if common.is_empty() {
        return Expr { op: Op::Or, args: branches, ty: DataType::Boolean };
    }
    let rest = |branch: Expr| {
        Expr::all(branch.conjuncts().into_iter().filter(|term| !common.contains(term)).collect())
    };
    let rest = connective(Op::Or, branches.into_iter().map(rest).collect());
    common.push(rest);
    Expr::all(common)
}

/// Pushes NOT to the leaves. Comparisons can be inverted because even floats are totally ordered.
fn negation(mut arg: Expr) -> Expr {
    use Comparison::*;
    let inverse = match arg.op {
        _ if arg.is(true) || arg.is(false) => return Expr::literal(arg.is(false)),
        Op::Not => return arg.args.remove(0),
        Op::And => return connective(Op::Or, arg.args.into_iter().map(negation).collect()),
        Op::Or => return connective(Op::And, arg.args.into_iter().map(negation).collect()),
        Op::Compare(Equal) => NotEqual,
        Op::Compare(NotEqual) => Equal,
        Op::Compare(Less) => GreaterOrEqual,
        Op::Compare(LessOrEqual) => Greater,
        Op::Compare(Greater) => LessOrEqual,
        Op::Compare(GreaterOrEqual) => Less,
        _ => return folded(Expr { op: Op::Not, args: vec![arg], ty: DataType::Boolean }),
    };
    Expr { op: Op::Compare(inverse), ..arg }
}

fn case(args: Vec<Expr>, ty: DataType) -> Expr {
    let (mut kept, mut rest) = (Vec::new(), args.into_iter());
    while let Some(first) = rest.next() {
        match rest.next() {
            Some(then) if first.is(true) => {
                kept.push(then);
                break;
            }
            Some(_) if first.as_literal().is_some() => {}
            Some(then) => kept.extend([first, then]),
            None => kept.push(first),
        }
    }
    if kept.len() == 1 { kept.remove(0) } else { Expr { op: Op::Case, args: kept, ty } }
}

//! Computes a repeated subplan once.
//!
//! It runs after pushdown, so copies of a CTE that different filters reached stay apart, and before
//! pruning, so copies still have the same columns and the shared one ends up with all that any reader wants.
//! Only a plan with an aggregate, a window or a LIMIT is shared: a plain join is often far larger than its inputs.
//! A LIMIT has to be, as two runs of it may keep different rows.

use hashbrown::HashMap;

use crate::plan::{Expr, Id, JoinKind, Node, Op, Operator, Query};

/// A node with each column replaced by its position among the inputs' outputs, and each input by its number.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    parameters: String,
    exprs: Vec<Expr>,
    inputs: Vec<usize>,
}

/// A node's shape's number, and its inputs'.
struct Numbered {
    shape: usize,
    inputs: Vec<Numbered>,
}

#[derive(Default)]
struct Shapes {
    numbers: HashMap<Shape, usize>,
    /// For each shape: how many distinct parents or plans use it, and whether it is worth sharing.
    uses: Vec<(usize, bool)>,
    /// Each subplan's shape and output.
    subplans: HashMap<usize, (usize, Vec<Id>)>,
}

pub(super) fn share_subplans(query: &mut Query) {
    let tables: Vec<_> = query
        .nodes()
        .into_iter()
        .filter_map(
            |node| if let Operator::Scan { table, .. } = &node.operator { Some(table.name()) } else { None },
        )
        .collect();
    if (1..tables.len()).all(|index| !tables[..index].contains(&tables[index])) {
        return;
    }
    let (mut shapes, mut numbered) = (Shapes::default(), Vec::new());
    for index in query.subplan_order() {
        let tree = shapes.number(&query.subplans[index]);
        shapes.uses[tree.shape].0 += 1;
        shapes.subplans.insert(index, (tree.shape, query.subplans[index].output.clone()));
        numbered.push((index, tree));
    }
    let root = shapes.number(&query.root);

    let mut sharer =
        Sharer { uses: shapes.uses, shared: HashMap::new(), first: query.subplans.len(), added: Vec::new() };
    for (index, tree) in numbered {
        query.subplans[index] = sharer.share(query.subplans[index].take(), &tree);
    }
    query.root = sharer.share(query.root.take(), &root);
    query.subplans.extend(sharer.added);
}

impl Shapes {
    fn number(&mut self, node: &Node) -> Numbered {
        let inputs: Vec<Numbered> = node.inputs.iter().map(|input| self.number(input)).collect();
        let shape = self.shape(node, inputs.iter().map(|input| input.shape).collect());
        let reduces = matches!(
            node.operator,
            Operator::Aggregate { .. } | Operator::Window { .. } | Operator::Limit { .. }
        ) || inputs.iter().any(|input| self.uses[input.shape].1);
        let next = self.uses.len();
        let shape = shape.map_or(next, |shape| *self.numbers.entry(shape).or_insert(next));
        // A second copy of a parent adds no use of its inputs: they will run once, with the first.
        if shape == next {
            self.uses.push((0, reduces));
        }
        if shape == next || is_product(node) {
            inputs.iter().for_each(|input| self.uses[input.shape].0 += 1);
        }
        Numbered { shape, inputs }
    }

    /// `None` for a node that may give other rows each time.
    fn shape(&self, node: &Node, inputs: Vec<usize>) -> Option<Shape> {
        let position = |among: &mut dyn Iterator<Item = &Id>, id: Id| {
            Id(among.take_while(|&&other| other != id).count() as u32)
        };
        let local = |id: Id| position(&mut node.inputs.iter().flat_map(|input| &input.output), id);
        let inner = |subplan: usize, id: Id| {
            (self.subplans[&subplan].0, position(&mut self.subplans[&subplan].1.iter(), id))
        };
        let parameters = match &node.operator {
            Operator::Scan { table, columns } => {
                format!("{} {:?}", table.name(), Vec::from_iter(columns.iter().map(|column| column.1)))
            }
            Operator::Shared { subplan, columns } => format!(
                "{:?}",
                columns
                    .iter()
                    .map(|column| inner(*subplan, column.1))
                    .chain([(self.subplans[subplan].0, Id(0))])
                    .collect::<Vec<_>>()
            ),
            Operator::Filter(_) | Operator::Map(_) | Operator::Join { .. } => String::new(),
            Operator::Aggregate { keys, calls } => {
                format!("{} {}", keys.len(), signatures(calls.iter().map(|call| &call.1)))
            }
            Operator::Window { partition, order, calls, .. } => {
                let frames: Vec<_> = calls.iter().map(|call| &call.2).collect();
                format!(
                    "{} {} {} {frames:?}",
                    partition.len(),
                    directions(order),
                    signatures(calls.iter().map(|call| &call.1))
                )
            }
            Operator::Sort { keys, limit } => format!("{} {limit:?}", directions(keys)),
            Operator::Limit { skip, fetch } => format!("{skip} {fetch:?}"),
            Operator::Union(columns) => format!(
                "{:?}",
                columns.iter().flat_map(|column| &column.1).map(|&id| local(id).0).collect::<Vec<_>>()
            ),
            _ => return None,
        };
        let mut exprs: Vec<Expr> = node.operator.expressions().into_iter().cloned().collect();
        for expr in &mut exprs {
            expr.visit_mut(&mut |expr| match &mut expr.op {
                Op::Column(id) => *id = local(*id),
                Op::Subquery(subplan, id) => (*subplan, *id) = inner(*subplan, *id),
                _ => {}
            });
        }
        (!exprs.iter().any(Expr::is_volatile)).then(|| Shape {
            parameters: format!("{} {parameters}", node.operator.name()),
            exprs,
            inputs,
        })
    }
}

/// Until joins are ordered, all but the top of a chain of them are cross products, which must never be made.
fn is_product(node: &Node) -> bool {
    matches!(&node.operator, Operator::Join { kind: JoinKind::Inner, conditions } if conditions.is_empty())
}

fn directions(keys: &[crate::plan::SortKey]) -> String {
    format!("{:?}", keys.iter().map(|key| (key.descending, key.nulls_first)).collect::<Vec<_>>())
}

/// All of each call but its arguments.
fn signatures<'a>(calls: impl Iterator<Item = &'a crate::plan::Call>) -> String {
    calls
        .map(|call| format!("{:?} {} {} {};", call.function, call.args.len(), call.distinct, call.ty))
        .collect()
}

struct Sharer {
    uses: Vec<(usize, bool)>,
    /// The subplan that each shared shape has become, and its columns.
    shared: HashMap<usize, (usize, Vec<Id>)>,
    first: usize,
    added: Vec<Node>,
}

impl Sharer {
    fn share(&mut self, mut node: Node, tree: &Numbered) -> Node {
        let output = node.output.clone();
        let is_shared = matches!(self.uses[tree.shape], (2.., true)) && !is_product(&node);
        if !is_shared || !self.shared.contains_key(&tree.shape) {
            node.inputs = node
                .inputs
                .into_iter()
                .zip(&tree.inputs)
                .map(|(input, tree)| self.share(input, tree))
                .collect();
            if !is_shared {
                return node;
            }
            self.shared.insert(tree.shape, (self.first + self.added.len(), output.clone()));
            self.added.push(node);
        }
        let (subplan, inner) = &self.shared[&tree.shape];
        Node::new(
            Operator::Shared {
                subplan: *subplan,
                columns: output.into_iter().zip(inner.iter().copied()).collect(),
            },
            Vec::new(),
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn a_repeated_aggregate_runs_once_with_all_columns_wanted() {
        insta::assert_snapshot!(plan(
            "WITH totals AS (SELECT shop, sum(price) AS total, count(*) AS n, min(price) FROM sales GROUP BY shop) \
             SELECT a.total, b.n FROM totals a JOIN totals b ON a.shop = b.shop + 1"
        ));
    }

    #[test]
    fn the_common_start_of_two_joins_is_not_shared() {
        insta::assert_snapshot!(plan(
            "WITH totals AS (SELECT shop AS id, count(*) AS n FROM sales GROUP BY 1), \
             wide AS (SELECT n, city FROM totals, returns, shops WHERE totals.id = shop AND shop = shops.id) \
             SELECT n FROM wide WHERE city = 'Oslo' UNION ALL SELECT n FROM wide WHERE city = 'Rome'"
        ));
    }

    #[test]
    fn copies_with_different_filters_stay_apart() {
        insta::assert_snapshot!(plan(
            "WITH totals AS (SELECT shop, quantity, count(*) AS n FROM sales GROUP BY 1, 2) \
             SELECT a.n, b.n FROM totals a JOIN totals b USING (shop) WHERE a.quantity = 1 AND b.quantity = 3"
        ));
    }
}

//! A join with a side that is split among the workers. It runs in the way that moves the fewest values.

use super::{Hashed, Part, Planner, Spread, can_hash, narrowed};
use crate::plan::{Comparison, Expr, Id, JoinKind, Node, Operator};

/// A side is thinned by the other's keys before it is shuffled, if those move this many times fewer rows.
const MIN_THINNING: f64 = 4.0;

/// An equality by which both sides can be hashed.
pub(super) struct Key {
    sides: [Expr; 2],
    comparison: Comparison,
}

enum Way {
    /// Each worker gets the whole of this side.
    Replicate(usize),
    /// By these of the keys.
    Shuffle(Vec<usize>),
    Gather,
}

/// None, unless the node is a join.
pub(super) fn keys(node: &Node) -> Vec<Key> {
    let Operator::Join { conditions, .. } = &node.operator else { return Vec::new() };
    let keys = node.join_keys(conditions).0.into_iter();
    keys.filter(|key| key.sides[0].ty == key.sides[1].ty && key.sides.into_iter().all(can_hash))
        .map(|key| Key {
            sides: key.sides.map(Expr::clone),
            comparison: if key.nulls_equal { Comparison::NotDistinct } else { Comparison::Equal },
        })
        .collect()
}

fn values(part: &Part) -> f64 {
    part.node.rows * part.node.output.len().max(1) as f64
}

/// The keys that a side is hashed by already.
fn hashed_keys(part: &Part, keys: &[Key], side: usize) -> Option<Vec<usize>> {
    let key = |same: &Vec<Expr>| keys.iter().position(|key| same.contains(&key.sides[side]));
    part.hashed().iter().map(key).collect::<Option<Vec<_>>>().filter(|chosen| !chosen.is_empty())
}

fn is_hashed_by(part: &Part, exprs: &[Expr]) -> bool {
    let hashed = part.hashed();
    hashed.len() == exprs.len() && hashed.iter().zip(exprs).all(|(same, expr)| same.contains(expr))
}

fn side_of(keys: &[Key], chosen: &[usize], side: usize) -> Vec<Expr> {
    chosen.iter().map(|&key| keys[key].sides[side].clone()).collect()
}

impl Planner {
    pub(super) fn join(&mut self, node: Node, kind: JoinKind, keys: &[Key], mut sides: Vec<Part>) -> Part {
        let (inputs, mut hashed): (Vec<Node>, Hashed) = match self.cheapest(kind, keys, &sides) {
            Way::Gather => {
                let sides = sides.into_iter().map(|side| self.gather(side)).collect();
                return Part::whole(node, sides);
            }
            Way::Replicate(copied) => {
                let hashed = sides[1 - copied].hashed();
                let input = |(side, part): (usize, Part)| {
                    if side == copied { self.replicate(part) } else { part.node }
                };
                (sides.into_iter().enumerate().map(input).collect(), hashed)
            }
            Way::Shuffle(chosen) => {
                if !matches!(kind, JoinKind::Inner | JoinKind::Full)
                    && !is_hashed_by(&sides[1], &side_of(keys, &chosen, 1))
                {
                    sides = self.thinned(keys, sides);
                }
                let input = |(side, part): (usize, Part)| match side_of(keys, &chosen, side) {
                    exprs if is_hashed_by(&part, &exprs) => part,
                    exprs => self.shuffle(part, &exprs),
                };
                let sides: Vec<Part> = sides.into_iter().enumerate().map(input).collect();
                // A full join gives NULL keys on any worker.
                let hashed = match kind {
                    JoinKind::Full => Hashed::new(),
                    _ => side_of(keys, &chosen, 0).into_iter().map(|key| vec![key]).collect(),
                };
                (sides.into_iter().map(|side| side.node).collect(), hashed)
            }
        };
        for same in hashed.iter_mut().filter(|_| kind == JoinKind::Inner) {
            let twins = keys.iter().filter(|key| key.sides.iter().any(|side| same.contains(side)));
            let twins: Vec<Expr> =
                twins.flat_map(|key| key.sides.clone()).filter(|it| !same.contains(it)).collect();
            same.extend(twins);
        }
        Part::split(node, inputs, hashed)
    }

    fn cheapest(&self, kind: JoinKind, keys: &[Key], sides: &[Part]) -> Way {
        // Each way with whether it may leave too many rows in one place, and the values that it moves.
        let mut ways = Vec::new();
        // A side whose unmatched rows are kept, or that gives each row once, must not be on two workers.
        let copyable: &[usize] = match kind {
            JoinKind::Inner => &[1, 0],
            JoinKind::Full => &[],
            _ => &[1],
        };
        for &side in copyable.iter().filter(|&&side| sides[1 - side].is_split()) {
            let cost = match sides[side].spread {
                Spread::Anywhere => (false, 0.0),
                _ => (!self.suit_broadcast(sides[side].node.rows), values(&sides[side]) * self.workers),
            };
            ways.push((cost, Way::Replicate(side)));
        }
        let all = (!keys.is_empty()).then(|| (0..keys.len()).collect());
        for chosen in
            [0, 1].map(|side| hashed_keys(&sides[side], keys, side)).into_iter().chain([all]).flatten()
        {
            let moves = |&side: &usize| !is_hashed_by(&sides[side], &side_of(keys, &chosen, side));
            let moved = [0, 1].into_iter().filter(moves).map(|side| values(&sides[side])).sum();
            ways.push(((false, moved), Way::Shuffle(chosen)));
        }
        // One process then does the work of them all.
        let split = || sides.iter().filter(|side| side.is_split());
        let is_crowded = !split().all(|side| self.are_few(side.node.rows));
        ways.push(((is_crowded, split().map(values).sum::<f64>() * self.workers), Way::Gather));
        let cheapest = ways.into_iter().min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        cheapest.map_or(Way::Gather, |way| way.1)
    }

    /// If the left side is much the smaller, drops the right side's rows that can match nothing, where they are.
    fn thinned(&mut self, keys: &[Key], mut sides: Vec<Part>) -> Vec<Part> {
        let (right, mut left) = (sides.remove(1), sides.remove(0));
        let is_at_hand = matches!(left.spread, Spread::Anywhere);
        let moved = left.node.rows * if is_at_hand { 1.0 } else { self.workers };
        if !right.is_split() || !self.suit_broadcast(left.node.rows) || moved * MIN_THINNING > right.node.rows
        {
            return vec![left, right];
        }
        if !is_at_hand {
            left = self.keep(left);
        }
        let read = Id::distinct(keys.iter().flat_map(|key| key.sides[0].columns()));
        let wanted =
            self.replicate(Part { node: narrowed(left.node.clone(), read), spread: left.spread.clone() });
        let condition = |Key { sides: [a, b], comparison }: &Key| b.clone().compare(*comparison, a.clone());
        let thin = right.node.join(JoinKind::Semi, wanted, keys.iter().map(condition).collect());
        let right = Part { node: Node { rows: left.node.rows, ..thin }, ..right };
        vec![left, right]
    }
}

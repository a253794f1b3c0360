//! Walking sqlparser's syntax trees.
//!
//! Its own walk is compiled anew for each type of visitor, at about 20 seconds a time. These hide the type, so that
//! it is compiled once to read and once to change. `clippy.toml` keeps the direct calls out.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, ObjectName, Query, Select, Statement, TableFactor, ValueWithSpan, Visit, VisitMut, Visitor,
    VisitorMut,
};

/// Passes each call on, and keeps what the visitor stopped with.
struct Relay<'a, V: ?Sized, Break> {
    visitor: &'a mut V,
    flow: ControlFlow<Break>,
}

impl<'a, V: ?Sized, Break> Relay<'a, V, Break> {
    fn to(visitor: &'a mut V) -> Self {
        Self { visitor, flow: ControlFlow::Continue(()) }
    }
}

macro_rules! relay {
    ($($pre:ident $post:ident $node:ty),*) => {
        impl<V: Visitor + ?Sized> Visitor for Relay<'_, V, V::Break> {
            type Break = ();
            $(relay!(@hook $pre &$node); relay!(@hook $post &$node);)*
        }

        impl<V: VisitorMut + ?Sized> VisitorMut for Relay<'_, V, V::Break> {
            type Break = ();
            $(relay!(@hook $pre &mut $node); relay!(@hook $post &mut $node);)*
        }
    };
    (@hook $hook:ident $node:ty) => {
        fn $hook(&mut self, node: $node) -> ControlFlow<()> {
            self.visitor.$hook(node).map_break(|value| self.flow = ControlFlow::Break(value))
        }
    };
}

relay! {
    pre_visit_query post_visit_query Query,
    pre_visit_select post_visit_select Select,
    pre_visit_relation post_visit_relation ObjectName,
    pre_visit_table_factor post_visit_table_factor TableFactor,
    pre_visit_expr post_visit_expr Expr,
    pre_visit_statement post_visit_statement Statement,
    pre_visit_value post_visit_value ValueWithSpan
}

#[expect(clippy::disallowed_methods)]
pub(crate) fn walk<V: Visitor>(tree: &impl Visit, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut relay = Relay::to(visitor);
    let _ = tree.visit(&mut Relay::<dyn Visitor<Break = ()>, ()>::to(&mut relay));
    relay.flow
}

#[expect(clippy::disallowed_methods)]
pub(crate) fn walk_mut<V: VisitorMut>(tree: &mut impl VisitMut, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut relay = Relay::to(visitor);
    let _ = tree.visit(&mut Relay::<dyn VisitorMut<Break = ()>, ()>::to(&mut relay));
    relay.flow
}

/// Defines a walk that calls a closure at one hook.
macro_rules! walk_with_closure {
    ($name:ident, $walk:ident, $tree:ty, $visitor:ident::$hook:ident($node:ty)) => {
        pub(crate) fn $name<B>(tree: $tree, each: impl FnMut($node) -> ControlFlow<B>) -> ControlFlow<B> {
            struct Each<F>(F);
            impl<B, F: FnMut($node) -> ControlFlow<B>> $visitor for Each<F> {
                type Break = B;
                fn $hook(&mut self, node: $node) -> ControlFlow<B> {
                    self.0(node)
                }
            }
            $walk(tree, &mut Each(each))
        }
    };
}

// Those that read go from the outside in, and those that change from the inside out.
walk_with_closure!(visit_expressions, walk, &impl Visit, Visitor::pre_visit_expr(&Expr));
walk_with_closure!(visit_relations, walk, &impl Visit, Visitor::pre_visit_relation(&ObjectName));
walk_with_closure!(
    visit_expressions_mut,
    walk_mut,
    &mut impl VisitMut,
    VisitorMut::post_visit_expr(&mut Expr)
);
walk_with_closure!(
    visit_relations_mut,
    walk_mut,
    &mut impl VisitMut,
    VisitorMut::post_visit_relation(&mut ObjectName)
);

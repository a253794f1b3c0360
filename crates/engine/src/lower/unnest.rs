//! Lowering UNNEST.

use arrow::{
    array::{Array, ArrayRef, new_null_array},
    compute::concat,
    datatypes::DataType,
};
use basalt_column::{canonical_type, canonicalize};
use datafusion::{common::ScalarValue, logical_expr as df};

use super::Lowering;
use crate::{
    Error, Result,
    plan::{Id, Node, Operator},
};

impl Lowering {
    pub(super) fn unnest(&mut self, unnest: &df::Unnest) -> Result<(Node, Vec<Id>)> {
        let input = self.plan(&unnest.input)?;
        let simple = |(index, list): &(usize, df::ColumnUnnestList)| {
            list.depth == 1 && unnest.dependency_indices.iter().filter(|&i| i == index).count() == 1
        };
        if !unnest.struct_type_columns.is_empty() || !unnest.list_type_columns.iter().all(simple) {
            return Err(Error::unsupported("UNNEST of a struct, or of several levels at once,"));
        }
        let is_all = unnest.list_type_columns.len() == input.ids.len();
        let constants = constant_lists(&input.node, &input.ids).filter(|_| is_all);
        let (mut ids, mut lists) = (input.ids, Vec::new());
        for (index, list) in &unnest.list_type_columns {
            let expr = self.columns.expr(ids[*index]);
            let (DataType::List(element)
            | DataType::LargeList(element)
            | DataType::FixedSizeList(element, _)) = &expr.ty
            else {
                return Err(Error::new(format!(
                    "UNNEST takes a list, not {}",
                    crate::sql_type_name(&expr.ty)
                )));
            };
            ids[*index] = self.columns.fresh(&list.output_column.name, canonical_type(element.data_type()));
            lists.push((ids[*index], expr));
        }
        match constants {
            Some(lists) => Ok((side_by_side(&lists, &ids)?, ids)),
            None => Ok((input.node.then(Operator::Unnest(lists)), ids)),
        }
    }
}

/// The elements of the columns `ids`, if `node` is one row of constant lists. As rows, they have a known
/// number, and any device can take them.
fn constant_lists(node: &Node, ids: &[Id]) -> Option<Vec<ArrayRef>> {
    let Operator::Map(definitions) = &node.operator else { return None };
    let elements = |id: &Id| match definitions.iter().find(|own| own.0 == *id)?.1.as_literal()? {
        ScalarValue::List(list) if list.is_valid(0) => Some(list.value(0)),
        _ => None,
    };
    let is_one_row =
        matches!(&node.inputs[0].operator, Operator::Values { batch, .. } if batch.num_rows() == 1);
    ids.iter().map(elements).collect::<Option<_>>().filter(|_| is_one_row)
}

/// The shorter lists go on with NULLs.
fn side_by_side(lists: &[ArrayRef], ids: &[Id]) -> Result<Node> {
    let rows = lists.iter().map(|list| list.len()).max().unwrap_or(0);
    let padded = |list: &ArrayRef| match rows - list.len() {
        0 => canonicalize(list),
        missing => canonicalize(&concat(&[list, &new_null_array(list.data_type(), missing)])?),
    };
    Ok(Node::values(rows, ids, lists.iter().map(padded).collect::<Result<_, _>>()?))
}

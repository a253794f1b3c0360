//! An expression as a branching program: a step for each keyword, which jumps as soon as its value
//! settles an AND or an OR. Running one needs no stack, however deep the expression.
//!
//! A step also keeps the depth of the operator after it, from which the tree can be read again. The last
//! step has depth 0.

use basalt_device::abi::{STEP_IF_FALSE, STEP_IF_TRUE, STEP_JUMP_SHIFT, STEP_NEGATED, TextStep};

const DEPTH_SHIFT: u32 = 3;

pub(crate) fn step(keyword: u32, negated: bool) -> TextStep {
    TextStep { keyword, control: if negated { STEP_NEGATED } else { 0 } }
}

/// Notes the operator after `step`.
pub(crate) fn connect(step: &mut TextStep, is_or: bool, depth: u32) {
    step.control |= depth << DEPTH_SHIFT | if is_or { STEP_IF_TRUE } else { STEP_IF_FALSE };
}

fn depth(step: &TextStep) -> u32 {
    (step.control % (1 << STEP_JUMP_SHIFT)) >> DEPTH_SHIFT
}

/// Sets the jumps. A step that settles its operator goes where that operator's last step would.
pub(crate) fn link(steps: &mut [TextStep]) {
    let last = steps.len() - 1;
    steps[last].control |= STEP_IF_TRUE | STEP_IF_FALSE;
    // The last steps of the operators around the current one, innermost on top.
    let mut ends = vec![last];
    for at in (0..last).rev() {
        while ends.pop_if(|end| depth(&steps[*end]) >= depth(&steps[at])).is_some() {}
        let (end, condition) = (ends[ends.len() - 1], steps[at].control & (STEP_IF_TRUE | STEP_IF_FALSE));
        let onward =
            if steps[end].control & condition == 0 { 1 } else { steps[end].control >> STEP_JUMP_SHIFT };
        if onward != 0 {
            steps[at].control |= ((end - at) as u32 + onward) << STEP_JUMP_SHIFT;
        }
        ends.push(at);
    }
}

/// Runs the program that `steps` starts with. With `hopeful`, a negated keyword counts as true.
#[inline]
pub(crate) fn run(steps: &[TextStep], hopeful: bool, contains: impl Fn(u32) -> bool) -> bool {
    let mut at = 0;
    loop {
        let TextStep { keyword, control } = steps[at];
        let negated = control & STEP_NEGATED != 0;
        let value = negated & hopeful | (contains(keyword) != negated);
        if control & if value { STEP_IF_TRUE } else { STEP_IF_FALSE } == 0 {
            at += 1;
        } else if control >> STEP_JUMP_SHIFT == 0 {
            return value;
        } else {
            at += (control >> STEP_JUMP_SHIFT) as usize;
        }
    }
}

/// Appends the cheapest keywords of which a matching document must have one, and returns their cost. If
/// there are no such keywords, the cost is infinite and what was appended is of no use.
pub(crate) fn required(steps: &[TextStep], cost_of: &impl Fn(u32) -> f32, keywords: &mut Vec<u32>) -> f32 {
    let Some(operator) = steps[..steps.len() - 1].iter().min_by_key(|step| depth(step)) else {
        keywords.push(steps[0].keyword);
        return if steps[0].control & STEP_NEGATED == 0 { cost_of(steps[0].keyword) } else { f32::INFINITY };
    };
    let operands = steps.split_inclusive(|step| depth(step) == depth(operator));
    if operator.control & STEP_IF_TRUE != 0 {
        return operands.map(|operand| required(operand, cost_of, keywords)).sum();
    }
    let (start, mut least) = (keywords.len(), f32::INFINITY);
    for operand in operands {
        let end = keywords.len();
        let cost = required(operand, cost_of, keywords);
        keywords.drain(if cost < least { start..end } else { end..keywords.len() });
        least = least.min(cost);
    }
    least
}

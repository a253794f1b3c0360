//! The cost model of `batch` pruning.
//!
//! Trying e expressions on groups of b documents costs e / b for each document, and leaves E(b) of them to
//! the next stage. So stages of b1, b2, ..., 1 cost e / b1 + E(b1) / b2 + ... E is measured on a sample,
//! and fitted as a quadratic: most expressions need two keywords, and each is b times as likely in a group.

use crate::{cpu::Occurrences, layer::Layer};

/// Group sizes are powers of two up to this one, so that each stage divides the one before.
const MAX_POWER: u32 = 10;
/// The evaluations that measure E for each size are about this many expressions on this many groups.
const EXPRESSIONS: usize = 4096;
const GROUPS: usize = 32;

/// E, the expressions that survive a group.
pub(super) struct Survival {
    expressions: f64,
    /// Of 1, b and b².
    coefficients: [f64; 3],
    /// Of the largest size that the fit speaks for.
    max_power: u32,
}

impl Survival {
    pub fn fit(layer: &Layer, sample: &mut Occurrences) -> Self {
        let (expressions, documents) = (layer.by_size.len(), sample.documents());
        let stride = expressions.div_ceil(EXPRESSIONS);
        let mut points = Vec::new();
        for size in (0..=MAX_POWER).map(|power| 1 << power).take_while(|&size| size <= documents) {
            let (groups, mut tried, mut survived) = (GROUPS.min(documents / size), 0, 0);
            for group in 0..groups {
                let some: Vec<u32> =
                    layer.by_size.iter().skip(group % stride).step_by(stride).copied().collect();
                let first = group * (documents / groups);
                tried += some.len();
                survived += sample.survivors(first..first + size, &some, true).len();
            }
            let share = survived as f64 / tried as f64;
            // Beyond a half the curve flattens, and a stage saves too little to matter.
            if share > 0.5 && size > 2 {
                break;
            }
            // The weight makes errors relative, but for counts too small to be more than noise.
            let weight = (share + 16.0 / tried as f64).powi(-2);
            points.push((size as f64, share * expressions as f64, weight));
        }
        let max_power = points.len().max(2) as u32 - 1;
        Self { expressions: expressions as f64, coefficients: quadratic(&points), max_power }
    }

    fn survivors(&self, size: u32) -> f64 {
        let ([constant, linear, square], size) = (self.coefficients, f64::from(size));
        (constant + linear * size + square * size * size).clamp(0.0, self.expressions)
    }

    /// The evaluations for each document.
    pub fn cost(&self, sizes: &[u32]) -> f64 {
        let later = sizes.windows(2).map(|pair| self.survivors(pair[0]) / f64::from(pair[1]));
        self.expressions / f64::from(sizes[0]) + later.sum::<f64>()
    }

    /// Two stages or more. There are few enough choices to try them all.
    pub fn cheapest_stages(&self) -> Vec<u32> {
        let sizes = |choice: u32| -> Vec<u32> {
            (0..=self.max_power)
                .rev()
                .map(|power| 1 << power)
                .filter(|size| (choice << 1 | 1) & size != 0)
                .collect()
        };
        let choices = (1..1 << self.max_power).map(sizes);
        choices.min_by(|a, b| self.cost(a).total_cmp(&self.cost(b))).unwrap_or_else(|| vec![2, 1])
    }
}

/// Weighted least squares through points (x, y, weight). With fewer than three, the degree is lower.
fn quadratic(points: &[(f64, f64, f64)]) -> [f64; 3] {
    let terms = points.len().min(3);
    // The normal equations, each with its right-hand side last.
    let mut rows = [[0.0; 4]; 3];
    for &(x, y, weight) in points {
        for (row, power) in rows.iter_mut().zip([1.0, x, x * x]) {
            row.iter_mut().zip([1.0, x, x * x, y]).for_each(|(sum, value)| *sum += weight * power * value);
        }
    }
    // They are positive definite, so elimination needs no pivoting.
    for pivot in 0..terms {
        let unit = rows[pivot].map(|value| value / rows[pivot][pivot]);
        for row in &mut rows {
            let factor = row[pivot];
            row.iter_mut().zip(unit).for_each(|(value, unit)| *value -= factor * unit);
        }
        rows[pivot] = unit;
    }
    std::array::from_fn(|term| if term < terms { rows[term][3] } else { 0.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fit_recovers_a_polynomial_from_as_few_points_as_determine_it() {
        for (count, expected) in [(1, [7.0, 0.0, 0.0]), (2, [7.0, 3.0, 0.0]), (9, [7.0, 3.0, 0.5])] {
            let point = |x: f64| (x, expected[0] + expected[1] * x + expected[2] * x * x, 1.0 / x);
            let points: Vec<_> = (0..count).map(|power| point(2f64.powi(power))).collect();
            for (fitted, expected) in quadratic(&points).into_iter().zip(expected) {
                assert!((fitted - expected).abs() < 1e-6, "{fitted} is not {expected}");
            }
        }
    }

    #[test]
    fn stages_follow_the_survivors() {
        // With E(b) = b², 4096 / 16 + 16² / 4 + 4² = 336 for three stages, and more stages cost less.
        let square = Survival { expressions: 4096.0, coefficients: [0.0, 0.0, 1.0], max_power: 10 };
        assert_eq!(square.cost(&[16, 4, 1]), 336.0);
        assert!(square.cost(&square.cheapest_stages()) < 336.0);
        // If nothing survives, one stage of the largest groups does it all.
        assert_eq!(Survival { coefficients: [0.0; 3], ..square }.cheapest_stages(), [1024, 1]);
    }
}

//! A router's choice of experts, and their weights.

use super::prelude::*;

pub(super) const MOE_SOFTMAX_TOPK: Operator = Operator {
    name: "moe_softmax_topk",
    group: Group::Model,
    params: &[
        Param::choice("dtype", &["float32"], "float32"),
        Param::size("num_tokens", 32_768),
        Param::size("num_experts", 64),
        Param::size("topk", 4),
        // The weights add up to 1 either way, so the two orders give the same result.
        Param::choice(
            "compute_mode",
            &["pre-softmax", "post-softmax"],
            "pre-softmax",
        ),
    ],
    define: |args| {
        let [rows, experts, k] = ["num_tokens", "num_experts", "topk"].map(|name| args.count(name));
        require(k <= experts, "topk must be at most num_experts")?;
        Ok(Box::new(Choice { rows, experts, k }))
    },
};

struct Choice {
    rows: usize,
    experts: usize,
    k: usize,
}

impl Problem for Choice {
    fn inputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "gating_output",
            Dtype::Float32,
            &[self.rows, self.experts],
            Fill::Normal,
        )]
    }

    fn outputs(&self) -> Vec<Spec> {
        [
            ("selected_experts", Dtype::Int32),
            ("moe_weights", Dtype::Float32),
        ]
        .map(|(name, dtype)| Spec::new(name, dtype, &[self.rows, self.k], Fill::Unwritten))
        .into()
    }

    fn work(&self) -> Work {
        self.whole_tensors(0.0)
    }

    /// Any order is right, and any choice among logits that a softmax cannot tell apart.
    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (src, selected) = (
            &inputs["gating_output"],
            checker.results["selected_experts"].elements::<i32>(),
        );
        let chosen_logits = |row: usize| {
            let mut others: Vec<_> = (0..self.experts)
                .map(|at| Some(src.at(row * self.experts + at)))
                .collect();
            let take = |&expert: &i32| others.get_mut(expert as usize)?.take();
            let chosen: Vec<f64> = selected[row * self.k..][..self.k]
                .iter()
                .map(take)
                .collect::<Option<_>>()?;
            let least = chosen.iter().copied().fold(f64::INFINITY, f64::min);
            let passed_over = others
                .into_iter()
                .flatten()
                .any(|other| other > least + checker.slack());
            (!passed_over).then_some(chosen)
        };
        let mut verdict = Verdict::default();
        for row in (0..self.rows).filter(|&row| chosen_logits(row).is_none()) {
            verdict.fail(|| {
                format!(
                    "selected_experts[{row}] is {:?}, not the {} largest",
                    &selected[row * self.k..][..self.k],
                    self.k
                )
            });
        }
        verdict.and(checker.rows("moe_weights", self.k, |row, expected| {
            let chosen = chosen_logits(row).unwrap_or_default();
            let max = chosen.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let sum: f64 = chosen.iter().map(|logit| (logit - max).exp()).sum();
            for (expected, logit) in expected.iter_mut().zip(chosen) {
                *expected = Expected::near((logit - max).exp() / sum);
            }
        }))
    }
}

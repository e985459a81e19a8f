//! Our other operators, from ggml's. Most of those take only `float32`, so the casts are timed too.

use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators::NORM_EPSILON;

use super::builder::{Builder, Node, Source, call};
use super::protocol::Leaf;

const ON_ONE: [&str; 5] = ["cos", "sin", "exp", "log", "sqrt"];
const ON_TWO: [&str; 4] = ["add", "sub", "mul", "div"];

impl Builder<'_> {
    /// In the case's own type. `None` unless ggml has the operator for 16-bit types.
    pub(super) fn native_op(&mut self) -> Option<()> {
        let name = self.case.operator.name;
        let inputs = self
            .case
            .inputs()
            .iter()
            .filter(|_| ON_ONE.contains(&name) || ON_TWO.contains(&name));
        let inputs: Vec<_> = inputs.map(|spec| self.tensor(spec.name).into()).collect();
        let out = (!inputs.is_empty()).then(|| self.call(name, inputs, &[]))?;
        self.give(out);
        Some(())
    }

    fn floats(&mut self, name: &str) -> Node {
        let (tensor, dtype) = (self.tensor(name), self.spec(name).map(|spec| spec.dtype));
        self.cast(tensor, dtype.unwrap_or(Dtype::Float32), Dtype::Float32)
    }

    /// The case's next output, from `float32`.
    fn give_floats(&mut self, node: Node) {
        let dtype = self.case.outputs()[self.program.results.len()].dtype;
        let out = self.cast(node, Dtype::Float32, dtype);
        self.give(out);
    }

    /// `None` if ggml lacks the operator.
    pub(super) fn standard_op(&mut self) -> Option<()> {
        let name = self.case.operator.name;
        let out = match name {
            _ if ON_ONE.contains(&name)
                || ON_TWO.contains(&name)
                || ["silu", "gelu"].contains(&name) =>
            {
                let inputs = self
                    .case
                    .inputs()
                    .iter()
                    .map(|it| self.floats(it.name).into())
                    .collect();
                self.call(if name == "gelu" { "gelu_erf" } else { name }, inputs, &[])
            }
            "cast" => self.floats("src"),
            "softmax" => call!(self, soft_max(self.floats("src"))),
            "reduce_sum" => call!(self, sum_rows(self.floats("src"))),
            "swiglu" => call!(self, swiglu(self.floats("src"))),
            "gather" | "embedding" | "index_select" => {
                let index = self.leaf(
                    Source::Narrowed("index"),
                    "i32",
                    &self.case.shape::<1>("index"),
                    Leaf::Own,
                );
                call!(self, get_rows(self.tensor("src"), index))
            }
            "gemm" | "moe_gating_gemm" => self.float_product()?,
            "scatter" => return self.scatter(),
            "topk" => return self.topk(),
            "rms_norm" | "add_rms_norm" | "layer_norm" => return self.norm(),
            "rotary_embedding" => return self.rotary_embedding(),
            "head_rms_norm" => return self.head_rms_norm(),
            _ => return None,
        };
        self.give_floats(out);
        Some(())
    }

    fn float_product(&mut self) -> Option<Node> {
        let (dtype, [rows, width]) = (self.spec("weight")?.dtype, self.case.shape("weight"));
        [Dtype::Float32, Dtype::Float16, Dtype::Bfloat16]
            .contains(&dtype)
            .then_some(())?;
        let weight = match self.case.args().is("transpose_b", "false") {
            true => self.leaf(
                Source::Transposed("weight"),
                dtype.name(),
                &[rows, width],
                Leaf::Own,
            ),
            false => self.tensor("weight"),
        };
        Some(call!(self, mul_mat(weight, self.floats("a"))))
    }

    fn scatter(&mut self) -> Option<()> {
        // ggml leaves open which of two rows with one index wins.
        (self.case.shape::<2>("src") <= self.case.shape("dst")).then_some(())?;
        let dst = self.tensor("dst");
        let writer = call!(
            self,
            set_rows(dst, self.floats("src"), self.tensor("index"))
        );
        self.give_after(dst, writer);
        Some(())
    }

    fn topk(&mut self) -> Option<()> {
        // Before it, `ggml_top_k` sorts each row in quadratic time.
        self.program.needs = Some("ggml_argsort_top_k".to_owned());
        let (src, [rows, width]) = (self.floats("src"), self.case.shape("src"));
        let indices = call!(self, top_k(src, self.case.args().count("k")));
        let values = call!(
            self,
            get_rows(call!(self, reshape_3d(src, 1, width, rows)), indices)
        );
        self.give_floats(values);
        self.give(indices);
        Some(())
    }

    fn norm(&mut self) -> Option<()> {
        let mut sum = self.floats("src");
        if self.spec("residual").is_some() {
            sum = call!(self, add(sum, self.floats("residual")));
        }
        let (weight, has_bias) = (self.floats("weight"), self.spec("bias").is_some());
        let normalised = self.call(
            if has_bias { "norm" } else { "rms_norm" },
            vec![sum.into()],
            &[NORM_EPSILON],
        );
        let mut out = call!(self, mul(normalised, weight));
        if has_bias {
            out = call!(self, add(out, self.floats("bias")));
        }
        self.give_floats(out);
        if self.spec("after_res").is_some() {
            self.give_floats(sum);
        }
        Some(())
    }

    /// Changes some heads' columns of the first input, and writes them to the same places in `y`.
    fn on_heads(
        &mut self,
        [first_column, first_head]: [usize; 2],
        [columns, heads]: [usize; 2],
        change: impl FnOnce(&mut Self, Node) -> Node,
    ) -> Option<()> {
        let input = self.case.inputs().first()?;
        let (size, [tokens, all_heads, width]) = (input.dtype.size(), self.case.shape("y"));
        let (x, y) = (self.tensor(input.name), self.tensor("y"));
        let (head, offset) = (width * size, (first_head * width + first_column) * size);
        let [from, to] = [x, y].map(|it| {
            call!(
                self,
                view_3d(it, columns, heads, tokens, head, all_heads * head, offset)
            )
        });
        let floats = self.cast(from, input.dtype, Dtype::Float32);
        let writer = call!(self, cpy(change(self, floats), to));
        self.give_after(y, writer);
        Some(())
    }

    fn rotary_embedding(&mut self) -> Option<()> {
        let ([tokens, ..], args) = (self.case.shape::<3>("y"), self.case.args());
        let [sequences, cached, offset, columns] =
            args.counts(["batch_size", "cache_len", "rope_offset", "rope_dim"]);
        let positions = (0..tokens).map(|token| (cached + token % (tokens / sequences)) as i32);
        let positions = self.leaf(
            Source::Numbers(positions.collect()),
            "i32",
            &[tokens],
            Leaf::Own,
        );
        let heads = args.count("q_head_num") + args.count("kv_head_num");
        self.on_heads([offset, 0], [columns, heads], |builder, x| {
            builder.rope(x, positions, columns, true)
        })
    }

    fn head_rms_norm(&mut self) -> Option<()> {
        let [first, heads, width] =
            self.case
                .args()
                .counts(["norm_head_start", "norm_head_num", "head_dim"]);
        let weight = self.floats("weight");
        self.on_heads([0, first], [width, heads], |builder, x| {
            call!(
                builder,
                mul(call!(builder, rms_norm(x; NORM_EPSILON)), weight)
            )
        })
    }
}

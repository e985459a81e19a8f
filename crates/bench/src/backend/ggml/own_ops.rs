//! The operators that are ggml's own, with the graphs that llama.cpp builds for them.

use tokenroof_ops::operators::NORM_EPSILON;
use tokenroof_ops::operators::ggml::{CLAMP, ROPE_BASE, SCALE};

use super::builder::{Builder, Node, Source, call, type_name};
use super::protocol::{Leaf, Word};

const DESCENDING: usize = 1;
const NEOX: usize = 2;
const NONE: usize = 0;

impl Builder<'_> {
    /// `None` for another operator.
    pub(super) fn own_op(&mut self) -> Option<()> {
        let out = match self.case.operator.name {
            "mul_mat" | "mul_mat_id" => self.product(),
            "flash_attn_ext" => self.attention(),
            "row_op" => return self.row_op(),
            _ => return None,
        };
        self.give(out);
        Some(())
    }

    fn shared(&mut self, name: &'static str, data_type: &str, sizes: &[usize]) -> Node {
        self.leaf(Source::Tensor(name), data_type, sizes, Leaf::Shared)
    }

    fn product(&mut self) -> Node {
        let args = self.case.args();
        let [tokens, depth, width] = args.counts(["M", "K", "N"]);
        let ([weight_rows, _], [rows, _]) = (self.case.shape("weight"), self.case.shape("a"));
        let sizes = [depth, width, weight_rows / width];
        let weight = self.leaf(
            Source::Tensor("weight"),
            args.text("dtype"),
            &sizes,
            Leaf::Weight,
        );
        if self.spec("ids").is_none() {
            let a = self.shared("a", "f32", &[depth, tokens, rows / tokens]);
            return call!(self, mul_mat(weight, a));
        }
        let a = self.shared("a", "f32", &[depth, rows / tokens, tokens]);
        let ids = self.shared("ids", "i32", &[args.count("topk"), tokens]);
        call!(self, mul_mat_id(weight, a, ids))
    }

    fn attention(&mut self) -> Node {
        let args = self.case.args();
        let [tokens, cells, heads, kv_heads, width] =
            args.counts(["M", "cells", "q_head_num", "kv_head_num", "head_dim"]);
        let ([_, value_width], [mask_rows, _]) = (self.case.shape("out"), self.case.shape("mask"));
        let mut cache = |name, width| {
            let sizes = [width, kv_heads, cells];
            self.leaf(Source::Tensor(name), args.text("dtype"), &sizes, Leaf::Own)
        };
        let (k, v) = (cache("k", width), cache("v", value_width));
        let q = self.shared("q", "f32", &[width, heads, tokens]);
        let [q, k, v] = [q, k, v].map(|it| call!(self, permute(it, 0, 2, 1, 3)));
        let mask = self.shared("mask", "f16", &[cells, mask_rows]);
        call!(self, flash_attn_ext(q, k, v, mask; (width as f64).sqrt().recip(), 0.0, 0.0))
    }

    pub(super) fn rope(&mut self, x: Node, positions: Node, columns: usize, is_neox: bool) -> Node {
        let mode = if is_neox { NEOX } else { NONE };
        call!(self, rope_ext(x, positions, NONE, columns, mode, NONE; ROPE_BASE, 1.0, 0.0, 1.0, 32.0, 1.0))
    }

    fn row_op(&mut self) -> Option<()> {
        let args = self.case.args();
        let (op, dtype, [rows, width]) = (
            args.text("op"),
            args.text("dtype"),
            args.counts(["rows", "width"]),
        );
        let other_rows = args.count_if_given("other_rows");
        let x = match (op, other_rows) {
            ("get_rows", _) => self.shared("x", dtype, &[width, other_rows.unwrap_or(rows)]),
            ("rope" | "rope_neox", _) => {
                let tokens = other_rows.unwrap_or(rows);
                self.shared("x", "f32", &[width, rows / tokens, tokens])
            }
            ("soft_max", Some(tokens)) => self.shared("x", "f32", &[width, tokens, rows / tokens]),
            _ => self.tensor("x"),
        };
        let other = ["y", "places"]
            .into_iter()
            .find(|name| self.spec(name).is_some());
        let out = match (op, other.map(|name| self.tensor(name))) {
            ("add" | "sub" | "mul" | "div" | "get_rows", Some(y)) => {
                self.call(op, vec![x.into(), y.into()], &[])
            }
            ("swiglu" | "geglu", Some(y)) => {
                self.call(&format!("{op}_split"), vec![x.into(), y.into()], &[])
            }
            ("rms_norm+mul", Some(y)) => {
                let normalised = call!(self, rms_norm(x; NORM_EPSILON));
                call!(self, mul(normalised, y))
            }
            ("rope" | "rope_neox", Some(positions)) => {
                let columns = args.count_if_given("other_width").unwrap_or(width);
                self.rope(x, positions, columns, op == "rope_neox")
            }
            ("set_rows", Some(places)) => {
                let cache = self.tensor("out");
                let writer = call!(self, set_rows(cache, x, places));
                self.give_after(cache, writer);
                return Some(());
            }
            ("soft_max", mask) => {
                call!(self, soft_max_ext(x, mask.map_or(NONE.into(), Word::from); SCALE, 0.0))
            }
            ("scale", _) => call!(self, scale(x; SCALE)),
            ("clamp", _) => call!(self, clamp(x; -CLAMP, CLAMP)),
            ("rms_norm" | "norm", _) => self.call(op, vec![x.into()], &[NORM_EPSILON]),
            ("argsort", _) => call!(self, argsort(x, DESCENDING)),
            ("cpy", _) => call!(self, cast(x, Word::Type(type_name(dtype)))),
            _ => self.call(op, vec![x.into()], &[]),
        };
        self.give(out);
        Some(())
    }
}

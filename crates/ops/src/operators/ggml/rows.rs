//! ggml's small operators, each on rows that the operator before it has left in the caches.

use super::super::elementwise::silu;
use super::super::norm::EPSILON;
use super::super::prelude::*;
use super::{dtype, format_of};
use crate::formats::Format;

pub const SCALE: f64 = 0.25;
pub const CLAMP: f64 = 1.0;
pub const ROPE_BASE: f64 = 10_000.0;
/// ggml looks GELU up in a table of 16-bit floats, and finds angles by repeated multiplication.
const TOLERANCE: f64 = 4e-3;

const OPS: &[&str] = &[
    "add",
    "sub",
    "mul",
    "div",
    "scale",
    "clamp",
    "silu",
    "gelu",
    "sigmoid",
    "swiglu",
    "geglu",
    "rms_norm",
    "rms_norm+mul",
    "norm",
    "soft_max",
    "sum_rows",
    "argsort",
    "rope",
    "rope_neox",
    "cpy",
    "get_rows",
    "set_rows",
];

pub(super) const ROW_OP: Operator = Operator::basic(
    "row_op",
    &[
        Param::choice("op", OPS, "rms_norm+mul"),
        dtype("float32"),
        Param::size("rows", 1),
        Param::size("width", 4096),
        Param::optional("other_rows", 0, 0).implied(),
        Param::optional("other_width", 0, 0).implied(),
    ],
    define,
);

pub fn is_row_op(name: &str) -> bool {
    OPS.contains(&name)
}

fn define(args: Args) -> Definition {
    let op = *OPS
        .iter()
        .find(|&&op| args.is("op", op))
        .expect("it is a choice");
    let (format, shape @ [rows, width]) = (format_of(args), args.counts(["rows", "width"]));
    let other_rows = args.count_if_given("other_rows");
    let other_width = args.count_if_given("other_width").unwrap_or(width);
    let stored = match (op, format) {
        ("cpy" | "set_rows", Format::Float(dtype)) => dtype,
        ("get_rows", _) | (_, Format::Float(Dtype::Float32)) => Dtype::Float32,
        _ => {
            return Err(crate::params::ParamError(format!(
                "{op} cannot take this dtype"
            )));
        }
    };
    let other = [other_rows.unwrap_or(rows), other_width];
    let is_rope = op.starts_with("rope");
    require(
        op == "get_rows" || rows.is_multiple_of(other[0]),
        "rows must be a multiple of other_rows",
    )?;
    require(
        match op {
            "add" | "sub" | "mul" | "div" | "rms_norm+mul" => width.is_multiple_of(other_width),
            _ if is_rope => other_width <= width && other_width.is_multiple_of(2),
            _ => other_width == width,
        },
        "other_width does not suit width",
    )?;
    let floats = |name, shape: [usize; 2]| Spec::normal(name, Dtype::Float32, &shape);
    let mut inputs = vec![match op {
        "get_rows" => format.spec("x", [other[0], width])?,
        _ => floats("x", shape),
    }];
    inputs.extend(match op {
        "add" | "sub" | "mul" | "rms_norm+mul" => Some(floats("y", other)),
        "div" => Some(Spec::new(
            "y",
            Dtype::Float32,
            &other,
            Fill::Uniform(0.5, 2.0),
        )),
        "swiglu" | "geglu" => Some(floats("y", shape)),
        "soft_max" => other_rows.map(|_| floats("y", other)),
        "get_rows" => Some(Spec::counts("places", &[rows], move |at| at * 7 % other[0])),
        "set_rows" => Some(Spec::new(
            "places",
            Dtype::Int64,
            &[rows],
            Fill::ShuffledBelow(rows),
        )),
        _ => is_rope.then(|| Spec::counts("places", &other[..1], |at| at % 500 + 1)),
    });
    let outputs = vec![match op {
        "argsort" => Spec::unwritten("out", Dtype::Int32, &shape),
        "sum_rows" => Spec::unwritten("out", stored, &[rows, 1]),
        _ => Spec::unwritten("out", stored, &shape),
    }];
    let problem = Problem::new(inputs, outputs, move |inputs, checker| {
        let mut source_of: Vec<_> = (0..rows).collect();
        match (op, inputs.get("places")) {
            ("get_rows", Some(places)) => source_of = places.counts().collect(),
            ("set_rows", Some(places)) => source_of.sort_by_key(|&row| places.at(row) as usize),
            _ => {}
        }
        checker.rows("out", |row, expected| {
            let x = match op {
                "get_rows" => format.row(&inputs["x"], source_of[row]),
                _ => inputs["x"].row(source_of[row]).collect(),
            };
            let y = inputs
                .get("y")
                .map(|y| Vec::from_iter(y.row(row % y.shape[0])));
            let values = match op {
                _ if is_rope => {
                    let position = inputs["places"].at(row / (rows / other[0]));
                    rotated(x, position, other_width, op == "rope_neox")
                }
                "argsort" => return expect_order(&x, checker, row, expected),
                _ => apply(op, x, &y.unwrap_or(vec![0.0])),
            };
            let size = (values.iter().map(|it| it * it).sum::<f64>() / width as f64).sqrt();
            for (expected, value) in expected.iter_mut().zip(values) {
                let allowed = TOLERANCE * (value.abs() + size) + stored.spacing_at(value);
                *expected = Expected::Within { value, allowed };
            }
        })
    });
    Ok(problem.in_cache())
}

/// Equal values may come in either order, but each place only once.
fn expect_order(x: &[f64], checker: &Checker, row: usize, expected: &mut [Expected]) {
    let given: Vec<_> = checker.results["out"].row(row).collect();
    let mut order: Vec<_> = (0..x.len()).collect();
    let given_at = |place: usize| given.iter().position(|&it| it == place as f64);
    order.sort_by(|&a, &b| {
        x[b].total_cmp(&x[a])
            .then_with(|| given_at(a).cmp(&given_at(b)))
    });
    for (expected, place) in expected.iter_mut().zip(order) {
        *expected = Expected::exactly(place as f64);
    }
}

fn gelu(x: f64) -> f64 {
    let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3));
    x * (1.0 + inner.tanh()) / 2.0
}

/// `y` repeats along the row.
fn apply(op: &str, x: Vec<f64>, y: &[f64]) -> Vec<f64> {
    let pairs = || x.iter().copied().zip(y.iter().copied().cycle());
    let sum_of = |term: &dyn Fn(f64, f64) -> f64| pairs().map(|(x, y)| term(x, y)).sum::<f64>();
    let (sum, len) = (sum_of(&|x, _| x), x.len() as f64);
    let mean = if op == "norm" { sum / len } else { 0.0 };
    let deviation = (sum_of(&|x, _| (x - mean).powi(2)) / len + EPSILON).sqrt();
    let exponentials = sum_of(&|x, y| (SCALE * x + y).exp());
    let each = |(x, y): (f64, f64)| match op {
        "add" => x + y,
        "sub" => x - y,
        "mul" => x * y,
        "div" => x / y,
        "scale" => x * SCALE,
        "clamp" => x.clamp(-CLAMP, CLAMP),
        "silu" => silu(x),
        "gelu" => gelu(x),
        "sigmoid" => (1.0 + (-x).exp()).recip(),
        "swiglu" => silu(x) * y,
        "geglu" => gelu(x) * y,
        "rms_norm" | "norm" => (x - mean) / deviation,
        "rms_norm+mul" => x / deviation * y,
        "soft_max" => (SCALE * x + y).exp() / exponentials,
        "sum_rows" => sum,
        _ => x,
    };
    pairs().map(each).collect()
}

fn rotated(mut x: Vec<f64>, position: f64, columns: usize, pairs_halves: bool) -> Vec<f64> {
    for pair in 0..columns / 2 {
        let angle = position * ROPE_BASE.powf(-2.0 * pair as f64 / columns as f64);
        let (first, second) = match pairs_halves {
            true => (pair, pair + columns / 2),
            false => (2 * pair, 2 * pair + 1),
        };
        let (a, b, (sin, cos)) = (x[first], x[second], angle.sin_cos());
        (x[first], x[second]) = (a * cos - b * sin, a * sin + b * cos);
    }
    x
}

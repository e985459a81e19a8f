//! The eight basic operators.

use tokenroof_ops::case::Case;

use super::grids::{Items, Teams, lanes};
use super::{Hardware, LaunchPlan};

/// Beyond this k, ranking the candidates costs more than a radix selection.
const MOST_RANKED: usize = 128;
const WARP: usize = 32;

pub(super) fn elementwise(case: &Case, _: &Hardware) -> LaunchPlan {
    let (dtype, [rows, width]) = (case.args().dtype("dtype"), case.shape("src"));
    let (function, count) = (case.operator.name, rows * width);
    // The kernel takes a tail singly, so only a tensor smaller than one access narrows them.
    let lanes = lanes(dtype, &[1 << count.ilog2()]);
    LaunchPlan::new(Items::choices(count / lanes).map(|items| {
        let program = items
            .program("elementwise.cu")
            .float(dtype)
            .define("FUNCTION", format_args!("{function}_of"))
            .sizes([("COUNT", count), ("LANES", lanes)]);
        items.variant(program, "elementwise", &["src", "dst"])
    }))
}

fn teams(case: &Case, rows: usize) -> [Teams; 3] {
    let args = case.args();
    Teams::choices(args.dtype("dtype"), rows, args.count("dim_size"))
}

pub(super) fn gather(case: &Case, _: &Hardware) -> LaunchPlan {
    let buffers = ["src", "index", "dst"];
    let choices = teams(case, case.args().count("dst_batch_size"));
    LaunchPlan::new(
        choices.map(|teams| teams.variant(teams.program("gather.cu"), "gather", &buffers)),
    )
}

pub(super) fn scatter(case: &Case, hardware: &Hardware) -> LaunchPlan {
    let claim: Pass = ("claim_last", &["index", "claims"]);
    let write: Pass = ("scatter", &["src", "index", "claims", "dst"]);
    claim_then_write(case, hardware, claim, write)
}

pub(super) fn index_add(case: &Case, hardware: &Hardware) -> LaunchPlan {
    let claim: Pass = ("claim_all", &["index", "claims", "next"]);
    let write: Pass = ("index_add", &["src", "index", "claims", "next", "dst"]);
    let links = case.args().count("src_batch_size") * size_of::<u32>();
    claim_then_write(case, hardware, claim, write).with_scratch("next", links)
}

/// A kernel and its buffers.
type Pass = (&'static str, &'static [&'static str]);

fn claim_then_write(case: &Case, hardware: &Hardware, claim: Pass, write: Pass) -> LaunchPlan {
    let [sources, targets] = case.args().counts(["src_batch_size", "dst_batch_size"]);
    let items = Items {
        count: sources,
        depth: 1,
    };
    let claiming = items.program("claim.cu");
    let variants = teams(case, sources.min(targets)).map(|teams| {
        let program = teams
            .program("scatter.cu")
            .define("BY_SOURCE", sources < targets);
        teams.variant(program, write.0, write.1)
    });
    LaunchPlan::new(variants)
        .after(&claiming.launch(claim.0, items.blocks(), claim.1), hardware)
        .with_scratch("claims", targets * size_of::<u32>())
}

pub(super) fn softmax(case: &Case, _: &Hardware) -> LaunchPlan {
    let buffers = ["src", "dst"];
    let choices = teams(case, case.args().count("batch_size"));
    LaunchPlan::new(
        choices.map(|teams| teams.variant(teams.program("softmax.cu"), "softmax", &buffers)),
    )
}

pub(super) fn topk(case: &Case, _: &Hardware) -> LaunchPlan {
    let dtype = case.args().dtype("dtype");
    let [rows, width, k] = case.args().counts(["batch_size", "dim_size", "k"]);
    // With twice as many groups as k, about 1.4 k elements reach the threshold.
    let groups = if k <= MOST_RANKED {
        (2 * k).next_power_of_two().max(WARP)
    } else {
        0
    };
    LaunchPlan::new([4, 8, 16].map(|depth| {
        let teams = Teams::new(dtype, rows, width, depth).whole_blocks(groups.max(WARP));
        let program = teams
            .program("topk.cu")
            .sizes([("K", k), ("GROUPS", groups)]);
        teams.variant(program, "topk", &["src", "value", "indices"])
    }))
}

//! The eight basic operators.

use tokenroof_ops::params::Args;

use super::grids::{Items, Teams, lanes};
use super::{Hardware, Plan};

/// Beyond this k, ranking the candidates costs more than a radix selection.
const MOST_RANKED: usize = 128;
const WARP: usize = 32;

pub(super) fn elementwise(function: &str, args: Args) -> Plan {
    let (dtype, count) = (
        args.dtype("dtype"),
        args.count("batch_size") * args.count("dim_size"),
    );
    // The kernel takes a tail singly, so only a tensor smaller than one access narrows them.
    let lanes = lanes(dtype, &[1 << count.ilog2()]);
    Plan::new(Items::choices(count / lanes).map(|items| {
        let program = items
            .program("elementwise.cu")
            .float(dtype)
            .define("FUNCTION", format_args!("{function}_of"))
            .sizes([("COUNT", count), ("LANES", lanes)]);
        items.variant(program, "elementwise", &["src", "dst"])
    }))
}

fn teams(args: Args, rows: usize) -> [Teams; 3] {
    Teams::choices(args.dtype("dtype"), rows, args.count("dim_size"))
}

pub(super) fn gather(args: Args) -> Plan {
    Plan::new(teams(args, args.count("dst_batch_size")).map(|teams| {
        teams.variant(
            teams.program("gather.cu"),
            "gather",
            &["src", "index", "dst"],
        )
    }))
}

pub(super) fn scatter(args: Args, hardware: &Hardware) -> Plan {
    let claim = ("claim_last", &["index", "claims"][..]);
    claim_then_write(
        args,
        hardware,
        claim,
        ("scatter", &["src", "index", "claims", "dst"]),
    )
}

pub(super) fn index_add(args: Args, hardware: &Hardware) -> Plan {
    let claim = ("claim_all", &["index", "claims", "next"][..]);
    claim_then_write(
        args,
        hardware,
        claim,
        ("index_add", &["src", "index", "claims", "next", "dst"]),
    )
    .with_scratch("next", args.count("src_batch_size") * size_of::<u32>())
}

/// A kernel and its buffers.
type Pass<'a> = (&'static str, &'a [&'static str]);

fn claim_then_write(args: Args, hardware: &Hardware, claim: Pass, write: Pass) -> Plan {
    let (sources, targets) = (args.count("src_batch_size"), args.count("dst_batch_size"));
    let items = Items {
        count: sources,
        depth: 1,
    };
    let variants = teams(args, sources.min(targets)).map(|teams| {
        let program = teams
            .program("scatter.cu")
            .define("BY_SOURCE", sources < targets);
        teams.variant(program, write.0, write.1)
    });
    Plan::new(variants)
        .after(
            &items
                .program("claim.cu")
                .launch(claim.0, items.blocks(), claim.1),
            hardware,
        )
        .with_scratch("claims", targets * size_of::<u32>())
}

pub(super) fn softmax(args: Args) -> Plan {
    Plan::new(
        teams(args, args.count("batch_size"))
            .map(|teams| teams.variant(teams.program("softmax.cu"), "softmax", &["src", "dst"])),
    )
}

pub(super) fn topk(args: Args) -> Plan {
    let [rows, width, k] = ["batch_size", "dim_size", "k"].map(|name| args.count(name));
    // With twice as many groups as k, about 1.4 k elements reach the threshold.
    let groups = if k <= MOST_RANKED {
        (2 * k).next_power_of_two().max(WARP)
    } else {
        0
    };
    Plan::new([4, 8, 16].map(|depth| {
        let teams =
            Teams::new(args.dtype("dtype"), rows, width, depth).whole_blocks(groups.max(WARP));
        let program = teams
            .program("topk.cu")
            .sizes([("K", k), ("GROUPS", groups)]);
        teams.variant(program, "topk", &["src", "value", "indices"])
    }))
}

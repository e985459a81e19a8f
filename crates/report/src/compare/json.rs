//! The comparison for scripts. The keys are a contract: add to them, never rename.

use serde_json::{Value, json};
use tokenroof_results::compare::{
    Column, Comparison, Device, Fleet, Gate, Outcome, Pair, Subject, Table, Verdict,
};
use tokenroof_results::read::Kind;

use super::words;

pub fn json(comparison: &Comparison) -> String {
    format!("{:#}\n", document(comparison))
}

pub(crate) fn document(comparison: &Comparison) -> Value {
    let cases = comparison.cases.iter().map(
        |case| json!({ "operator": case.operator, "arguments": case.arguments, "flag": case.flag }),
    );
    let tables = comparison.tables.iter().map(|each| table(comparison, each));
    json!({
        "devices": comparison.devices.iter().map(device).collect::<Value>(),
        "cases": cases.collect::<Value>(),
        "tables": tables.collect::<Value>(),
        "gate": comparison.gate.as_ref().map(|each| gate(comparison, each)),
    })
}

fn device(device: &Device) -> Value {
    let machine = device
        .all_outcomes()
        .find_map(|outcome| outcome.record.machine.as_ref());
    json!({
        "name": device.name,
        "sku_name": device.sku_name,
        "file": device.path.to_string_lossy(),
        "from_table": device.kind == Kind::Table,
        "machine": machine,
        "job": device.fleet.as_ref().map(job),
    })
}

fn job(fleet: &Fleet) -> Value {
    let ranks = fleet.ranks.iter().map(|standing| {
        json!({
            "rank": standing.rank.number,
            "host": standing.rank.host,
            "results": standing.results,
            "failed": standing.failed,
            "over_others": standing.over_others,
            "outlier_in": standing.outlier_in.len(),
        })
    });
    let slowest = fleet
        .ranks
        .first()
        .filter(|first| first.over_others.is_some());
    json!({
        "world_size": fleet.world_size,
        "slowest_rank": slowest.map(|standing| standing.rank.number),
        "incomplete": fleet.incomplete,
        "ranks": ranks.collect::<Value>(),
    })
}

fn table(comparison: &Comparison, table: &Table) -> Value {
    let pairs = std::iter::once(None).chain(table.pairs.iter().map(Some));
    let columns =
        (table.columns.iter().zip(pairs)).map(|(each, pair)| column(comparison, each, pair));
    let across = match table.subject {
        Subject::Devices(_) => "devices",
        Subject::Providers => "providers",
    };
    json!({ "across": across, "columns": columns.collect::<Value>() })
}

fn column(comparison: &Comparison, column: &Column, pair: Option<&Pair>) -> Value {
    let results = column.cells.iter().map(|(case, outcome)| {
        let ratio = pair.and_then(|pair| pair.ratios.get(case));
        let gap = ratio.and_then(|ratio| ratio.gap);
        let mut result = json!({ "case": case, "operator": comparison.cases[*case].operator });
        let compared = json!({
            "speedup": ratio.map(|ratio| ratio.speedup),
            "noise": ratio.map(|ratio| words::noise(ratio.noise)),
            "hardware": gap.map(|gap| gap.hardware),
            "software": gap.map(|gap| gap.software),
        });
        for (key, value) in [measured(outcome), compared]
            .iter()
            .filter_map(Value::as_object)
            .flatten()
        {
            result[key] = value.clone();
        }
        result
    });
    let win_back = column.win_back(&comparison.cases).into_iter().map(|entry| {
        json!({ "operator": entry.operator, "time_us": entry.time_us, "share": entry.share })
    });
    json!({
        "device": words::device_name(comparison, column),
        "providers": column.providers(),
        "results": results.collect::<Value>(),
        "mean": pair.map(|pair| mean(comparison, pair)),
        "win_back": win_back.collect::<Value>(),
    })
}

fn measured(outcome: &Outcome) -> Value {
    let record = &outcome.record;
    let interval = outcome.time().and_then(|time| time.interval_us);
    let ranks = outcome.ranks.iter().map(|time| {
        json!({
            "rank": time.rank.number,
            "latency_us": time.timing.map(|time| time.median_us),
            "outlier": time.is_outlier,
        })
    });
    json!({
        "backend": record.backend,
        "provider": record.provider,
        "status": words::status(outcome),
        "error": outcome.timing.as_ref().err(),
        "latency_us": outcome.time().map(|time| time.median_us),
        "median_low_us": interval.map(|(low, _)| low),
        "median_high_us": interval.map(|(_, high)| high),
        "stable": record.spread.as_ref().map(|spread| spread.stable),
        "reduced_precision": outcome.reduced_precision(),
        "note": outcome.note,
        "method": record.method,
        "roofline_us": outcome.floor.map(|floor| floor.latency_us),
        "roofline_fraction": outcome.floor.map(|floor| floor.fraction),
        "roofline_source": words::roofline_source(outcome),
        "roofline_bound": outcome.floor.map(|floor| floor.bound),
        "win_back_us": outcome.win_back_us(),
        "algo_gb_per_s": outcome.traffic().map(|traffic| traffic.algorithm_gb_per_s),
        "bus_gb_per_s": outcome.traffic().map(|traffic| traffic.bus_gb_per_s),
        "slowest_rank": outcome.slowest_rank(),
        "ranks": ranks.collect::<Value>(),
    })
}

fn mean(comparison: &Comparison, pair: &Pair) -> Value {
    let left_out = pair.left_out.iter().map(|left| {
        json!({
            "case": left.case,
            "operator": comparison.cases[left.case].operator,
            "reason": if left.failed { "failed" } else { "missing" },
            "in_baseline": left.in_baseline,
        })
    });
    json!({
        "speedup": pair.mean_speedup,
        "hardware": pair.mean_gap.map(|gap| gap.hardware),
        "software": pair.mean_gap.map(|gap| gap.software),
        "cases": pair.ratios.len(),
        "left_out": left_out.collect::<Value>(),
    })
}

fn gate(comparison: &Comparison, gate: &Gate) -> Value {
    let findings = gate.findings.iter().map(|finding| {
        let verdict = match finding.verdict {
            Verdict::Slower | Verdict::SlowerWithoutSpread => "slower",
            Verdict::Failed(_) => "failed",
            Verdict::Missing => "missing",
            Verdict::WithinNoise => "within_noise",
            Verdict::DeviceSlower(_) => "device_slower",
        };
        json!({
            "case": finding.case,
            "operator": comparison.cases[finding.case].operator,
            "device": comparison.devices[finding.device].name,
            "provider": finding.provider,
            "verdict": verdict,
            "regression": finding.verdict.is_regression(),
            "before_us": finding.before_us,
            "after_us": finding.after_us,
            "reduced_precision_before": finding.reduced_precision[0],
            "reduced_precision_after": finding.reduced_precision[1],
        })
    });
    json!({
        "passed": gate.passed(),
        "allowed": gate.allowed,
        "judged": gate.judged,
        "findings": findings.collect::<Value>(),
    })
}

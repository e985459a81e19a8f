//! The comparison for scripts. The keys are a contract: add to them, never rename.

use serde_json::{Value, json};
use tokenroof_results::compare::{
    Case, Column, Comparison, Device, Fleet, Gate, Outcome, Pair, RatioTable, Subject, Verdict,
};

use super::words;

pub fn document(comparison: &Comparison) -> Value {
    let tables = comparison.tables.iter().map(|each| table(comparison, each));
    json!({
        "devices": comparison.devices.iter().map(device).collect::<Value>(),
        "cases": comparison.cases.iter().map(case).collect::<Value>(),
        "tables": tables.collect::<Value>(),
        "gate": comparison.gate.as_ref().map(|each| gate(comparison, each)),
    })
}

fn case(case: &Case) -> Value {
    json!({ "operator": case.operator, "arguments": case.arguments, "flag": words::flag(case) })
}

fn device(device: &Device) -> Value {
    let mut records = device.all_outcomes().map(|outcome| &outcome.record);
    json!({
        "name": device.name,
        "sku_name": device.sku_name,
        "file": device.path.to_string_lossy(),
        "from_table": device.is_table,
        "machine": records.find_map(|record| record.machine.as_ref()),
        "job": device.fleet().map(job),
    })
}

fn job(fleet: Fleet) -> Value {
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
    json!({
        "world_size": fleet.world_size,
        "slowest_rank": fleet.slowest().map(|(standing, _)| standing.rank.number),
        "incomplete": fleet.incomplete,
        "ranks": ranks.collect::<Value>(),
    })
}

fn table(comparison: &Comparison, table: &RatioTable) -> Value {
    let columns = table.columns.iter().map(|each| column(comparison, each));
    let across = match table.subject {
        Subject::Devices(_) => "devices",
        Subject::Providers => "providers",
    };
    json!({ "across": across, "columns": columns.collect::<Value>() })
}

fn column(comparison: &Comparison, column: &Column) -> Value {
    let cells = column.cells.values();
    let results = cells.map(|outcome| result(comparison, column, outcome));
    json!({
        "device": comparison.devices[column.device].name,
        "providers": column.providers(),
        "results": results.collect::<Value>(),
        "mean": column.pair.as_ref().map(|pair| mean(comparison, pair)),
        "win_back": column.win_back(&comparison.cases),
    })
}

pub(super) fn result(comparison: &Comparison, column: &Column, outcome: &Outcome) -> Value {
    let (record, floor, ratio) = (&outcome.record, outcome.floor, column.ratio(outcome.case));
    let interval = outcome.timing.and_then(|time| time.interval_us);
    let status = match (outcome.timing, &record.check) {
        (None, _) => "failed",
        (_, Some(_)) => "passed",
        (_, None) => "unchecked",
    };
    let ranks = outcome.ranks.iter().map(|time| {
        json!({
            "rank": time.rank.number,
            "latency_us": time.timing.map(|time| time.median_us),
            "outlier": time.is_outlier,
        })
    });
    json!({
        "case": outcome.case,
        "operator": comparison.cases[outcome.case].operator,
        "backend": record.backend,
        "provider": record.provider,
        "status": status,
        "error": words::failure(outcome),
        "latency_us": outcome.median_us(),
        "median_low_us": interval.map(|(low, _)| low),
        "median_high_us": interval.map(|(_, high)| high),
        "stable": record.spread.as_ref().map(|spread| spread.stable),
        "reduced_precision": record.reduced_precision(),
        "note": outcome.note,
        "method": record.method,
        "roofline_us": floor.map(|floor| floor.latency_us),
        "roofline_fraction": floor.map(|floor| floor.fraction),
        "roofline_source": floor.map(|floor| floor.source),
        "roofline_bound": floor.map(|floor| floor.bound),
        "win_back_us": outcome.win_back_us(),
        "algo_gb_per_s": outcome.traffic().map(|traffic| traffic.algorithm_gb_per_s),
        "bus_gb_per_s": outcome.traffic().map(|traffic| traffic.bus_gb_per_s),
        "slowest_rank": outcome.slowest_rank(),
        "ranks": ranks.collect::<Value>(),
        "speedup": ratio.map(|ratio| ratio.speedup),
        "noise": ratio.map(|ratio| ratio.noise),
        "hardware": ratio.and_then(|ratio| ratio.hardware),
        "software": ratio.and_then(|ratio| ratio.software),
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
        "speedup": pair.mean.map(|mean| mean.speedup),
        "hardware": pair.mean.and_then(|mean| mean.hardware),
        "software": pair.mean.and_then(|mean| mean.software),
        "cases": pair.ratios.len(),
        "left_out": left_out.collect::<Value>(),
    })
}

fn gate(comparison: &Comparison, gate: &Gate) -> Value {
    let findings = gate.findings.iter().map(|finding| {
        let after = finding.after.as_deref();
        let verdict = match finding.verdict {
            Verdict::Slower | Verdict::SlowerWithoutSpread => "slower",
            Verdict::Failed => "failed",
            Verdict::Missing => "missing",
            Verdict::WithinNoise => "within_noise",
            Verdict::DeviceSlower(_) => "device_slower",
        };
        json!({
            "case": finding.before.case,
            "operator": comparison.cases[finding.before.case].operator,
            "device": comparison.devices[finding.device].name,
            "provider": finding.provider(),
            "verdict": verdict,
            "regression": finding.verdict.is_regression(),
            "before_us": finding.before.median_us(),
            "after_us": after.and_then(Outcome::median_us),
            "reduced_precision_before": finding.before.record.reduced_precision(),
            "reduced_precision_after": after.and_then(|after| after.record.reduced_precision()),
        })
    });
    json!({
        "passed": gate.passed(),
        "allowed": gate.allowed,
        "judged": gate.judged,
        "findings": findings.collect::<Value>(),
    })
}

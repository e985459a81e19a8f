//! The table that `bench` prints.

use tokenroof_bench::compare::{Noise, Timing, geometric_mean};
use tokenroof_bench::dtype::Dtype;
use tokenroof_bench::ops;
use tokenroof_bench::params::plain;
use tokenroof_bench::record::{Arguments, Bound, Limits, Record, Status};
use tokenroof_bench::sampling::Samples;

use crate::figures::{count, decimals, factor, paragraph, percent, settings};
use crate::table;
use crate::text::for_terminal;

const TEXT_COLUMNS: usize = 2;

/// `cases` holds each case's records. Ratios are to the first of them.
pub fn text(cases: &[Vec<Record>]) -> String {
    let several = cases.iter().any(|records| records.len() > 1);
    let mut header = vec![
        "operator",
        "case",
        "time (us)",
        "±",
        "rate",
        "roofline",
        "bound",
        "check",
    ];
    if several {
        header.insert(TEXT_COLUMNS, "provider");
        header.push("ratio");
    }
    let mut rows = Vec::new();
    for records in cases {
        for (at, record) in records.iter().enumerate() {
            let mut row = if at == 0 {
                vec![
                    record.op_name.clone(),
                    case_label(&record.op_name, &record.arguments),
                ]
            } else {
                vec![String::new(); TEXT_COLUMNS]
            };
            row.extend(several.then(|| provider_label(record)));
            row.extend(figures(record));
            row.extend((at > 0).then(|| ratio_cell(&records[0], record)));
            rows.push(row);
        }
    }
    let header: Vec<String> = header.into_iter().map(str::to_owned).collect();
    devices(cases)
        + "\n"
        + &table::render(&header, &rows, TEXT_COLUMNS + usize::from(several))
        + &means(cases)
        + &legend(cases)
}

/// A case as `--list` prints it.
pub fn list_line(operator: &str, arguments: &Arguments) -> String {
    format!("{operator} {}", settings(arguments))
}

/// The type, and whichever parameters differ from the standard case's.
pub fn case_label(operator: &str, arguments: &Arguments) -> String {
    let params = ops::find(operator).map_or(&[][..], |operator| operator.params);
    let words = params
        .iter()
        .filter_map(|param| match arguments.get(param.name)? {
            value if param.name == "dtype" => Some(plain(value)),
            value => {
                (*value != param.standard()).then(|| format!("{}={}", param.name, plain(value)))
            }
        });
    words.collect::<Vec<_>>().join(" ")
}

fn reduced_precision(record: &Record) -> Option<&String> {
    record.method.as_ref()?.reduced_precision.as_ref()
}

fn provider_label(record: &Record) -> String {
    let reduced = reduced_precision(record);
    format!(
        "{} {}{}",
        record.backend,
        record.provider,
        reduced.map_or(String::new(), |dtype| format!(" (in {dtype})"))
    )
}

fn figures(record: &Record) -> [String; 6] {
    let check = match record.check.as_ref().map(|check| check.status) {
        Some(Status::Fail) => "FAIL",
        Some(Status::Pass) if record.targets.is_some() => "pass",
        _ => "not run",
    };
    let (Some(targets), Some(spread), Some(roofline)) =
        (&record.targets, &record.spread, &record.roofline)
    else {
        return ["-", "", "", "", "", check].map(str::to_owned);
    };
    let reach = Timing::of(record)
        .and_then(Timing::relative_error)
        .unwrap_or(0.0);
    let rate = match roofline.bound {
        Bound::Compute => format!("{} TOP/s", significant(targets.tera_ops_per_s)),
        Bound::Copy | Bound::Read => format!("{} GB/s", significant(targets.gb_per_s)),
    };
    let bound = match roofline.bound {
        Bound::Copy => "copy",
        Bound::Read => "read",
        Bound::Compute => "compute",
    };
    [
        significant(targets.latency_us),
        format!("{}{}", if spread.stable { "" } else { "*" }, percent(reach)),
        rate,
        percent(roofline.fraction),
        bound.to_owned(),
        check.to_owned(),
    ]
}

/// How many times as long `other` takes, and whether that is beyond the noise.
fn ratio(first: &Record, other: &Record) -> Option<(f64, Noise)> {
    let (first, other) = (Timing::of(first)?, Timing::of(other)?);
    Some((
        other.median_us / first.median_us,
        other.noise_against(first),
    ))
}

fn ratio_cell(first: &Record, other: &Record) -> String {
    ratio(first, other).map_or(String::new(), |(ratio, noise)| {
        format!(
            "{}{}",
            if noise == Noise::Within { "~" } else { "" },
            factor(ratio)
        )
    })
}

/// Three significant digits, or all those before the point.
fn significant(value: f64) -> String {
    format!("{value:.0$}", decimals(value, 3))
}

/// The geometric mean of each provider's ratios, and of the best rival's in each case.
fn means(cases: &[Vec<Record>]) -> String {
    let name = |record: &Record| format!("{} {}", record.backend, record.provider);
    let Some(baseline) = cases.iter().find_map(|records| records.first()).map(name) else {
        return String::new();
    };
    let cases: Vec<_> = cases
        .iter()
        .filter(|records| records.first().is_some_and(|first| name(first) == baseline))
        .collect();
    let mut rivals: Vec<String> = Vec::new();
    for rival in cases.iter().flat_map(|records| &records[1..]).map(name) {
        if !rivals.contains(&rival) {
            rivals.push(rival);
        }
    }
    let line = |title: &str, counts: &dyn Fn(&Record) -> bool| {
        let (mut ratios, mut failed, mut reduced) = (Vec::new(), Vec::new(), 0);
        for records in cases
            .iter()
            .filter(|records| records[1..].iter().any(counts))
        {
            let timed = records[1..]
                .iter()
                .filter(|rival| counts(rival))
                .filter_map(|rival| Some((ratio(&records[0], rival)?.0, rival)));
            if let Some((ratio, rival)) = timed.min_by(|a, b| a.0.total_cmp(&b.0)) {
                ratios.push(ratio);
                reduced += usize::from(
                    reduced_precision(rival)
                        .or(reduced_precision(&records[0]))
                        .is_some(),
                );
            }
            if records[1..]
                .iter()
                .any(|rival| counts(rival) && ratio(&records[0], rival).is_none())
            {
                failed.push(records[0].op_name.as_str());
            }
        }
        let mut text = format!(
            "{title}: {} over {}",
            geometric_mean(ratios.iter().copied()).map_or("-".to_owned(), factor),
            count(ratios.len(), "case")
        );
        if reduced > 0 {
            text += &format!(", {reduced} with reduced precision");
        }
        failed.dedup();
        if !failed.is_empty() {
            text += &format!(", leaving out what failed in {}", failed.join(", "));
        }
        "  ".to_owned() + &paragraph(&text)
    };
    let mut lines: Vec<String> = rivals
        .iter()
        .map(|rival| line(rival, &|record| name(record) == *rival))
        .collect();
    lines.extend((rivals.len() > 1).then(|| line("the fastest of these in each case", &|_| true)));
    if lines.is_empty() {
        return String::new();
    }
    format!(
        "\n{}{}",
        paragraph(&format!("Time over that of {baseline}, geometric mean:")),
        lines.concat()
    )
}

/// A line for each back end: its device, and the median of the limits measured beside its cases.
fn devices(cases: &[Vec<Record>]) -> String {
    let records = || cases.iter().flatten();
    let mut backends: Vec<&Record> = Vec::new();
    for record in records() {
        if backends.iter().all(|first| first.backend != record.backend) {
            backends.push(record);
        }
    }
    let line = |first: &Record| {
        let mut facts = vec![first.sku_name.clone()];
        if let Some(machine) = first.machine.as_ref() {
            let on_host = machine.is_host(&first.sku_name);
            facts.extend(on_host.then(|| count(machine.threads, "thread")));
            facts.extend(machine.isa.clone());
        }
        let mut limit = |name: &str, unit: &str, of: &dyn Fn(&Limits) -> Option<f64>| {
            let mut readings = Samples::default();
            let rooflines = records()
                .filter(|record| record.backend == first.backend)
                .filter_map(|record| record.roofline.as_ref());
            rooflines
                .filter_map(|roofline| of(&roofline.limits))
                .for_each(|reading| readings.push(reading));
            facts.extend(
                readings
                    .median()
                    .map(|median| format!("{name} {} {unit}", significant(median))),
            );
        };
        limit("copy", "GB/s", &|limits| Some(limits.copy_gb_per_s));
        limit("read", "GB/s", &|limits| Some(limits.read_gb_per_s));
        for dtype in [None].into_iter().chain(Dtype::ALL.map(Some)) {
            let name = dtype.map_or("matrix peak".to_owned(), |dtype| format!("{dtype} peak"));
            limit(&name, "TOP/s", &|limits| {
                (limits.matrix_tera_ops_per_s).filter(|_| limits.matrix_dtype == dtype)
            });
        }
        format!(
            "{}\n",
            for_terminal(&format!("{}: {}", first.backend, facts.join(", ")))
        )
    };
    backends.into_iter().map(line).collect()
}

fn legend(cases: &[Vec<Record>]) -> String {
    let mut spreads = cases
        .iter()
        .flatten()
        .filter_map(|record| record.spread.as_ref())
        .peekable();
    if spreads.peek().is_none() {
        return String::new();
    }
    let mut legend = "\nTimes are medians, ± their 95% interval. Roofline is the share reached of the limits measured\nbeside that case, which may differ from their medians above.\n".to_owned();
    if spreads.any(|spread| !spread.stable) {
        legend += "* The median had not settled at the time cap. Quieten the machine, or raise --max-time.\n";
    }
    if cases.iter().any(|records| {
        records
            .iter()
            .skip(1)
            .any(|other| matches!(ratio(&records[0], other), Some((_, Noise::Within))))
    }) {
        legend += "~ The difference is within the noise.\n";
    }
    legend
}

//! The table that `bench` prints.

use tokenroof_bench::ops;
use tokenroof_bench::params::plain;
use tokenroof_bench::record::{Arguments, Bound, Limits, Record, Status};
use tokenroof_bench::sampling::Samples;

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
            row.extend((at > 0).then(|| ratio(&records[0], record)));
            rows.push(row);
        }
    }
    let header: Vec<String> = header.into_iter().map(str::to_owned).collect();
    devices(cases)
        + "\n"
        + &table::render(&header, &rows, TEXT_COLUMNS + usize::from(several))
        + &legend(cases)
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

fn provider_label(record: &Record) -> String {
    let reduced = record
        .method
        .as_ref()
        .and_then(|method| method.reduced_precision.as_ref());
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
    let time = targets.latency_us;
    let reach = (time - spread.median_low_us).max(spread.median_high_us - time) / time;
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
        significant(time),
        format!(
            "{:.1}%{}",
            100.0 * reach,
            if spread.stable { " " } else { "*" }
        ),
        rate,
        format!(
            "{:.*}%",
            usize::from(roofline.fraction < 0.0995),
            100.0 * roofline.fraction
        ),
        bound.to_owned(),
        check.to_owned(),
    ]
}

fn ratio(first: &Record, other: &Record) -> String {
    match (&first.targets, &other.targets) {
        (Some(first), Some(other)) => format!("{:.2}x", other.latency_us / first.latency_us),
        _ => String::new(),
    }
}

/// Three significant digits, or all those before the point.
fn significant(value: f64) -> String {
    format!(
        "{value:.*}",
        (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize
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
            let on_host = machine.cpu == first.sku_name;
            facts.extend(on_host.then(|| {
                format!(
                    "{} thread{}",
                    machine.threads,
                    if machine.threads == 1 { "" } else { "s" }
                )
            }));
            facts.extend(machine.isa.clone());
        }
        let mut limit = |name: &str, unit: &str, of: fn(&Limits) -> Option<f64>| {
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
        limit("copy", "GB/s", |limits| Some(limits.copy_gb_per_s));
        limit("read", "GB/s", |limits| Some(limits.read_gb_per_s));
        limit("matrix peak", "TOP/s", |limits| {
            limits.matrix_tera_ops_per_s
        });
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
    let mut legend = "\nTimes are medians, ± their 95% interval. Roofline is the share reached of what the bound allows.\n".to_owned();
    if spreads.any(|spread| !spread.stable) {
        legend += "* The median had not settled at the time cap. Quieten the machine, or raise --max-time.\n";
    }
    legend
}

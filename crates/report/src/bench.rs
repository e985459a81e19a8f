//! The table that `bench` prints.

use indexmap::IndexSet;
use tokenroof_ops::check::Status;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators;
use tokenroof_results::builds::{self, BuildChange};
use tokenroof_results::compare::{Noise, Timing};
use tokenroof_results::record::{Bound, Limits, Method, Record};
use tokenroof_stats::geometric_mean;
use tokenroof_units::{factor, percent, significant};

use crate::bench_cases;
use crate::figures::{by_how_much, count, marked, paragraph};
use crate::table;
use crate::text::for_terminal;

const FIGURES: [&str; 6] = ["time (us)", "±", "rate", "roofline", "bound", "check"];
const COLLECTIVE_FIGURES: [&str; 5] = ["time (us)", "±", "algo (GB/s)", "bus (GB/s)", "check"];

/// `cases` holds each case's records. Ratios are to the first of them.
pub fn text(cases: &[Vec<Record>]) -> String {
    let (collectives, others) = collectives_and_others(cases);
    let mut text = devices(cases);
    if !collectives.is_empty() {
        text += &line_a_case(&collectives, &COLLECTIVE_FIGURES, collective_figures);
    }
    if others.iter().any(|records| records.len() > 1) {
        text += &line_a_provider(&others);
    } else if !others.is_empty() {
        text += &line_a_case(&others, &FIGURES, figures);
    }
    if let Some((title, means)) = means(&others) {
        text += &format!("\n{}", paragraph(&title));
        text.extend(means.iter().map(|mean| "  ".to_owned() + &paragraph(mean)));
    }
    text + &legend(cases)
}

fn collectives_and_others(cases: &[Vec<Record>]) -> (Vec<&[Record]>, Vec<&[Record]>) {
    let ran = cases.iter().filter(|records| !records.is_empty());
    ran.map(Vec::as_slice)
        .partition(|records| operators::is_collective(&records[0].op_name))
}

/// What the text says below its table of the providers' means and of the builds.
pub(crate) fn conclusions(cases: &[Vec<Record>]) -> Vec<String> {
    let means = means(&collectives_and_others(cases).1);
    let means = means.map(|(title, means)| format!("{title} {}.", means.join("; ")));
    Vec::from_iter(means.into_iter().chain(build_sentences(cases)))
}

/// How later builds differ from the first. Empty with only one.
pub fn builds(cases: &[Vec<Record>]) -> String {
    let lines = String::from_iter(build_sentences(cases).iter().map(|it| paragraph(it)));
    match lines.is_empty() {
        true => lines,
        false => format!("\n{lines}"),
    }
}

fn build_sentences(cases: &[Vec<Record>]) -> Vec<String> {
    let changes = builds::changes(cases, builds::LEAST_CHANGE);
    match cases.iter().flatten().any(|it| it.build().is_some()) {
        false => Vec::new(),
        true if changes.is_empty() => vec!["The builds differ by no more than the noise.".into()],
        true => Vec::from_iter(changes.iter().map(|change| build_change(change) + ".")),
    }
}

pub fn build_change(change: &BuildChange) -> String {
    let (first, later) = (change.first, change.later);
    let case = bench_cases::name(&first.op_name, &first.arguments);
    let how = match change.ratio {
        None => "fails or is missing, though it passes".to_owned(),
        Some(ratio) => format!("is {} than", by_how_much(ratio - 1.0)),
    };
    format!("In {later}, {case} {how} in {}", first.provider)
}

fn line_a_case(cases: &[&[Record]], names: &[&str], figures: fn(&Record) -> Vec<String>) -> String {
    let header = [&["operator", "case"], names].concat();
    let row = |record: &Record| {
        let mut label = bench_cases::label(&record.op_name, &record.arguments);
        let precision = record.reduced_precision();
        label.extend(precision.map(|dtype| format!(" (in {dtype})")));
        [vec![record.op_name.clone(), label], figures(record)].concat()
    };
    let rows: Vec<_> = cases.iter().copied().flatten().map(row).collect();
    "\n".to_owned() + &table::render(&header, &rows, 2)
}

/// Each case heads its providers' lines, which keeps the table narrow.
fn line_a_provider(cases: &[&[Record]]) -> String {
    let header = [&["provider"], &FIGURES[..], &["ratio"]].concat();
    let rows_of = |records: &&[Record]| {
        let mut rows = Vec::new();
        for (at, record) in records.iter().enumerate() {
            let mut row = vec![provider_label(record)];
            row.extend(figures(record));
            row.extend((at > 0).then(|| ratio_cell(&records[0], record)));
            rows.push(row);
            let precision = record.reduced_precision();
            rows.extend(precision.map(|dtype| vec![format!("  (in {dtype})")]));
        }
        rows
    };
    let rows: Vec<_> = cases.iter().map(rows_of).collect();
    let grid = table::render(&header, &rows.concat(), 1);
    let mut lines = grid.split_inclusive('\n');
    let mut text = "\n".to_owned() + lines.next().unwrap_or_default();
    for (records, rows) in cases.iter().zip(&rows) {
        let name = bench_cases::name(&records[0].op_name, &records[0].arguments);
        text += &format!("\n{name}\n");
        text.extend(lines.by_ref().take(rows.len()));
    }
    text
}

fn lacks_graph(record: &Record) -> bool {
    record.method.as_ref().is_some_and(Method::lacks_graph)
}

fn is_throttled(record: &Record) -> bool {
    record.clocks.is_some_and(|it| it.includes_throttled)
}

/// What goes before a time, which [`caveats`] explains.
pub(crate) fn marks(record: &Record) -> String {
    let throttled = if is_throttled(record) { "!" } else { "" };
    let gaps = if lacks_graph(record) { "^" } else { "" };
    format!("{throttled}{gaps}")
}

fn provider_label(record: &Record) -> String {
    match record.provider.split(' ').next() == Some(&record.backend) {
        true => record.provider.clone(),
        false => format!("{} {}", record.backend, record.provider),
    }
}

/// The time and its interval, then `rates`, then the check.
fn between_time_and_check(record: &Record, rates: &[String]) -> Vec<String> {
    let check = match record.check.as_ref().map(|check| check.status) {
        Some(Status::Fail) => "FAIL",
        Some(Status::Pass) if record.targets.is_some() => "pass",
        _ => "not run",
    };
    let time = Timing::of(record).zip(record.spread.as_ref());
    let mut cells = time.map_or(vec!["-".to_owned(), String::new()], |(time, spread)| {
        let reach = percent(time.relative_error().unwrap_or(0.0));
        let mark = if spread.stable { "" } else { "*" };
        let median = significant(time.median_us);
        vec![marks(record) + &median, format!("{mark}{reach}")]
    });
    cells.extend_from_slice(rates);
    cells.push(check.to_owned());
    cells
}

fn collective_figures(record: &Record) -> Vec<String> {
    let traffic = record.targets.as_ref().and_then(|targets| targets.traffic);
    let rates = traffic.map(|traffic| [traffic.algorithm_gb_per_s, traffic.bus_gb_per_s]);
    let cells = rates.map(|rates| rates.map(significant));
    between_time_and_check(record, &cells.unwrap_or_default())
}

fn figures(record: &Record) -> Vec<String> {
    let mut cells: [String; 3] = Default::default();
    if let Some(targets) = &record.targets {
        let operations = format!("{} TOP/s", significant(targets.tera_ops_per_s));
        let bytes = format!("{} GB/s", significant(targets.gb_per_s));
        let roofline = record.roofline.as_ref();
        cells = match roofline.map(|it| (it.bound, percent(it.fraction))) {
            Some((Bound::Copy, reached)) => [bytes, reached, "copy".to_owned()],
            Some((Bound::Read, reached)) => [bytes, reached, "read".to_owned()],
            Some((Bound::Arithmetic, reached)) => [bytes, reached, "arithmetic".to_owned()],
            Some((Bound::Compute, reached)) => [operations, reached, "compute".to_owned()],
            None if targets.calc_flops == 0.0 => Default::default(),
            None => [operations, String::new(), String::new()],
        };
    }
    between_time_and_check(record, &cells)
}

/// How many times as long `other` takes, and whether that is beyond the noise.
fn ratio(first: &Record, other: &Record) -> Option<(f64, Noise)> {
    let (first, other) = (Timing::of(first)?, Timing::of(other)?);
    let ratio = other.median_us / first.median_us;
    Some((ratio, other.noise_against(first)))
}

fn ratio_cell(first: &Record, other: &Record) -> String {
    ratio(first, other).map_or_else(String::new, |(ratio, noise)| marked(ratio, noise))
}

/// The geometric mean of each provider's ratios, and of the best rival's in each case, under a title.
fn means(cases: &[&[Record]]) -> Option<(String, Vec<String>)> {
    let name = provider_label;
    let baseline = name(cases.iter().find_map(|records| records.first())?);
    let cases: Vec<_> = cases
        .iter()
        .filter(|records| records.first().is_some_and(|first| name(first) == baseline))
        .collect();
    let others = cases.iter().flat_map(|records| &records[1..]);
    let rivals: IndexSet<String> = others.map(name).collect();
    let line = |title: &str, counts: &dyn Fn(&Record) -> bool| {
        let (mut ratios, mut failed, mut reduced) = (Vec::new(), Vec::new(), 0);
        for records in &cases {
            let (first, rivals) = (&records[0], records[1..].iter().filter(|it| counts(it)));
            let timed = rivals.map(|rival| Some((ratio(first, rival)?.0, rival)));
            if timed.clone().any(|timed| timed.is_none()) {
                failed.push(first.op_name.as_str());
            }
            if let Some((ratio, rival)) = Timing::fastest(timed.flatten(), |it| Timing::of(it.1)) {
                ratios.push(ratio);
                let narrower = rival.reduced_precision().or(first.reduced_precision());
                reduced += usize::from(narrower.is_some());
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
        text
    };
    let mut lines: Vec<String> = rivals
        .iter()
        .map(|rival| line(rival, &|record| name(record) == *rival))
        .collect();
    lines.extend((rivals.len() > 1).then(|| line("the fastest of these in each case", &|_| true)));
    let title = format!("Time over that of {baseline}, geometric mean:");
    (!lines.is_empty()).then_some((title, lines))
}

/// The median of one limit over the cases beside which it was measured.
pub(crate) struct MedianLimit {
    pub(crate) bound: Bound,
    pub(crate) name: String,
    /// In GB/s or TOP/s.
    pub(crate) rate: f64,
}

impl MedianLimit {
    pub(crate) fn all<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<Self> {
        let readings = Vec::from_iter(records.filter_map(|it| Some(it.roofline.as_ref()?.limits)));
        let mut all = Vec::new();
        let mut add = |bound, name: &str, of: &dyn Fn(&Limits) -> Option<f64>| {
            let name = name.to_owned();
            let median = tokenroof_stats::median(readings.iter().filter_map(of));
            all.extend(median.map(|rate| Self { bound, name, rate }));
        };
        add(Bound::Copy, "copy", &|limits| Some(limits.copy_gb_per_s));
        add(Bound::Read, "read", &|limits| Some(limits.read_gb_per_s));
        for dtype in [None].into_iter().chain(Dtype::ALL.map(Some)) {
            let name = dtype.map_or("int8 peak".to_owned(), |dtype| format!("{dtype} peak"));
            add(Bound::Compute, &name, &|limits| {
                let is_it = limits.matrix_dtype == dtype;
                limits.matrix_tera_ops_per_s.filter(|_| is_it)
            });
        }
        add(Bound::Arithmetic, "float32 vector peak", &|limits| {
            limits.vector_tera_ops_per_s
        });
        all
    }

    pub(crate) fn words(&self) -> String {
        let unit = match self.bound {
            Bound::Copy | Bound::Read => "GB/s",
            Bound::Compute | Bound::Arithmetic => "TOP/s",
        };
        format!("{} {} {unit}", self.name, significant(self.rate))
    }
}

/// A line for each back end: its device, and the median of the limits measured beside its cases.
pub(crate) fn devices(cases: &[Vec<Record>]) -> String {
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
        if let Some(rank) = &first.rank {
            facts.push(format!("rank {} of {}", rank.number, rank.world_size));
        }
        let own = records().filter(|record| record.backend == first.backend);
        facts.extend(MedianLimit::all(own).iter().map(MedianLimit::words));
        let line = format!("{}: {}", first.backend, facts.join(", "));
        format!("{}\n", for_terminal(&line))
    };
    backends.into_iter().map(line).collect()
}

/// What casts doubt on some of the figures, each behind its mark.
pub(crate) fn caveats<'a>(
    records: &(impl Iterator<Item = &'a Record> + Clone),
) -> Vec<&'static str> {
    let any = |holds: fn(&Record) -> bool| records.clone().any(holds);
    let lacks_peak = |record: &Record| {
        let computes = record
            .targets
            .as_ref()
            .is_some_and(|it| it.calc_flops > 0.0);
        record.spread.is_some() && record.roofline.is_none() && computes
    };
    let is_unsettled = |record: &Record| record.spread.as_ref().is_some_and(|it| !it.stable);
    let caveats = [
        any(lacks_peak).then_some("A product has no roofline where our loops cannot measure the device's peak for its type."),
        any(is_unsettled).then_some("* Not settled at the time cap. Quieten the machine, or raise --max-time."),
        any(is_throttled).then_some("! Power or heat throttled the GPU throughout. Lock a lower clock with nvidia-smi -lgc."),
        any(lacks_graph).then_some("^ Could not run in a CUDA graph, so waits for the host count. --show-worker says why."),
    ];
    caveats.into_iter().flatten().collect()
}

fn legend(cases: &[Vec<Record>]) -> String {
    let any = |holds: fn(&Record) -> bool| cases.iter().flatten().any(holds);
    if !any(|record| record.spread.is_some()) {
        return String::new();
    }
    let mut legend = "\nTimes are medians, ± their 95% interval.\n".to_owned();
    if any(|record| record.roofline.is_some()) {
        legend += "Roofline is the share reached of the limits measured beside that case, which may\ndiffer from their medians above.\n";
    }
    for caveat in caveats(&cases.iter().flatten()) {
        legend += &format!("{caveat}\n");
    }
    let mut ratios = cases.iter().flat_map(|records| {
        let others = records.iter().skip(1);
        others.filter_map(|other| ratio(&records[0], other))
    });
    if ratios.any(|(_, noise)| noise == Noise::Within) {
        legend += "~ The difference is within the noise.\n";
    }
    legend
}

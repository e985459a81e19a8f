//! The parts of a result line.

use tokenroof_ops::case::{Case, Work};
use tokenroof_ops::dtype::Dtype;
use tokenroof_results::record::{
    Description, FORMAT_VERSION, Limits, Method, Record, Roofline, Targets,
};

use crate::backend::Form;

/// Says what ran where, and nothing of how it went.
pub(super) fn blank_record(case: &Case, backend: &Description, provider: String) -> Record {
    let mut arguments = case.arguments.clone();
    let arg_type = case.operator.group.arg_type();
    arguments.shift_insert(0, "arg_type".to_owned(), arg_type.into());
    Record {
        sku_name: backend.device.clone(),
        op_name: case.operator.name.to_owned(),
        provider,
        arguments,
        format_version: FORMAT_VERSION,
        backend: backend.name.clone(),
        machine: Some(backend.machine.clone()),
        ..Record::default()
    }
}

pub(super) fn targets(latency_us: f64, work: Work) -> Targets {
    let io_bytes = work.read_bytes + work.write_bytes;
    Targets {
        latency_us,
        read_bytes: work.read_bytes,
        write_bytes: work.write_bytes,
        io_bytes,
        gb_per_s: tidy(io_bytes / latency_us / 1e3),
        calc_flops: work.operations,
        tera_ops_per_s: tidy(work.operations / latency_us / 1e6),
        calc_mem_ratio: tidy(work.operations / io_bytes.max(1.0)),
        ..Targets::default()
    }
}

pub(super) fn roofline(latency_us: f64, work: Work, limits: Limits) -> Roofline {
    let (least_us, bound) = limits.roofline(work);
    Roofline {
        latency_us: tidy(least_us),
        fraction: tidy(least_us / latency_us),
        bound,
        limits,
    }
}

pub(super) fn method(form: Form) -> Method {
    Method {
        timer: form.timer,
        mode: form.mode,
        reduced_precision: (form.precision != Dtype::Float32).then(|| form.precision.to_string()),
        form: form.name,
    }
}

/// Seven significant digits, more than any measurement has.
pub(super) fn tidy(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}

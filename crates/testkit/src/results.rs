//! Made-up benchmark results.

use serde_json::{Value, json};

/// A passed case within ±1 %. It moves a megabyte at 100 GB/s, so its roofline is 10 us.
pub fn timed(device: &str, provider: &str, operator: &str, time_us: f64) -> Value {
    let record = json!({
        "sku_name": device, "op_name": operator, "provider": provider,
        "arguments": {"arg_type": "default", "dtype": "bfloat16", "batch_size": 500, "dim_size": 500},
        "targets": {"latency(us)": time_us, "read_bytes(B)": 5e5, "write_bytes(B)": 5e5},
        "format_version": 1, "backend": "cpu",
        "check": {"status": "pass", "max_error": 0, "max_error_over_tolerance": 0},
        "spread": {
            "samples": 30, "min(us)": time_us * 0.9, "stable": true,
            "median_low(us)": time_us * 0.99, "median_high(us)": time_us * 1.01,
        },
    });
    at_bandwidth(record, 100.0)
}

pub fn at_bandwidth(mut record: Value, gb_per_s: f64) -> Value {
    let floor_us = 1e3 / gb_per_s;
    record["roofline"] = json!({
        "latency(us)": floor_us, "bound": "copy",
        "fraction": floor_us / record["targets"]["latency(us)"].as_f64().unwrap(),
        "limits": {"copy_bw(GB/s)": gb_per_s, "read_bw(GB/s)": gb_per_s},
    });
    record
}

pub fn with(mut record: Value, key: &str, value: Value) -> Value {
    record[key] = value;
    record
}

pub fn failed(device: &str, provider: &str, operator: &str) -> Value {
    let record = with(
        timed(device, provider, operator, 1.0),
        "targets",
        Value::Null,
    );
    with(record, "error", json!("out of memory"))
}

pub const TABLE: &str = "\
## cos op
| Params | dtype | batch_size | dim_size | Left (us) | Right (us) |
|-|-|-|-|-|-|
| Value | bfloat16 | 500 | 500 | 400.00 | 50.00 (61.504) |
";

/// Its parameters are those of `head_rms_norm`.
pub const MISLABELLED_TABLE: &str = "\
## store_kv_cache op
| Params | dtype | num_tokens | total_head_num | norm_head_start | norm_head_num | head_dim | L (us) |
| Value | bfloat16 | 16 | 2 | 0 | 2 | 8 | 30.00 |
";

/// In a job of four.
pub fn on_rank(number: usize, operator: &str, time_us: f64) -> Value {
    let rank = json!({"number": number, "world_size": 4, "local": number, "host": format!("node{number}")});
    let record = with(timed("GPU", "own", operator, time_us), "rank", rank);
    with(record, "backend", json!(format!("cuda:{number}")))
}

/// The name and content of each rank's file. Rank 2 is slow at `sin`.
pub fn job_files(stem: &str) -> [(String, String); 4] {
    std::array::from_fn(|number| {
        let cos = on_rank(number, "cos", 100.0 + number as f64);
        let sin = on_rank(number, "sin", [20.0, 21.0, 40.0, 19.0][number]);
        (format!("{stem}.rank{number}.jsonl"), lines(&[cos, sin]))
    })
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// Two devices that share some providers.
pub fn two_stacks() -> [Vec<Value>; 2] {
    [
        vec![
            timed("A", "eager", "cos", 100.0),
            timed("A", "plain", "cos", 300.0),
            timed("A", "eager", "sin", 110.0),
        ],
        vec![
            timed("B", "tokenroof", "cos", 20.0),
            timed("B", "plain", "cos", 60.0),
            timed("B", "eager", "cos", 50.0),
            timed("B", "eager", "sin", 55.0),
        ],
    ]
}

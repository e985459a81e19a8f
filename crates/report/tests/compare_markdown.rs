//! What `compare` writes as Markdown, it reads back.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tokenroof_report::compare::{markdown, published};
use tokenroof_results::compare::{Options, compare};
use tokenroof_results::read::{self, ResultSet};

fn parse(text: &str) -> ResultSet {
    read::parse(Path::new("file"), text.as_bytes()).unwrap()
}

fn written(run: ResultSet) -> String {
    markdown(&compare(vec![run], &Options::default()).unwrap())
}

#[test]
fn a_table_is_written_as_it_was_read() {
    let table = "\
# Operation Performance Comparison

# Basic Ops

## cos op

| Params | dtype | batch_size | dim_size | Left (us) | Right (us) |
|-|-|-|-|-|-|
| Value | bfloat16 | 4 | 8 | 10.50 | 2.25 (3.125) |
| Value | bfloat16 | 4 | 16 | failed | 0.0125 |

# Mocked_model Ops

## head_rms_norm op

| Params | dtype | num_tokens | total_head_num | norm_head_start | norm_head_num | head_dim | Left (us) | Right (us) |
|-|-|-|-|-|-|-|-|-|
| Value | bfloat16 | 16 | 2 | 0 | 2 | 8 | - | 7.00 |

# Other Ops

## conv2d op

| Params | M | sizes | Left (us) | Right (us) |
|-|-|-|-|-|
| Value | 4 | \\[1,2\\] | 1.00 | 2.00 |
";
    let again = compare(vec![parse(&written(parse(table)))], &Options::default());
    assert_eq!(published(&again.unwrap()), table);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_names_and_times_survive(
        device in "[!-~é权]([ -~é权]{0,10}[!-~])?",
        provider in "[ -~]{1,10}",
        setting in "x[!-@\\[-~]{0,8}",
        time_us in 1e-3..1e9f64,
    ) {
        let line = json!({
            "sku_name": device, "op_name": "custom", "provider": provider,
            "arguments": {"setting": setting}, "targets": {"latency(us)": time_us},
        });
        let text = written(parse(&line.to_string()));
        prop_assert!(!text.replace("\\<", "").contains('<'), "{text}");
        let entries = parse(&text).entries;
        prop_assert_eq!(entries.len(), 1);
        let record = &entries[0].record;
        prop_assert_eq!(&record.sku_name, &device);
        prop_assert_eq!(&record.arguments["setting"], &json!(setting));
        prop_assert!((record.targets.as_ref().unwrap().latency_us / time_us - 1.0).abs() <= 0.005);
    }
}

//! The four formats.

use serde_json::json;

use crate::support::*;

#[test]
fn text_shows_times_noise_gaps_and_what_the_mean_leaves_out() {
    let folder = Folder::with(&[
        (
            "a",
            &[
                timed("A", "own", "cos", 100.0),
                timed("A", "own", "sin", 40.0),
                timed("A", "own", "exp", 20.0),
            ],
        ),
        (
            "b",
            &[
                timed("B", "own", "cos", 25.0),
                timed("B", "own", "sin", 40.0),
                failed("B", "own", "exp"),
            ],
        ),
    ]);
    let text = folder.stdout("a b");
    for part in [
        "case A (us) ± roof B (us) ± roof speed-up hardware software",
        "cos 100.00 1.0% 10% 25.00 1.0% 40% 4.00x 1.00x 4.00x",
        "sin 40.00 1.0% 25% 40.00 1.0% 25% ~1.00x",
        "geometric mean 2.00x 1.00x 2.00x",
        "The mean for B covers 2 cases and leaves out exp (failed in B).",
        "A could win back 130 us: cos 69%, sin 23%, exp 7.7%.",
        "exp failed in B own: out of memory",
    ] {
        assert_has(&text, part);
    }
}

#[test]
fn many_devices_go_on_in_further_tables() {
    let records: Vec<_> = (0..6)
        .map(|n| timed(&format!("Card {n}"), "own", "cos", 20.0))
        .collect();
    let text = Folder::with(&[("a", &records)]).stdout("a");
    assert_has(&text, "Card 5 (us)");
    assert!(
        text.lines().all(|line| line.chars().count() <= 118),
        "{text}"
    );
}

#[test]
fn reduced_precision_is_labelled_wherever_its_time_is() {
    let method = json!({"timer": "events", "mode": "eager", "reduced_precision": "float8"});
    let folder = Folder::with(&[
        ("a", &[timed("A", "own", "cos", 10.0)]),
        (
            "b",
            &[with(timed("B", "own", "cos", 25.0), "method", method)],
        ),
    ]);
    assert_has(&folder.stdout("a b"), "25.00 (in float8)");
    assert_has(&folder.stdout("a b --format csv"), ",float8,");
    assert_has(
        &folder.stdout("a b --format json"),
        "\"reduced_precision\": \"float8\"",
    );
    assert_has(
        &folder.compare("a b --fail-slower 1%").stderr,
        "25.0 us in float8",
    );
    folder.write("table", &folder.stdout("a b --format markdown"));
    assert_has(&folder.stdout("table"), "25.00 (in float8)");
}

#[test]
fn csv_has_a_row_for_each_cell() {
    let folder = Folder::with(&[(
        "a",
        &[
            timed("A", "own", "cos", 100.0),
            timed("B", "own", "cos", 25.0),
        ],
    )]);
    assert_eq!(
        folder.stdout("a --format csv"),
        "table,operator,arguments,device,backend,provider,status,latency_us,median_low_us,\
         median_high_us,roofline_us,roofline_fraction,roofline_source,win_back_us,baseline_device,\
         baseline_provider,speedup,noise,hardware,software,reduced_precision,note,flag,error,\
         algo_gb_per_s,bus_gb_per_s,slowest_rank,outlier_ranks\n\
         1,cos,dtype=bfloat16 batch_size=500 dim_size=500,A,cpu,own,passed,100,99,101,10,0.1,\
         measured,90,,,,,,,,,,,,,,\n\
         1,cos,dtype=bfloat16 batch_size=500 dim_size=500,B,cpu,own,passed,25,24.75,25.25,10,0.4,\
         measured,15,A,own,4,beyond,1,4,,,,,,,,\n"
    );
}

#[test]
fn names_stay_text() {
    let name = "=A|<b>\u{1b}[2J";
    let folder = Folder::with(&[(
        "a",
        &[timed(name, name, "cos", 20.0), failed(name, name, name)],
    )]);
    for format in ["text", "markdown", "csv", "json"] {
        assert!(
            !folder
                .stdout(&format!("a --format {format}"))
                .contains('\u{1b}')
        );
    }
    assert_has(&folder.stdout("a --format csv"), ",'=A|<b>");
    assert_has(&folder.stdout("a --format markdown"), "| =A\\|\\<b\\>");
    assert_eq!(folder.json("a")["devices"][0]["name"], name);
}

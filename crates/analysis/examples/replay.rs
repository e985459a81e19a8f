//! Times the cache simulator on a trace: `cargo run --release --example replay TRACE`.

use std::error::Error;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use tokenroof_analysis::cache::{AccessLog, Items, Simulator, Strategy};
use tokenroof_trace::{Phase, Reader, Source};

fn main() -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(
        std::env::args_os()
            .nth(1)
            .ok_or("give a trace of one model")?,
    );
    let mut reader = Reader::open(&path)?;
    let (mut run, mut items) = (AccessLog::default(), None);
    while let Some(step) = reader.next_step()? {
        items = items.or_else(|| Items::of(&reader.info().models[0].tensors));
        if let (Some(items), Phase::Prompt | Phase::Generate) = (&items, step.phase) {
            run.add(&step, reader.info(), items);
        }
    }
    let (items, runs) = (items.ok_or("the trace has no steps")?, [run]);
    let size: u64 = reader.info().models[0]
        .tensors
        .iter()
        .map(|it| it.size)
        .sum();
    let simulator = Simulator::new(&items, &runs);
    println!("Million accesses a second on one core, at 20, 40, 60 and 80% of the model");
    for strategy in Strategy::all() {
        let rates = [20, 40, 60, 80].map(|percent| {
            let seconds = (0..9).map(|_| {
                let start = Instant::now();
                black_box(simulator.replay(strategy, size * percent / 100));
                start.elapsed().as_secs_f64()
            });
            let seconds = tokenroof_stats::median(seconds).unwrap_or(f64::NAN);
            format!("{:6.1}", runs[0].accesses() as f64 / seconds / 1e6)
        });
        println!("{:10} {}", strategy.name(), rates.join(" "));
    }
    Ok(())
}

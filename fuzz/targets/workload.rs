#![no_main]

use std::path::Path;

use tokenroof_ops::workload;

/// A few bytes can ask for a hundred thousand cases, which differ little.
const CASES_RESOLVED: usize = 8;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(workload) = workload::parse(Path::new("softmax"), bytes) {
        for request in workload.cases().take(CASES_RESOLVED) {
            let _ = request.resolve();
        }
    }
});

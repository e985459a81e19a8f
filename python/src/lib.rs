//! `tokenroof._native`: the two programs, tables in Arrow's form, and the simulator.

mod call;
mod replay;
mod table;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::path::PathBuf;
    use std::process::ExitCode;

    use pyo3::prelude::*;
    use tokenroof::programs;
    use tokenroof_api::Answer;
    use tokenroof_bench::backend::ggml::OWN_COMMAND;

    #[pymodule_export]
    use crate::{replay::Accesses, table::Table};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// `again` starts this program once more, as a worker.
    #[pyfunction]
    fn run_tokenroof(words: Vec<OsString>, again: Vec<OsString>) -> u8 {
        #[cfg(target_os = "linux")]
        tokenroof_trace::record::forget_ignored_writes();
        OWN_COMMAND.get_or_init(|| again);
        number(programs::tokenroof(words))
    }

    #[pyfunction]
    fn run_dump(words: Vec<OsString>) -> u8 {
        number(programs::llama_gguf_dump(words))
    }

    fn number(status: ExitCode) -> u8 {
        (0..=u8::MAX)
            .find(|&it| ExitCode::from(it) == status)
            .unwrap_or(1)
    }

    #[pyfunction]
    fn check_trace(py: Python<'_>, path: PathBuf, model: Option<PathBuf>) -> PyResult<()> {
        crate::call::aside(py, move |warn, _| {
            tokenroof_api::replay::check(&path, model.as_deref(), warn).map(Answer::new)
        })
    }
}

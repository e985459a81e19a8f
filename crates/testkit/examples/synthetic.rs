//! Writes a synthetic trace to stdout: `synthetic [TOKENS [LAYERS [EXPERTS]]]`.

use std::error::Error;
use std::{env, io};

use tokenroof_testkit::synthetic::Synthetic;

fn main() -> Result<(), Box<dyn Error>> {
    let mut trace = Synthetic::default();
    let settings = [
        &mut trace.generated_tokens,
        &mut trace.layers,
        &mut trace.experts,
    ];
    for (setting, text) in settings.into_iter().zip(env::args().skip(1)) {
        *setting = text.parse()?;
    }
    Ok(trace.write(io::stdout().lock())?)
}

//! A size in bytes, as a user gives it.

/// A number without a unit below this was surely not meant as bytes.
const LEAST_BARE_BYTES: f64 = 1e6;

pub fn parse(text: &str) -> Result<u64, String> {
    let size = match text.trim().parse::<f64>() {
        Ok(bare) if bare != 0.0 && bare < LEAST_BARE_BYTES => None,
        _ => text.trim().parse::<bytesize::ByteSize>().ok(),
    };
    (size.map(|size| size.0))
        .ok_or_else(|| "give a size with its unit, such as 8GB or 512MiB".into())
}

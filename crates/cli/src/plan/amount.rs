//! An amount of memory, as a user gives it.

use tokenroof_trace::ModelTable;

/// A number without a unit below this was surely not meant as bytes.
const LEAST_BARE_BYTES: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub(super) enum Amount {
    Bytes(u64),
    /// Of the model's weights.
    Share(f64),
}

impl Amount {
    pub(super) fn of(self, model: &ModelTable) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Share(share) => {
                (share
                    * model
                        .tensors
                        .iter()
                        .map(|tensor| tensor.size as f64)
                        .sum::<f64>()) as u64
            }
        }
    }
}

pub(super) fn parse(text: &str) -> Result<Amount, String> {
    let text = text.trim();
    let amount = match (text.strip_suffix('%'), text.parse::<f64>()) {
        (Some(percent), _) => (percent.trim().parse::<f64>().ok())
            .filter(|percent| (0.0..=1e6).contains(percent))
            .map(|percent| Amount::Share(percent / 100.0)),
        (None, Ok(bare)) if bare != 0.0 && bare < LEAST_BARE_BYTES as f64 => None,
        (None, _) => (text.parse::<bytesize::ByteSize>().ok()).map(|size| Amount::Bytes(size.0)),
    };
    amount.ok_or_else(|| {
        "give a size with its unit, such as 8GB or 512MiB, or a share such as 40%".into()
    })
}

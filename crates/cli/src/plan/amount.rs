//! An amount of memory, as a user gives it.

use tokenroof_trace::ModelTable;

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
            Self::Share(share) => (share * model.weight_bytes() as f64) as u64,
        }
    }
}

pub(super) fn parse(text: &str) -> Result<Amount, String> {
    let text = text.trim();
    let amount = match text.strip_suffix('%') {
        Some(percent) => (percent.trim().parse::<f64>().ok())
            .filter(|percent| (0.0..=1e6).contains(percent))
            .map(|percent| Amount::Share(percent / 100.0)),
        None => crate::size::parse(text).ok().map(Amount::Bytes),
    };
    amount.ok_or_else(|| {
        "give a size with its unit, such as 8GB or 512MiB, or a share such as 40%".into()
    })
}

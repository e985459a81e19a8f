//! An amount of memory, as a user gives it.

use tokenroof_trace::ModelTable;

#[derive(Clone, Copy, Debug)]
pub enum Amount {
    Bytes(u64),
    /// Of the model's weights.
    Share(f64),
}

impl Amount {
    pub fn of(self, model: &ModelTable) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Share(share) => (share * model.weight_bytes() as f64) as u64,
        }
    }
}

//! The names of PyTorch's devices.

use std::fmt;

use tokenroof_ops::params::{ParamError, unknown};

pub const NAMES: [&str; 5] = [
    "torch:cpu",
    "torch:cuda",
    "torch:hpu",
    "torch:xpu",
    "torch:mps",
];

/// As PyTorch spells them.
pub(super) fn kinds() -> [&'static str; NAMES.len()] {
    NAMES.map(|name| name.trim_start_matches("torch:"))
}

/// `torch:KIND`, or `torch:KIND:N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub(super) kind: &'static str,
    pub(super) index: Option<u32>,
}

impl Target {
    pub(super) fn is_host(self) -> bool {
        self.kind == "cpu"
    }
}

impl std::str::FromStr for Target {
    type Err = ParamError;

    fn from_str(name: &str) -> Result<Self, ParamError> {
        let lower = name.to_ascii_lowercase();
        let device = lower.strip_prefix("torch:").unwrap_or_default();
        let (kind, index) = device
            .split_once(':')
            .map_or((device, None), |(kind, index)| (kind, Some(index)));
        let kind = kinds()
            .into_iter()
            .find(|known| *known == kind)
            .ok_or_else(|| unknown("back end", name, NAMES))?;
        let index = index.map(str::parse).transpose().map_err(|_| {
            ParamError(format!(
                "a device's number follows its kind, as in torch:{kind}:0"
            ))
        })?;
        Ok(Self { kind, index })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "torch:{}", self.kind)?;
        self.index
            .map_or(Ok(()), |index| write!(formatter, ":{index}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_in_any_case_and_mistakes_are_corrected() {
        let read = |name: &str| {
            name.parse::<Target>()
                .map_or_else(|error| error.0, |target| target.to_string())
        };
        assert_eq!(read("Torch:HPU"), "torch:hpu");
        assert_eq!(read("torch:cuda:1"), "torch:cuda:1");
        assert!(read("torch:cdua").ends_with("did you mean `torch:cuda`?"));
        assert!(read("torch:cuda:first").ends_with("as in torch:cuda:0"));
    }
}

//! What `--backend` names: a kind of device of one back end, and perhaps a number.

use std::collections::BTreeMap;
use std::fmt;

use tokenroof_machine::host;
use tokenroof_ops::params::{ParamError, unknown};
use tokenroof_results::record::{Description, Machine};

use super::{Backend, DeviceKind, FAMILIES, Failure, Family, Numbering, Options};

/// `KIND`, `KIND:N` or `KIND:NAME`.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    family: &'static Family,
    pub(crate) kind: &'static DeviceKind,
    pub(crate) number: Option<u32>,
    /// Unless it is the host.
    pub device: Option<&'static str>,
    /// A place in [`Options::ggml`].
    pub(super) build: usize,
}

impl Target {
    /// Every kind of device of every back end, with no number.
    pub fn all() -> impl Iterator<Item = Self> {
        FAMILIES.iter().flat_map(|&family| {
            let number = None;
            family.kinds.iter().map(move |kind| Self {
                family,
                kind,
                number,
                device: None,
                build: 0,
            })
        })
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::all().map(|target| target.kind.name)
    }

    #[must_use]
    pub fn of_build(self, build: usize) -> Self {
        Self { build, ..self }
    }

    pub fn is_host(self) -> bool {
        self.kind.is_host && self.device.is_none()
    }

    pub fn open(self, options: &Options) -> Result<Box<dyn Backend>, Failure> {
        (self.family.open)(self, options)
    }

    /// What its records say. `device` is the name of the device, if that is not the host.
    pub(super) fn describe(
        self,
        device: &str,
        threads: usize,
        isa: Option<String>,
        mut versions: BTreeMap<String, String>,
    ) -> Description {
        versions.insert("tokenroof".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let cpu = host::cpu_name();
        Description {
            name: self.to_string(),
            device: if self.is_host() { &cpu } else { device }.to_owned(),
            machine: Machine {
                os: std::env::consts::OS.to_owned(),
                arch: std::env::consts::ARCH.to_owned(),
                cpu,
                threads,
                isa,
                versions,
            },
        }
    }
}

impl std::str::FromStr for Target {
    type Err = ParamError;

    fn from_str(name: &str) -> Result<Self, ParamError> {
        let lower = name.to_ascii_lowercase();
        if let Some(target) = Self::all().find(|target| target.kind.name == lower) {
            return Ok(target);
        }
        let (kind, number) = lower.rsplit_once(':').unwrap_or_default();
        let mut target = Self::all()
            .find(|target| target.kind.name == kind && target.kind.numbering != Numbering::Never)
            .ok_or_else(|| unknown("back end", name, Self::names()))?;
        if target.kind.numbering == Numbering::Named {
            // A call names only a few, and they are needed until it ends.
            let device = (number != "cpu").then(|| &*name[kind.len() + 1..].to_owned().leak());
            return Ok(Self { device, ..target });
        }
        let advice = format!("a device's number follows its kind, as in {kind}:0");
        target.number = Some(number.parse().map_err(|_| ParamError(advice))?);
        Ok(target)
    }
}

/// As records spell it.
impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = (self.kind.numbering == Numbering::Always).then_some(0);
        match (self.number.or(first), self.device) {
            (Some(number), _) => write!(formatter, "{}:{number}", self.kind.name),
            (_, Some(device)) => write!(formatter, "{}:{device}", self.kind.name),
            _ => formatter.write_str(self.kind.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str) -> Result<String, String> {
        let target = name.parse::<Target>().map_err(|error| error.0)?;
        Ok(target.to_string())
    }

    #[test]
    fn names_are_read_in_any_case_and_mistakes_are_corrected() {
        assert_eq!(read("Torch:HPU").unwrap(), "torch:hpu");
        assert_eq!(read("torch:cuda:1").unwrap(), "torch:cuda:1");
        assert_eq!(read("GGML:Vulkan0").unwrap(), "ggml:Vulkan0");
        assert_eq!(read("ggml:CPU").unwrap(), "ggml");
        let refusal = |name| read(name).unwrap_err();
        assert!(refusal("torch:cdua").ends_with("did you mean `torch:cuda`?"));
        assert!(refusal("torch:cuda:first").ends_with("as in torch:cuda:0"));
        assert!(refusal("cpu:0").ends_with("did you mean `cpu`?"));
    }

    #[test]
    fn a_name_gives_the_gpus_number() {
        assert_eq!(read("cuda").unwrap(), "cuda:0");
        assert_eq!(read("CUDA:3").unwrap(), "cuda:3");
        for wrong in ["cuda:", "cuda:-1", "cuda:one", "cuda0"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}

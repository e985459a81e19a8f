//! The rows of `parts.txt`, and which of them a name means.

use std::sync::LazyLock;

use super::GIB;
use super::name::Name;

const MOST_SUGGESTED: usize = 5;

static PARTS: LazyLock<Vec<Part>> = LazyLock::new(|| {
    let parts = rows().map(|row| Part::parse(&row).expect("the table is sound"));
    parts.collect()
});

pub(super) struct Part {
    pub(super) label: &'static str,
    /// `None` if it has no memory of its own.
    pub(super) usable_bytes: Option<u64>,
    pub(super) bytes_per_second: f64,
    pub(super) operations_per_second: Option<f64>,
    names: Vec<Name>,
    /// In GiB, as it is sold: the card's, or those of the machines that have a unified part.
    sizes: Vec<u64>,
}

fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    let lines = include_str!("parts.txt").lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split('|').map(str::trim).collect())
}

impl Part {
    fn parse(row: &[&'static str]) -> Option<Self> {
        let [names, memory, _, _, gigabytes, teraflops] = *row else {
            return None;
        };
        let label = names.split(" = ").next()?;
        let (sizes, usable) = memory.split_once('(').unwrap_or((memory, ""));
        let sizes = Vec::from_iter(sizes.split(' ').filter_map(|size| size.parse().ok()));
        let usable_bytes = match usable.strip_suffix(" MiB)") {
            _ if memory.starts_with("shared") => None,
            Some(mebibytes) => Some(mebibytes.parse::<u64>().ok()? << 20),
            None => Some(sizes.first()? * GIB),
        };
        let names = names.split(" = ").map(|name| Name::alias(label, name));
        Some(Self {
            label,
            usable_bytes,
            bytes_per_second: gigabytes.parse::<f64>().ok()? * 1e9,
            operations_per_second: match teraflops {
                "-" => None,
                number => Some(number.parse::<f64>().ok()? * 1e12),
            },
            names: names.collect(),
            sizes,
        })
    }

    /// Drivers and error correction keep up to a tenth, and people write GB for GiB.
    fn has_size(&self, bytes: u64) -> bool {
        let share = |size: &u64| bytes as f64 / (size * GIB) as f64;
        let mut shares = self.sizes.iter().map(share);
        shares.any(|share| (0.9..1.02).contains(&share))
    }

    fn is_unified(&self) -> bool {
        self.usable_bytes.is_none()
    }
}

pub(super) fn parts() -> impl Iterator<Item = &'static Part> + Clone {
    PARTS.iter()
}

fn forms(name: &Name) -> impl Iterator<Item = &'static Part> + Clone {
    parts().filter(|part| part.names.iter().any(|own| name.fits(own)))
}

pub(super) fn find(text: &str, machine_memory: Option<u64>) -> Option<&'static Part> {
    let name = Name::parse(text);
    let first = forms(&name).next()?;
    if !first.is_unified() {
        let is_as_named = |part: &&Part| name.gibibytes.is_none_or(|size| part.sizes == [size]);
        return forms(&name).find(is_as_named);
    }
    let named = name.gibibytes.map(|size| size.saturating_mul(GIB));
    let bytes = named.or(machine_memory);
    let sized = forms(&name).find(|part| bytes.is_some_and(|bytes| part.has_size(bytes)));
    sized.or(Some(first))
}

/// A card with about this much memory of its own.
pub(super) fn find_sized(text: &str, bytes: u64) -> Option<&'static Part> {
    forms(&Name::parse(text)).find(|part| !part.is_unified() && part.has_size(bytes))
}

pub(super) fn nearest(text: &str) -> Vec<String> {
    let name = Name::parse(text);
    let distance = |part: &Part| {
        let distances = part.names.iter().map(|own| {
            let is_another_makers = name.maker.is_some() && name.maker != own.maker;
            let likeness = strsim::jaro_winkler(&name.model, &own.model);
            (is_another_makers, (1e6 * (1.0 - likeness)) as u32)
        });
        distances.min()
    };
    let mut parts = Vec::from_iter(parts());
    parts.sort_by_cached_key(|part| distance(part));
    let nearest = parts.iter().take(MOST_SUGGESTED);
    nearest.map(|part| part.label.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bandwidth_is_the_bus_width_times_the_data_rate() {
        for row in rows() {
            let [bits, rate, stated] = [2, 3, 4].map(|at| row[at].parse::<f64>().unwrap());
            // Makers round down: Apple's 400 GB/s is 409.6.
            let share = stated / (bits / 8.0 * rate);
            assert!((0.975..1.005).contains(&share), "{row:?}");
        }
    }

    #[test]
    fn the_forms_of_a_part_have_names_that_tell_them_apart() {
        for part in parts() {
            assert_eq!(find(part.label, None).unwrap().label, part.label);
            let alike = forms(&part.names[0]).filter(|other| other.sizes != part.sizes);
            let is_sized = part.names[0].gibibytes.is_some();
            assert!(
                part.is_unified() || is_sized || alike.count() == 0,
                "{}",
                part.label
            );
        }
    }
}

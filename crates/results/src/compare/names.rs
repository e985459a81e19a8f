//! Names the devices, and finds the one that a user means.

use super::{CompareError, Device};
use crate::read::Kind;

/// The longest hardware name that still makes a good column heading.
const SHORT_NAME: usize = 16;

pub(super) fn assign(devices: &mut [Device], given: &[String]) -> Result<(), CompareError> {
    let defaults: Vec<_> = (devices.iter())
        .map(|device| (hardware_name(device, devices), short_name(device, devices)))
        .collect();
    for (index, (name, label)) in defaults.iter().enumerate() {
        let sharing = defaults.iter().filter(|(_, other)| same(other, label));
        devices[index].label = match sharing.count() {
            1 => label.clone(),
            _ => format!("{label} {}", index + 1),
        };
        devices[index].name = name.clone().unwrap_or_else(|| devices[index].label.clone());
    }
    if given.is_empty() {
        return Ok(());
    }
    if given.len() != devices.len() {
        let names = devices.iter().map(|device| device.name.clone());
        return Err(CompareError::NameCount(names.collect()));
    }
    for (device, name) in devices.iter_mut().zip(given) {
        if !name.trim().is_empty() {
            device.name = name.trim().to_owned();
            device.label = device.name.clone();
        }
    }
    for (index, device) in devices.iter().enumerate() {
        let clashes =
            |other: &Device| same(&other.name, &device.name) || same(&other.label, &device.label);
        if devices[..index].iter().any(clashes) {
            return Err(CompareError::SameName(device.name.clone()));
        }
    }
    Ok(())
}

/// The hardware's name, if no other device has it.
fn hardware_name(device: &Device, all: &[Device]) -> Option<String> {
    let sharing = all
        .iter()
        .filter(|other| same(&other.sku_name, &device.sku_name));
    (sharing.count() == 1 && !device.sku_name.is_empty()).then(|| device.sku_name.clone())
}

fn short_name(device: &Device, all: &[Device]) -> String {
    let is_short = |name: &String| device.kind == Kind::Table || name.chars().count() <= SHORT_NAME;
    if let Some(name) = hardware_name(device, all).filter(is_short) {
        return name;
    }
    let run = run_name(device, all);
    if all.iter().filter(|other| other.run == device.run).count() == 1 {
        return run;
    }
    let backend = device
        .all_outcomes()
        .map(|outcome| &outcome.record.backend)
        .min();
    let part = backend
        .filter(|name| !name.is_empty())
        .unwrap_or(&device.sku_name);
    if all.iter().all(|other| other.run == device.run) {
        part.clone()
    } else {
        format!("{run} {part}")
    }
}

/// The file's stem, or its folder's name if another run has the same stem.
fn run_name(device: &Device, all: &[Device]) -> String {
    let stem = device.path.file_stem();
    let has_twin =
        (all.iter()).any(|other| other.path != device.path && other.path.file_stem() == stem);
    let folder = device.path.parent().and_then(|parent| parent.file_name());
    // The stem of earlier results, in `run.jsonl.1`, is the name of the later ones.
    let is_numbered = (device.path.extension())
        .is_some_and(|end| end.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    let own = if is_numbered {
        device.path.file_name()
    } else {
        stem
    };
    let name = folder.filter(|_| has_twin && !is_numbered).or(own);
    name.unwrap_or(device.path.as_os_str())
        .to_string_lossy()
        .into_owned()
}

fn same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// The device with this name, else from this file, else with this in its hardware's name.
pub(super) fn find(devices: &[Device], name: &str) -> Result<usize, CompareError> {
    let rules: [&dyn Fn(&Device) -> bool; 3] = [
        &|device| same(&device.label, name) || same(&device.name, name),
        &|device| device.path.as_os_str() == name || device.path.file_stem() == Some(name.as_ref()),
        &|device| {
            device
                .sku_name
                .to_lowercase()
                .contains(&name.to_lowercase())
        },
    ];
    let only_match = |rule: &dyn Fn(&Device) -> bool| {
        let mut matches = (0..devices.len()).filter(|&index| rule(&devices[index]));
        matches.next().filter(|_| matches.next().is_none())
    };
    (rules.into_iter().find_map(only_match)).ok_or_else(|| CompareError::UnknownName {
        name: name.to_owned(),
        known: devices.iter().map(|device| device.label.clone()).collect(),
    })
}

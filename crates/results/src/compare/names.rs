//! Names the devices, and finds the one that a user means.

use std::ffi::OsStr;
use std::path::Path;

use super::{CompareError, Device, DeviceId};

/// The longest hardware name that still makes a good column heading.
const SHORT_NAME: usize = 16;

pub(super) fn assign(devices: &mut [Device], given: &[String]) -> Result<(), CompareError> {
    let names = |device| (hardware_name(device, devices), short_name(device, devices));
    let defaults: Vec<_> = devices.iter().map(names).collect();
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
    let name = &device.sku_name;
    let sharing = all.iter().filter(|other| same(&other.sku_name, name));
    (sharing.count() == 1 && !name.is_empty()).then(|| name.clone())
}

fn short_name(device: &Device, all: &[Device]) -> String {
    let is_short = |name: &String| device.is_table || name.chars().count() <= SHORT_NAME;
    if let Some(name) = hardware_name(device, all).filter(is_short) {
        return name;
    }
    let run = run_name(device, all);
    if all.iter().filter(|other| other.run == device.run).count() == 1 {
        return run;
    }
    let backends = device.all_outcomes().map(|outcome| &outcome.record.backend);
    let backend = backends.min().filter(|name| !name.is_empty());
    let part = backend.unwrap_or(&device.sku_name);
    if all.iter().all(|other| other.run == device.run) {
        part.clone()
    } else {
        format!("{run} {part}")
    }
}

/// The file's stem, or its folder's name if another run has the same stem.
fn run_name(device: &Device, all: &[Device]) -> String {
    let (path, stem) = (&device.path, device.path.file_stem());
    let is_twin = |other: &Device| other.path != *path && other.path.file_stem() == stem;
    let is_number = |end: &OsStr| end.as_encoded_bytes().iter().all(u8::is_ascii_digit);
    let name = match path.parent().and_then(Path::file_name) {
        // The stem of earlier results, in `run.jsonl.1`, is the name of the later ones.
        _ if path.extension().is_some_and(is_number) => path.file_name(),
        Some(folder) if all.iter().any(is_twin) => Some(folder),
        _ => stem,
    };
    name.unwrap_or(path.as_os_str()).display().to_string()
}

fn same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// The device with this name, else from this file, else with this in its hardware's name.
pub(super) fn find(devices: &[Device], name: &str) -> Result<DeviceId, CompareError> {
    let part = name.to_lowercase();
    let rules: [&dyn Fn(&Device) -> bool; 3] = [
        &|device| same(&device.label, name) || same(&device.name, name),
        &|device| device.path.as_os_str() == name || device.path.file_stem() == Some(name.as_ref()),
        &|device| device.sku_name.to_lowercase().contains(&part),
    ];
    let only_match = |rule: &dyn Fn(&Device) -> bool| {
        let mut matches = (0..devices.len()).filter(|&index| rule(&devices[index]));
        matches.next().filter(|_| matches.next().is_none())
    };
    let found = rules.into_iter().find_map(only_match);
    found.ok_or_else(|| CompareError::UnknownName {
        name: name.to_owned(),
        known: devices.iter().map(|device| device.label.clone()).collect(),
    })
}

//! Decides which columns stand side by side.

use std::collections::HashSet;
use std::sync::Arc;

use tokenroof_ops::operators::is_collective;

use super::column::named;
use super::{Choice, Column, CompareError, Device, DeviceId, Outcome, Pair, names};

#[derive(Clone, Debug)]
pub struct RatioTable {
    pub subject: Subject,
    /// The baseline is the first.
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// A column for each device, all filled by one choice.
    Devices(Choice),
    /// A column for each provider of one device.
    Providers,
}

impl RatioTable {
    fn across(devices: &[Device], members: &[DeviceId], choice: &Choice) -> Self {
        let column = |&id: &DeviceId| Column::of(devices, id, choice);
        Self {
            subject: Subject::Devices(choice.clone()),
            columns: members.iter().filter_map(column).collect(),
        }
    }

    fn providers_of(devices: &[Device], id: DeviceId, choices: &[Choice]) -> Self {
        let each = Choice::each_of(&devices[id]);
        let choices = if choices.is_empty() { &each } else { choices };
        let column = |choice| Column::of(devices, id, choice);
        Self {
            subject: Subject::Providers,
            columns: choices.iter().filter_map(column).collect(),
        }
    }

    /// Which results it shows.
    fn addresses(&self) -> impl Iterator<Item = *const Outcome> {
        let cells = self.columns.iter().flat_map(|column| column.cells.values());
        cells.map(Arc::as_ptr)
    }
}

pub(super) fn tables(
    devices: &[Device],
    choices: &[Choice],
    baseline: Option<&str>,
) -> Result<Vec<RatioTable>, CompareError> {
    let mut tables = Vec::new();
    // A collective's library is no rival of the other operators' providers.
    for part in [part(devices, false), part(devices, true)] {
        for group in groups(devices) {
            tables.extend(tables_of_group(&part, &group, choices));
        }
    }
    tables.retain(|table| !table.columns.is_empty());
    if let Some(name) = baseline {
        move_baseline_first(&mut tables, devices, name)?;
    }
    for table in &mut tables {
        let (baseline, others) = table.columns.split_at_mut(1);
        for column in others {
            column.pair = Some(Pair::of(&baseline[0].cells, &column.cells));
        }
    }
    Ok(tables)
}

/// The devices with only their collectives, or with all but those.
fn part(devices: &[Device], collectives: bool) -> Vec<Device> {
    let mut part = devices.to_vec();
    for device in &mut part {
        let outcomes = &mut device.outcomes;
        outcomes.retain(|_, all| is_collective(&all[0].record.op_name) == collectives);
        let providers = outcomes.values().flatten().map(|it| &it.record.provider);
        let in_use: HashSet<_> = providers.collect();
        device.providers.retain(|name| in_use.contains(name));
    }
    part
}

pub(super) fn overview(devices: &[Device], choices: &[Choice]) -> Vec<Column> {
    if devices.len() == 1 {
        return RatioTable::providers_of(devices, 0, choices).columns;
    }
    let all = Vec::from_iter(0..devices.len());
    if !choices.is_empty() {
        let columns_of = |id: DeviceId| {
            let own = if devices[id].is_table {
                &choices[..1]
            } else {
                choices
            };
            RatioTable::providers_of(devices, id, own).columns
        };
        return all.into_iter().flat_map(columns_of).collect();
    }
    let common = common_choice(&part(devices, false));
    let mut columns = RatioTable::across(devices, &all, &common).columns;
    let collectives = part(devices, true);
    for column in &mut columns {
        if let Some(own) = Column::of(&collectives, column.device, &Choice::Best) {
            column.cells.extend(own.cells);
        }
    }
    columns
}

/// Plain PyTorch, else another provider that every device has, else each one's best.
fn common_choice(devices: &[Device]) -> Choice {
    let measured = || devices.iter().filter(|device| !device.is_table);
    let names = named(measured().flat_map(|device| &device.providers));
    std::iter::once(Choice::plain_pytorch())
        .chain(names.into_iter().map(Choice::only))
        .find(|choice| measured().all(|device| choice.is_offered_by(device)))
        .unwrap_or(Choice::Best)
}

/// All devices together, unless the runs repeat one set of devices: then each with its repeats.
fn groups(devices: &[Device]) -> Vec<Vec<DeviceId>> {
    let all = || 0..devices.len();
    let like = |first| Vec::from_iter(all().filter(|&id| devices[id].is_same_hardware(first)));
    let of_first_run = devices.iter().filter(|device| device.run == 0);
    let repeats: Vec<_> = of_first_run.map(like).collect();
    let run_count = devices.last().map_or(0, |device| device.run + 1);
    let complete = repeats.iter().all(|group| group.len() == run_count);
    if run_count > 1 && complete && repeats.len() * run_count == devices.len() {
        repeats
    } else {
        vec![all().collect()]
    }
}

fn tables_of_group(devices: &[Device], group: &[DeviceId], choices: &[Choice]) -> Vec<RatioTable> {
    let across = |members, choice: &Choice| RatioTable::across(devices, members, choice);
    if let [lone] = *group {
        return vec![RatioTable::providers_of(devices, lone, choices)];
    }
    if !choices.is_empty() {
        return choices.iter().map(|choice| across(group, choice)).collect();
    }
    let best = across(group, &Choice::Best);
    if group.iter().all(|&id| devices[id].providers.len() == 1) {
        return vec![best];
    }

    let mut measured = group.to_vec();
    measured.retain(|&id| !devices[id].is_table);
    let mut tables = Vec::new();
    let plain = Choice::plain_pytorch();
    let has_plain = measured.iter().any(|&id| plain.is_offered_by(&devices[id]));
    if measured.len() < group.len() && has_plain {
        tables.push(across(group, &plain));
    }
    let names = named(measured.iter().flat_map(|&id| &devices[id].providers));
    let alike = names.iter().map(|it| across(&measured, &Choice::only(it)));
    tables.extend(alike.filter(|table| table.columns.len() > 1));
    let has_all = tables.iter().any(|it| it.columns.len() == group.len());
    let has_best = tables.iter().any(|it| it.addresses().eq(best.addresses()));
    if !(has_best || has_all && with_hidden_results(devices, group, &tables).is_empty()) {
        tables.push(best);
    }
    for id in with_hidden_results(devices, group, &tables) {
        tables.push(RatioTable::providers_of(devices, id, &[]));
    }
    tables
}

/// The devices of `group` that have a result in none of the `tables`.
fn with_hidden_results(
    devices: &[Device],
    group: &[DeviceId],
    tables: &[RatioTable],
) -> Vec<DeviceId> {
    let shown: HashSet<_> = tables.iter().flat_map(RatioTable::addresses).collect();
    let is_hidden = |outcome: &Outcome| !shown.contains(&std::ptr::from_ref(outcome));
    let hides = |&id: &DeviceId| devices[id].all_outcomes().any(is_hidden);
    group.iter().copied().filter(hides).collect()
}

fn move_baseline_first(
    tables: &mut [RatioTable],
    devices: &[Device],
    name: &str,
) -> Result<(), CompareError> {
    let device = names::find(devices, name);
    let mut providers = Vec::new();
    let mut is_provider = false;
    for RatioTable { subject, columns } in tables {
        let position = columns.iter().position(|column| match subject {
            Subject::Devices(_) => device.as_ref().ok() == Some(&column.device),
            Subject::Providers => {
                let heading = column.choice.names().join(",");
                let matches = heading.eq_ignore_ascii_case(name);
                is_provider |= matches;
                providers.push(heading);
                matches
            }
        });
        columns[..=position.unwrap_or(0)].rotate_right(1);
    }
    match device {
        Err(CompareError::UnknownName { name, mut known }) if !is_provider => {
            known.extend(providers.into_iter().filter(|name| !name.is_empty()));
            Err(CompareError::UnknownName { name, known })
        }
        _ => Ok(()),
    }
}

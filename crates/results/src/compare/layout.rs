//! Decides which columns stand side by side.

use std::collections::HashSet;
use std::rc::Rc;

use tokenroof_ops::operators::is_collective;

use super::column::provider_names;
use super::{Choice, Column, CompareError, Device, Pair, names};
use crate::read::Kind;

#[derive(Clone, Debug)]
pub struct Table {
    pub subject: Subject,
    /// The baseline is the first.
    pub columns: Vec<Column>,
    /// Each later column against the baseline.
    pub pairs: Vec<Pair>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// A column for each device, all filled by one choice.
    Devices(Choice),
    /// A column for each provider of one device.
    Providers,
}

type Draft = (Subject, Vec<Column>);

pub(super) fn tables(
    devices: &[Device],
    choices: &[Choice],
    baseline: Option<&str>,
) -> Result<Vec<Table>, CompareError> {
    // A collective's library is no rival of the other operators' providers.
    let parts = [false, true].map(|collectives| part(devices, collectives));
    let groups = groups(devices);
    let mut drafts: Vec<Draft> = (parts.iter())
        .flat_map(|part| {
            groups
                .iter()
                .flat_map(move |group| drafts(part, group, choices))
        })
        .filter(|(_, columns)| !columns.is_empty())
        .collect();
    if let Some(name) = baseline {
        move_baseline_first(&mut drafts, devices, name)?;
    }
    let table = |(subject, columns): Draft| Table {
        subject,
        pairs: (columns[1..].iter())
            .map(|column| Pair::of(&columns[0], column))
            .collect(),
        columns,
    };
    Ok(drafts.into_iter().map(table).collect())
}

/// The devices with only their collectives, or with all but those.
fn part(devices: &[Device], collectives: bool) -> Vec<Device> {
    let mut part = devices.to_vec();
    for device in &mut part {
        (device.outcomes)
            .retain(|_, outcomes| is_collective(&outcomes[0].record.op_name) == collectives);
        let in_use: HashSet<String> = (device.all_outcomes())
            .map(|outcome| outcome.record.provider.clone())
            .collect();
        device
            .providers
            .retain(|provider| in_use.contains(provider));
    }
    part
}

pub(super) fn overview(devices: &[Device], choices: &[Choice]) -> Vec<Column> {
    if devices.len() == 1 {
        return providers_of(devices, 0, choices).1;
    }
    let default = [common_choice(&part(devices, false))];
    let collectives = choices.is_empty().then(|| part(devices, true));
    let choices = if choices.is_empty() {
        &default
    } else {
        choices
    };
    let mut columns = Vec::new();
    for (index, device) in devices.iter().enumerate() {
        let count = if device.kind == Kind::Table {
            1
        } else {
            choices.len()
        };
        let choices = choices[..count].iter();
        columns.extend(choices.filter_map(|choice| Column::of(devices, index, choice)));
    }
    if let Some(collectives) = collectives {
        for column in &mut columns {
            let own = Column::of(&collectives, column.device, &Choice::Best);
            column
                .cells
                .extend(own.into_iter().flat_map(|own| own.cells));
        }
    }
    columns
}

/// Plain PyTorch, else another provider that every device has, else each one's best.
fn common_choice(devices: &[Device]) -> Choice {
    let measured = || devices.iter().filter(|device| device.kind != Kind::Table);
    let named = provider_names(measured());
    std::iter::once(Choice::plain_pytorch())
        .chain(named.iter().map(|name| Choice::only(name)))
        .find(|choice| measured().all(|device| choice.is_offered_by(device)))
        .unwrap_or(Choice::Best)
}

/// All devices together, unless the runs repeat one set of devices: then each with its repeats.
fn groups(devices: &[Device]) -> Vec<Vec<usize>> {
    let all = || 0..devices.len();
    let run_count = devices.last().map_or(0, |device| device.run + 1);
    let repeats: Vec<Vec<usize>> = (devices.iter().filter(|device| device.run == 0))
        .map(|first| {
            all()
                .filter(|&index| devices[index].is_same_hardware(first))
                .collect()
        })
        .collect();
    let complete = repeats.iter().all(|group| group.len() == run_count);
    if run_count > 1 && complete && repeats.len() * run_count == devices.len() {
        repeats
    } else {
        vec![all().collect()]
    }
}

fn drafts(devices: &[Device], group: &[usize], choices: &[Choice]) -> Vec<Draft> {
    let across = |members: &[usize], choice: &Choice| -> Draft {
        let columns = members
            .iter()
            .filter_map(|&index| Column::of(devices, index, choice));
        (Subject::Devices(choice.clone()), columns.collect())
    };
    if let [lone] = *group {
        return vec![providers_of(devices, lone, choices)];
    }
    if !choices.is_empty() {
        return choices.iter().map(|choice| across(group, choice)).collect();
    }
    if group
        .iter()
        .all(|&index| devices[index].providers.len() == 1)
    {
        return vec![across(group, &Choice::Best)];
    }

    let (quoted, measured): (Vec<usize>, Vec<usize>) = group
        .iter()
        .partition(|&&index| devices[index].kind == Kind::Table);
    let mut drafts = Vec::new();
    let plain = Choice::plain_pytorch();
    if !quoted.is_empty()
        && measured
            .iter()
            .any(|&index| plain.is_offered_by(&devices[index]))
    {
        drafts.push(across(group, &plain));
    }
    for name in provider_names(measured.iter().map(|&index| &devices[index])) {
        drafts
            .extend(Some(across(&measured, &Choice::only(&name))).filter(|like| like.1.len() > 1));
    }
    let is_whole = |(_, columns): &Draft| columns.len() == group.len();
    if !drafts.iter().any(is_whole) || !with_hidden_results(devices, group, &drafts).is_empty() {
        let best = across(group, &Choice::Best);
        let results = |columns: &[Column]| -> Vec<_> {
            columns
                .iter()
                .flat_map(|column| column.cells.values())
                .map(Rc::as_ptr)
                .collect()
        };
        if drafts
            .iter()
            .all(|draft| results(&draft.1) != results(&best.1))
        {
            drafts.push(best);
        }
    }
    for device in with_hidden_results(devices, group, &drafts) {
        drafts.push(providers_of(devices, device, &[]));
    }
    drafts
}

fn providers_of(devices: &[Device], device: usize, choices: &[Choice]) -> Draft {
    let each: Vec<_> = devices[device]
        .providers
        .iter()
        .map(|name| Choice::only(name))
        .collect();
    let choices = if choices.is_empty() { &each } else { choices };
    let columns = choices
        .iter()
        .filter_map(|choice| Column::of(devices, device, choice));
    (Subject::Providers, columns.collect())
}

/// The devices of `group` that have a result in none of the `drafts`.
fn with_hidden_results(devices: &[Device], group: &[usize], drafts: &[Draft]) -> Vec<usize> {
    let columns = drafts.iter().flat_map(|(_, columns)| columns);
    let shown: HashSet<_> = columns
        .flat_map(|column| column.cells.values())
        .map(Rc::as_ptr)
        .collect();
    let is_hidden = |outcome| !shown.contains(&Rc::as_ptr(outcome));
    (group.iter().copied())
        .filter(|&index| devices[index].all_outcomes().any(is_hidden))
        .collect()
}

fn move_baseline_first(
    drafts: &mut [Draft],
    devices: &[Device],
    name: &str,
) -> Result<(), CompareError> {
    let device = names::find(devices, name);
    let mut providers = Vec::new();
    let mut is_provider = false;
    for (subject, columns) in drafts {
        let position = columns.iter().position(|column| match subject {
            Subject::Devices(_) => device.as_ref().ok() == Some(&column.device),
            Subject::Providers => {
                let heading = column.choice.to_string();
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

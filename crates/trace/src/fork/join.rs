//! Finds the tensor that a record's source names, and mends the table where the trace knows better.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::record::{Input, Layout, Record};
use super::table::{MAX_PADDING, room_of_each};
use crate::{Fault, ModelTable};

const RELATIVE_OFFSETS: &str = "offsets count from the model's data section, as the fork's CSV has \
    them; name the GGUF file with --model for offsets in the file";

pub(super) struct Join {
    layout: Layout,
    by_name: BTreeMap<String, u32>,
    /// The distance from each tensor to the next, if there is one.
    room: Vec<Option<u64>>,
    /// What each file's offsets in the trace exceed the table's by. One of them may count from
    /// the data section.
    shifts: HashMap<u32, i128>,
    found: HashMap<Input, Option<u32>>,
    ambiguous: BTreeSet<String>,
    absent: BTreeSet<String>,
    has_learnt: bool,
    starts_at_zero: bool,
}

impl Join {
    pub(super) fn new(table: &ModelTable, layout: Layout) -> Self {
        let names = table.tensors.iter().map(|tensor| tensor.name.clone());
        Self {
            layout,
            by_name: names.zip(0..).collect(),
            room: room_of_each(&table.tensors),
            shifts: HashMap::new(),
            found: HashMap::new(),
            ambiguous: BTreeSet::new(),
            absent: BTreeSet::new(),
            has_learnt: false,
            starts_at_zero: table.tensors.iter().any(|tensor| tensor.offset == 0),
        }
    }

    /// Takes offsets and exact sizes from the first step, before any figure depends on them.
    pub(super) fn learn(
        &mut self,
        records: &[Record],
        table: &mut ModelTable,
    ) -> Result<(), Fault> {
        let weights = || {
            let sources = records.iter().flat_map(|record| &record.sources);
            sources.filter(|source| source.file_offset.is_some())
        };
        if weights().next().is_none() || std::mem::replace(&mut self.has_learnt, true) {
            return Ok(());
        }
        for source in weights() {
            if let ([index], Some(offset @ 1..)) =
                (&*self.candidates(source, table), source.file_offset)
            {
                let tensor = &table.tensors[*index as usize];
                let shift = i128::from(offset) - i128::from(tensor.offset);
                self.shifts.insert(tensor.file, shift);
            }
        }
        let is_stranger = |source: &&Input| self.candidates(source, table).is_empty();
        let strangers: Vec<_> = weights().filter(is_stranger).collect();
        if 2 * strangers.len() > weights().count() {
            return Err(Fault::OtherModel(strangers[0].name.clone()));
        }
        for source in weights().filter(|source| !source.is_view()) {
            if let Some(index) = self.tensor(source, table) {
                let size = &mut table.tensors[index as usize].size;
                *size = *size >> 32 << 32 | u64::from(source.size);
            }
        }
        self.make_offsets_absolute(table);
        Ok(())
    }

    fn make_offsets_absolute(&mut self, table: &mut ModelTable) {
        let shift = self.shifts.get(&0).and_then(|&it| u32::try_from(it).ok());
        if let Some(shift @ 1..) = shift.filter(|_| self.starts_at_zero && table.files.len() == 1) {
            for tensor in &mut table.tensors {
                tensor.offset += u64::from(shift);
            }
            self.shifts.insert(0, 0);
            self.starts_at_zero = false;
        }
    }

    /// The one tensor that a weight can be.
    pub(super) fn tensor(&mut self, source: &Input, table: &ModelTable) -> Option<u32> {
        if let Some(&known) = self.found.get(source) {
            return known;
        }
        let mut candidates = self.candidates(source, table);
        if candidates.is_empty() {
            self.absent.insert(source.name.clone());
        } else if candidates.len() > 1 {
            candidates.retain(|&index| {
                let tensor = &table.tensors[index as usize];
                let shift = self.shifts.get(&tensor.file).unwrap_or(&0);
                source.file_offset.map(i128::from) == Some(i128::from(tensor.offset) + shift)
            });
            if candidates.len() != 1 {
                self.ambiguous.insert(source.name.clone());
            }
        }
        let found = candidates.pop().filter(|_| candidates.is_empty());
        self.found.insert(source.clone(), found);
        found
    }

    /// The tensors that agree with a source's name and size.
    fn candidates(&self, source: &Input, table: &ModelTable) -> Vec<u32> {
        let name = source.name.split(' ').next().unwrap_or_default();
        let is_cut = !source.is_view() && self.layout.may_have_cut(name);
        let later = self.by_name.range(name.to_owned()..);
        let named =
            later.take_while(|(known, _)| *known == name || is_cut && known.starts_with(name));
        let fits = |&index: &u32| {
            let listed = table.tensors[index as usize].size;
            let size = listed >> 32 << 32 | u64::from(source.size);
            // The fork's CSV has wrong sizes, but its offsets tell how much room a tensor has.
            let fills_room = self.room[index as usize].map_or(self.starts_at_zero, |room| {
                room.checked_sub(size)
                    .is_some_and(|padding| padding < MAX_PADDING)
            });
            size == listed || source.is_view() || fills_room
        };
        named.map(|(_, &index)| index).filter(fits).collect()
    }

    /// What could not be joined.
    pub(super) fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        for (names, fault) in [
            (&self.ambiguous, "were cut short and are ambiguous"),
            (&self.absent, "match no tensor of that size in the model"),
        ] {
            let examples = Vec::from_iter(names.iter().take(3).map(|name| format!("\"{name}\"")));
            if !names.is_empty() {
                notices.push(format!(
                    "weights are left out of the joined figures where their names {fault} ({} in \
                     all, such as {})",
                    names.len(),
                    examples.join(", ")
                ));
            }
        }
        notices.extend(self.starts_at_zero.then(|| RELATIVE_OFFSETS.to_owned()));
        notices
    }
}

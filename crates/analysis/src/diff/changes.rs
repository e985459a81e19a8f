//! How two runs' settings differ, and which part of the time each difference bears on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde::Serialize;
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::{Operator, redact};
use tokenroof_trace::Place;

use super::setup::{Setup, Weight, slot};
use super::sums::Part;
use crate::cost::Holder;

/// Means that differ by less than this factor count as the same setting.
const SAME_WITHIN: f64 = 1.25;
/// llama.cpp pads the context to twice this many tokens, so a smaller difference costs little.
const SAME_DEPTH_WITHIN: f64 = 128.0;
/// The share of the weights, for each token, from which reading the disk is worth a mention.
const NOTABLE_DISK_SHARE: f64 = 1e-4;
const NOTABLE_DRAFTED: f64 = 0.05;

/// One respect in which runs can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Model,
    WeightType,
    Placement,
    Threads,
    FlashAttention,
    KvType,
    /// How far into the context the tokens lie.
    Depth,
    /// Tokens in a step.
    Batch,
    /// Drafted tokens in a step.
    Speculation,
    /// The context's length, which bears on the start alone.
    Context,
    Disk,
    /// Whether weights are read from the mapped file or from a copy, perhaps repacked.
    Copying,
    Fusion,
    CpuFeatures,
    Build,
    /// The contents of a library, in builds that call themselves the same.
    Library,
    Machine,
    Command,
    /// Not a setting: the time outside the graph.
    BetweenSteps,
}

impl Aspect {
    /// Whether each kernel is given the same work, on the same threads and machine.
    pub(super) fn leaves_work_alone(self) -> bool {
        matches!(
            self,
            Self::Build | Self::Library | Self::Fusion | Self::Command
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub aspect: Aspect,
    pub a: Value,
    pub b: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    Text(String),
    /// For [`Aspect::Disk`], bytes.
    Number(f64),
    /// Bytes of weights by type, back end or place, the largest first.
    Shares(Vec<(String, u64)>),
}

/// Two setups of one phase.
pub(super) struct Pair<'a> {
    a: &'a Setup,
    b: &'a Setup,
    pub(super) changes: Vec<Change>,
}

impl<'a> Pair<'a> {
    pub(super) fn new(a: &'a Setup, b: &'a Setup) -> Self {
        let changes = Vec::new();
        let mut pair = Self { a, b, changes };
        pair.compare_weights();
        pair.compare_settings();
        pair.changes.sort_by_key(|change| change.aspect);
        pair
    }

    fn note<T>(&mut self, aspect: Aspect, sides: [T; 2], value: impl Fn(T) -> Value) {
        let [a, b] = sides.map(value);
        self.changes.push(Change { aspect, a, b });
    }

    /// What a trace does not know has not changed.
    fn compare<T: Display + PartialEq>(
        &mut self,
        aspect: Aspect,
        of: impl Fn(&Setup) -> Option<T>,
    ) {
        if let (Some(a), Some(b)) = (of(self.a), of(self.b))
            && a != b
        {
            self.note(aspect, [a, b], |value| Value::Text(value.to_string()));
        }
    }

    fn compare_means(&mut self, aspect: Aspect, least: f64, of: impl Fn(&Setup) -> Option<f64>) {
        if let (Some(a), Some(b)) = (of(self.a), of(self.b))
            && a.max(b) > SAME_WITHIN * a.min(b)
            && (a - b).abs() > least
        {
            self.note(aspect, [a, b], Value::Number);
        }
    }

    /// Notes only the words that one side lacks.
    fn compare_sets(&mut self, aspect: Aspect, of: impl Fn(&Setup) -> Option<Vec<String>>) {
        let (Some(a), Some(b)) = (of(self.a), of(self.b)) else {
            return;
        };
        let only = |own: &[String], other: &[String]| {
            let other: BTreeSet<_> = other.iter().collect();
            let words = own.iter().filter(|word| !other.contains(word));
            words.cloned().collect::<Vec<_>>().join(" ")
        };
        let (a, b) = (only(&a, &b), only(&b, &a));
        if a != b {
            self.note(aspect, [a, b], Value::Text);
        }
    }

    fn compare_shares(
        &mut self,
        aspect: Aspect,
        differs: fn(&Weight, &Weight) -> bool,
        name: fn(&Weight) -> String,
    ) {
        let (a, b) = (self.a, self.b);
        let mut weights = a.weights.iter();
        if weights.any(|(slot, a)| b.weights.get(slot).is_some_and(|b| differs(a, b))) {
            self.note(aspect, [a, b], |setup| {
                let mut shares = BTreeMap::<_, u64>::new();
                for weight in setup.weights.values() {
                    *shares.entry(name(weight)).or_default() += weight.bytes;
                }
                let mut shares = Vec::from_iter(shares);
                shares.sort_by_key(|share| std::cmp::Reverse(share.1));
                Value::Shares(shares)
            });
        }
    }

    fn compare_weights(&mut self) {
        let (a, b) = (self.a, self.b);
        // Converters differ in a few small tensors, such as RoPE's factors.
        if (a.parameters - b.parameters).abs() > 1e-3 * a.parameters {
            let paths = [a, b].map(|setup| setup.model.as_str());
            let names = paths.map(redact::file_name);
            let names = if names[0] == names[1] { paths } else { names };
            self.note(Aspect::Model, names, |name| Value::Text(name.to_owned()));
        }
        self.compare_shares(Aspect::WeightType, retyped, |it| it.data_type.clone());
        self.compare_shares(Aspect::Placement, moved, |weight| match weight.place {
            Place::Uploaded => format!("uploaded to {}", weight.backend),
            _ => weight.backend.clone(),
        });
        self.compare_shares(Aspect::Copying, copied, |it| it.place.name().to_owned());
    }

    fn compare_settings(&mut self) {
        let known = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        self.compare(Aspect::Threads, |setup| setup.threads);
        self.compare(Aspect::FlashAttention, |setup| {
            Some(if setup.flash_attention { "on" } else { "off" })
        });
        self.compare(Aspect::KvType, |setup| {
            known(&Vec::from_iter(setup.kv_types.iter().cloned()).join(", "))
        });
        self.compare(Aspect::Build, |setup| setup.process.build.clone());
        self.compare(Aspect::Machine, |setup| known(&setup.machine));
        self.compare_means(Aspect::Depth, SAME_DEPTH_WITHIN, |setup| setup.depth);
        self.compare_means(Aspect::Batch, 0.0, |setup| Some(setup.batch));
        self.compare_means(Aspect::Speculation, NOTABLE_DRAFTED, |setup| {
            Some(setup.drafted)
        });
        let notable = NOTABLE_DISK_SHARE * self.a.model_bytes;
        self.compare_means(Aspect::Disk, notable, |setup| Some(setup.disk_bytes));
        self.compare_sets(Aspect::CpuFeatures, |setup| {
            setup.process.cpu_features.clone()
        });
        if !self.has(Aspect::Build) && !self.has(Aspect::CpuFeatures) {
            let [a, b] = [self.a, self.b].map(|setup| &setup.process.libraries);
            self.compare_sets(Aspect::Library, |setup| {
                let all = setup.process.libraries.iter();
                let common = all.filter(|(name, _)| a.contains_key(*name) && b.contains_key(*name));
                Some(common.map(|(name, sum)| format!("{name} {sum}")).collect())
            });
        }
        if !self.has(Aspect::Placement) {
            self.compare_sets(Aspect::Fusion, |setup| {
                Some(Vec::from_iter(setup.fused.clone()))
            });
        }
        self.compare_sets(Aspect::Command, |setup| {
            let command = redact::command(&setup.process.command, false);
            let command = CommandLine::new(&command, None).without(&[Knob::Host, Knob::Port]);
            Some(flags_with_values(&command.words))
        });
    }

    pub(super) fn has(&self, aspect: Aspect) -> bool {
        self.changes.iter().any(|change| change.aspect == aspect)
    }

    /// What is named for the parts of which [`Self::particular`] says this.
    pub(super) fn suspects(&self, particular: Option<Aspect>) -> Vec<Aspect> {
        use Aspect::{
            Batch, Build, Command, Copying, CpuFeatures, Library, Machine, Model, Speculation,
            Threads,
        };
        let mut aspects = match particular {
            // The command is named only if nothing else accounts for its words.
            None if self.changes.len() == 1 && self.has(Command) => vec![Command],
            // These bear on every operator, and one pair of traces cannot tell them apart.
            None => vec![
                Model,
                Threads,
                Batch,
                Speculation,
                CpuFeatures,
                Build,
                Library,
                Machine,
            ],
            // Another build or machine also has other kernels for the same weights.
            Some(Copying) => vec![Copying, Build, Machine],
            Some(aspect) => return vec![aspect],
        };
        aspects.retain(|&aspect| self.has(aspect));
        aspects
    }

    /// The change that bears on this part in particular.
    pub(super) fn particular(&self, part: &Part) -> Option<Aspect> {
        use Aspect::{Depth, FlashAttention, KvType, Placement, WeightType};
        let first_of = |aspects: &[Aspect]| aspects.iter().copied().find(|&it| self.has(it));
        let label = match part {
            Part::Disk => return Some(Aspect::Disk),
            // With a draft, every part is done for more tokens than are delivered.
            _ if self.has(Aspect::Speculation) => return None,
            Part::Drafting => return Some(Aspect::Speculation),
            Part::Overhead | Part::Between => return Some(Aspect::BetweenSteps),
            _ if self.has(Aspect::Model) => return None,
            Part::Untimed if self.a.on_gpu || self.b.on_gpu => {
                return first_of(&[Placement, WeightType, FlashAttention, KvType, Depth]);
            }
            Part::Untimed | Part::Uploads | Part::Waiting => return first_of(&[Placement]),
            Part::Operator(label) => label,
        };
        let (slot, key) = (slot(label), (label.op.clone(), slot(label)));
        let weights = self.a.weights.get(&slot).zip(self.b.weights.get(&slot));
        let differs = |test: fn(&Weight, &Weight) -> bool| weights.is_some_and(|(a, b)| test(a, b));
        let backends = self.a.backends.get(&key).zip(self.b.backends.get(&key));
        let attends = label.holder == Holder::KvCache
            || label.holder == Holder::Activations
                && matches!(label.operator, Operator::SoftMax | Operator::Contiguous);
        let fused_in_one = self.a.fused.symmetric_difference(&self.b.fused);
        let mut fused_ops = fused_in_one.flat_map(|ops| ops.split('+'));
        let fuses = fused_ops.any(|op| label.op.split('+').any(|own| own == op));
        let is_moved = differs(moved) || backends.is_some_and(|(a, b)| a != b);
        // Whether llama.cpp repacks follows from the CPU's features, and matters far less.
        let is_copied = differs(copied) && !self.has(Aspect::CpuFeatures);
        let candidates = [
            (Placement, is_moved),
            (WeightType, differs(retyped)),
            (Aspect::Copying, is_copied),
            (FlashAttention, attends),
            (KvType, attends),
            (Depth, attends),
            (Aspect::Fusion, fuses),
        ];
        let bearing = candidates.into_iter().filter(|&(_, bears)| bears);
        bearing.map(|(aspect, _)| aspect).find(|&it| self.has(it))
    }
}

fn retyped(a: &Weight, b: &Weight) -> bool {
    a.data_type != b.data_type
}

fn moved(a: &Weight, b: &Weight) -> bool {
    a.backend != b.backend || (a.place == Place::Uploaded) != (b.place == Place::Uploaded)
}

fn copied(a: &Weight, b: &Weight) -> bool {
    matches!(
        (a.place, b.place),
        (Place::Mapped, Place::Copied) | (Place::Copied, Place::Mapped)
    )
}

/// The words after the program, each value joined to its flag.
fn flags_with_values(command: &[String]) -> Vec<String> {
    let words = command.get(1..).unwrap_or_default();
    let is_value = |word: &str| !word.starts_with('-') || word.parse::<f64>().is_ok();
    let groups = words.chunk_by(|_, next| is_value(next));
    groups.map(|group| group.join(" ")).collect()
}

//! A timeline for Perfetto: loads, steps and operators as slices, and disk traffic as counters.

mod messages;

use std::collections::HashMap;
use std::io::{self, Write};

use messages::{
    CounterDescriptor, DebugAnnotation, TYPE_COUNTER, TYPE_SLICE_BEGIN, TYPE_SLICE_END, Trace,
    TracePacket, TrackDescriptor, TrackEvent, UNIT_COUNT, UNIT_SIZE_BYTES,
};
use prost::Message;
use tokenroof_analysis::cost::{Cost, Costs, Label};
use tokenroof_trace::{Info, Step};

use super::{Exporter, Run};

/// Whether a file that begins with `start` is one of ours, which all begin by naming a track.
pub fn is_timeline(start: &[u8]) -> bool {
    let first = (start.strip_prefix(b"\n")).map(TracePacket::decode_length_delimited);
    first.is_some_and(|packet| packet.is_ok_and(|packet| packet.track_descriptor.is_some()))
}

pub struct Timeline<W> {
    tracks: Tracks<W>,
    costs: Costs,
}

struct Tracks<W> {
    out: W,
    /// By parent and name.
    uuids: HashMap<(Option<u64>, String), u64>,
    buffer: Vec<u8>,
}

impl<W: Write> Timeline<W> {
    pub fn new(out: W) -> Self {
        Self {
            tracks: Tracks {
                out,
                uuids: HashMap::new(),
                buffer: Vec::new(),
            },
            costs: Costs::default(),
        }
    }
}

impl<W: Write> Exporter for Timeline<W> {
    fn step(&mut self, run: Run, number: u64, step: &Step, info: &Info) -> io::Result<()> {
        let tracks = &mut self.tracks;
        let context = &info.contexts[step.context as usize];
        let process = tracks.process(run, context.process, info)?;
        let name = format!(
            "context {}, {}",
            step.context,
            model_name(context.model, info)
        );
        let parent = Some(tracks.track(Some(process), &name, None)?);

        let steps = tracks.track(parent, "steps", None)?;
        let counts = [
            ("step", number),
            ("tokens", step.tokens.into()),
            ("outputs", step.outputs.into()),
        ];
        let details = counts.into_iter().map(integer).collect();
        tracks.slice(
            steps,
            step.phase.name(),
            step.time_ns,
            step.duration_ns,
            details,
        )?;

        let operators = tracks.track(parent, "operators", None)?;
        let (costs, labels) = self.costs.of(step, info);
        for cost in costs {
            if let Some(duration_ns) = cost.time_ns {
                let (label, start_ns) = (&labels[cost.label], step.time_ns + cost.start_ns);
                tracks.slice(
                    operators,
                    &label.op,
                    start_ns,
                    duration_ns,
                    describe(cost, label, step),
                )?;
            }
        }
        for (name, unit, value) in [
            ("disk bytes of the step", UNIT_SIZE_BYTES, step.disk_bytes),
            ("major faults of the step", UNIT_COUNT, step.major_faults),
            ("resident bytes", UNIT_SIZE_BYTES, step.resident_bytes),
        ] {
            if let Some(value) = value {
                let event = TrackEvent {
                    r#type: TYPE_COUNTER,
                    track_uuid: tracks.track(parent, name, Some(CounterDescriptor { unit }))?,
                    counter_value: value.try_into().ok(),
                    ..TrackEvent::default()
                };
                tracks.event(step.time_ns, event)?;
            }
        }
        Ok(())
    }

    fn end_run(&mut self, _: Run, _: &Info) -> io::Result<()> {
        self.costs = Costs::default();
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        self.tracks.out.flush()
    }
}

impl<W: Write> Tracks<W> {
    /// A plain track, since Perfetto would merge the processes of two runs that share a number.
    fn process(&mut self, run: Run, process: u32, info: &Info) -> io::Result<u64> {
        let pid = info.processes[process as usize].pid;
        let name = format!("run {}, {}, process {pid}", run.number, run.path);
        self.track(None, &name, None)
    }

    /// Describes the track when it is first used.
    fn track(
        &mut self,
        parent_uuid: Option<u64>,
        name: &str,
        counter: Option<CounterDescriptor>,
    ) -> io::Result<u64> {
        let unused = self.uuids.len() as u64 + 1;
        let uuid = *self
            .uuids
            .entry((parent_uuid, name.to_owned()))
            .or_insert(unused);
        if uuid == unused {
            let descriptor = TrackDescriptor {
                uuid,
                name: name.to_owned(),
                parent_uuid,
                counter,
            };
            self.packet(TracePacket {
                track_descriptor: Some(descriptor),
                ..TracePacket::default()
            })?;
        }
        Ok(uuid)
    }

    fn slice(
        &mut self,
        track_uuid: u64,
        name: &str,
        start_ns: u64,
        duration_ns: u64,
        debug_annotations: Vec<DebugAnnotation>,
    ) -> io::Result<()> {
        let edge = |r#type| TrackEvent {
            r#type,
            track_uuid,
            ..TrackEvent::default()
        };
        let begin = TrackEvent {
            name: Some(name.to_owned()),
            debug_annotations,
            ..edge(TYPE_SLICE_BEGIN)
        };
        self.event(start_ns, begin)?;
        self.event(start_ns.saturating_add(duration_ns), edge(TYPE_SLICE_END))
    }

    fn event(&mut self, time_ns: u64, event: TrackEvent) -> io::Result<()> {
        self.packet(TracePacket {
            timestamp: Some(time_ns),
            track_event: Some(event),
            ..TracePacket::default()
        })
    }

    fn packet(&mut self, mut packet: TracePacket) -> io::Result<()> {
        packet.trusted_packet_sequence_id = 1;
        self.buffer.clear();
        let packet = Some(packet);
        Trace { packet }.encode(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }
}

fn model_name(model: u32, info: &Info) -> &str {
    let path = info.models[model as usize]
        .files
        .first()
        .map(|file| &file.path);
    path.and_then(|path| path.rsplit('/').next())
        .unwrap_or_default()
}

fn describe(cost: &Cost, label: &Label, step: &Step) -> Vec<DebugAnnotation> {
    let nodes = &step.graph.nodes[cost.node as usize..][..cost.node_count as usize];
    let mut details = vec![text("name", &nodes[0].result.name)];
    details.extend(label.layer.map(|layer| integer(("layer", layer.into()))));
    let weight = nodes.iter().flat_map(|node| node.weights()).next();
    details.extend(weight.map(|(source, _)| text("weight", &source.name)));
    let exact_bytes = if cost.partial { 0 } else { cost.weight_bytes };
    let amounts = [("weight_bytes", exact_bytes), ("kv_bytes", cost.kv_bytes)];
    details.extend(
        amounts
            .into_iter()
            .filter(|&(_, bytes)| bytes > 0)
            .map(integer),
    );
    let routing = nodes[0].routing.map(|index| &step.routing[index as usize]);
    if let Some(routing) = routing.filter(|routing| routing.complete && step.tokens == 1) {
        details.push(text("experts", &format!("{:?}", routing.experts)));
    }
    details
}

fn integer((name, value): (&str, u64)) -> DebugAnnotation {
    DebugAnnotation {
        name: name.to_owned(),
        uint_value: Some(value),
        string_value: None,
    }
}

fn text(name: &str, value: &str) -> DebugAnnotation {
    DebugAnnotation {
        name: name.to_owned(),
        uint_value: None,
        string_value: Some(value.to_owned()),
    }
}

//! A timeline for Perfetto: loads, steps and operators as slices, and disk traffic as counters.

mod messages;

use std::collections::HashMap;
use std::io;

use messages::{
    CounterDescriptor, DebugAnnotation, TYPE_COUNTER, TYPE_SLICE_BEGIN, TYPE_SLICE_END, Trace,
    TracePacket, TrackDescriptor, TrackEvent, UNIT_COUNT, UNIT_SIZE_BYTES,
};
use prost::Message;
use tokenroof_analysis::cost::{Cost, Costs, Label};
use tokenroof_trace::{Info, Step};

use super::{Out, Site};

/// Whether a file that begins with `start` is one of ours, which all begin by naming a track.
pub fn is_timeline(start: &[u8]) -> bool {
    let packets = start.strip_prefix(b"\n");
    let first = packets.map(TracePacket::decode_length_delimited);
    first.is_some_and(|packet| packet.is_ok_and(|packet| packet.track_descriptor.is_some()))
}

pub(super) struct Timeline<'a> {
    out: Out<'a>,
    /// By parent and name.
    uuids: HashMap<(Option<u64>, String), u64>,
    buffer: Vec<u8>,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(out: Out<'a>) -> Self {
        Self {
            out,
            uuids: HashMap::new(),
            buffer: Vec::new(),
        }
    }

    pub(super) fn step(&mut self, path: &str, site: Site, costs: &mut Costs) -> io::Result<()> {
        let Site { step, info, .. } = site;
        // A plain track, since Perfetto would merge the processes of two runs that share a number.
        let name = format!("run {}, {path}, process {}", site.run, site.pid);
        let process = self.track(None, &name, None)?;
        let name = format!("context {}, {}", step.context, model_name(site.model, info));
        let parent = Some(self.track(Some(process), &name, None)?);

        let steps = self.track(parent, "steps", None)?;
        let details = vec![
            integer("step", site.number),
            integer("tokens", step.tokens.into()),
            integer("outputs", step.outputs.into()),
        ];
        self.slice(steps, site.phase, step.time_ns, step.duration_ns, details)?;

        let operators = self.track(parent, "operators", None)?;
        let (costs, labels) = costs.of(step, info);
        for cost in costs {
            if let Some(duration_ns) = cost.time_ns {
                let (label, start_ns) = (&labels[cost.label], step.time_ns + cost.start_ns);
                let details = describe(cost, label, step);
                self.slice(operators, &label.op, start_ns, duration_ns, details)?;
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
                    track_uuid: self.track(parent, name, Some(CounterDescriptor { unit }))?,
                    counter_value: value.try_into().ok(),
                    ..TrackEvent::default()
                };
                self.event(step.time_ns, event)?;
            }
        }
        Ok(())
    }

    /// Describes the track when it is first used.
    fn track(
        &mut self,
        parent_uuid: Option<u64>,
        name: &str,
        counter: Option<CounterDescriptor>,
    ) -> io::Result<u64> {
        let unused = self.uuids.len() as u64 + 1;
        let key = (parent_uuid, name.to_owned());
        let uuid = *self.uuids.entry(key).or_insert(unused);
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
    let file = info.models[model as usize].files.first();
    let name = file.and_then(|file| file.path.rsplit('/').next());
    name.unwrap_or_default()
}

fn describe(cost: &Cost, label: &Label, step: &Step) -> Vec<DebugAnnotation> {
    let nodes = cost.nodes(&step.graph);
    let mut details = vec![text("name", &nodes[0].result.name)];
    details.extend(label.layer.map(|layer| integer("layer", layer.into())));
    let weight = nodes.iter().flat_map(|node| node.weights()).next();
    details.extend(weight.map(|(source, _)| text("weight", &source.name)));
    let exact_bytes = if cost.partial { 0 } else { cost.weight_bytes };
    for (name, bytes) in [("weight_bytes", exact_bytes), ("kv_bytes", cost.kv_bytes)] {
        details.extend((bytes > 0).then(|| integer(name, bytes)));
    }
    let routing = nodes[0].routing.map(|index| &step.routing[index as usize]);
    if let Some(routing) = routing.filter(|routing| routing.complete && step.tokens == 1) {
        details.push(text("experts", &format!("{:?}", routing.experts)));
    }
    details
}

fn integer(name: &str, value: u64) -> DebugAnnotation {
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

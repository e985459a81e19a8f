//! A program's copies as ggml's tensors and graphs.

use std::time::Instant;

use super::Device;
use super::api::{Handle, Start};
use crate::backend::ggml::protocol::{Lap, Leaf, Program, Value, Word};

/// A warm lap takes at least about this long, beside which starting a graph costs little.
const WARM_LAP_SECONDS: f64 = 0.005;
/// Cores that have slept take this long to reach the pace that they keep in a model's run.
const LEAD_SECONDS: f64 = 0.015;
/// A cache takes many passes to settle on the part that it keeps of a larger weight.
const SETTLING_RUNS: usize = 32;
const MOST_LEAD_SECONDS: f64 = 0.1;
const MOST_REPEATS: usize = 1024;

pub(super) struct Graphs<'a> {
    device: &'a Device,
    program: Program,
    /// For the weights, and for all else.
    contexts: [Handle; 2],
    buffers: Vec<Handle>,
    /// Each copy's values.
    copies: Vec<Vec<Handle>>,
    /// What the first copy's own leaves held at the start, since an operator may work in place.
    originals: Vec<(Handle, Vec<u8>)>,
    first: Handle,
    lap: Lap,
    /// The graph that leads in, the one that is timed, and the runs in that.
    sampled: Option<(Option<Handle>, Handle, usize)>,
}

impl<'a> Graphs<'a> {
    /// The error says what the build or the device lacks.
    pub(super) fn new(device: &'a Device, program: Program, lap: Lap) -> Result<Self, String> {
        let api = &device.api;
        let (copies, runs) = match lap {
            Lap::Cold { copies, .. } => (copies, copies),
            Lap::Warm => (1, MOST_REPEATS),
        };
        let tensors = (api.tensor_overhead)() * copies * program.values.len();
        let graphs = 3 * (api.graph_overhead_custom)(runs * program.values.len(), false);
        let context = |bytes| {
            (api.init)(Start {
                bytes,
                memory: 0,
                allocates_nothing: true,
            })
        };
        let mut graphs = Self {
            device,
            contexts: [context(tensors), context(tensors + graphs)],
            program,
            buffers: Vec::new(),
            copies: Vec::new(),
            originals: Vec::new(),
            first: 0,
            lap,
            sampled: None,
        };
        if let Some(function) = graphs.program.needs.as_ref().filter(|it| !api.has(it)) {
            return Err(format!("this build has no {function}"));
        }
        for _ in 0..copies {
            let copy = graphs.copy()?;
            graphs.copies.push(copy);
        }
        graphs.first = graphs.graph(0..1, 1);
        Ok(graphs)
    }

    fn copy(&self) -> Result<Vec<Handle>, String> {
        let (api, mut values) = (&self.device.api, Vec::new());
        let lacking = |what: &str| format!("this build has no {what}");
        let type_named = |name: &str| api.type_named(name).ok_or_else(|| lacking(name));
        for (place, value) in self.program.values.iter().enumerate() {
            values.push(match (value, self.copies.first()) {
                (
                    Value::Leaf {
                        kind: Leaf::Shared, ..
                    },
                    Some(first),
                ) => first[place],
                (
                    Value::Leaf {
                        data_type,
                        dims: [a, b, c, d],
                        kind,
                    },
                    _,
                ) => {
                    let context = self.contexts[usize::from(*kind != Leaf::Weight)];
                    (api.new_tensor_4d)(context, type_named(data_type)?, *a, *b, *c, *d)
                }
                (Value::Call(function, words, floats), _) => {
                    let word = |word: &Word| match word {
                        Word::Value(place) => Ok(values[*place]),
                        Word::Number(number) => Ok(*number),
                        Word::Type(name) => type_named(name).map(|number| number as usize),
                    };
                    let words = words.iter().map(word).collect::<Result<Vec<_>, _>>()?;
                    // SAFETY: programs follow ggml.h, and a crash here ends only the worker.
                    let node = unsafe { api.call(function, self.contexts[1], &words, floats) };
                    let node = node.ok_or_else(|| lacking(function))?;
                    if function == "ggml_flash_attn_ext" {
                        api.attend_in_float32(node);
                    }
                    node
                }
            });
        }
        Ok(values)
    }

    fn nodes(&self, graph: Handle) -> Vec<Handle> {
        let api = &self.device.api;
        Vec::from_iter((0..(api.graph_n_nodes)(graph)).map(|index| (api.graph_node)(graph, index)))
    }

    /// All runs go in one graph, so that each costs a barrier, as in a model, and not a launch.
    fn graph(&self, copies: std::ops::Range<usize>, repeats: usize) -> Handle {
        let (api, size) = (
            &self.device.api,
            copies.len() * repeats * self.program.values.len(),
        );
        let graph = (api.new_graph_custom)(self.contexts[1], size, false);
        for copy in &self.copies[copies] {
            (self.program.roots.iter())
                .for_each(|&root| (api.build_forward_expand)(graph, copy[root]));
        }
        for node in self.nodes(graph).repeat(repeats - 1) {
            (api.graph_add_node)(graph, node);
        }
        graph
    }

    fn unsupported(&self) -> Option<Handle> {
        let supports = self.device.api.backend_dev_supports_op;
        (self.nodes(self.first).into_iter()).find(|&node| !supports(self.device.handle, node))
    }

    fn allocate(&mut self, context: usize, buffer_type: Handle) -> Result<(), String> {
        let allocate = self.device.api.backend_alloc_ctx_tensors_from_buft;
        let buffer = allocate(self.contexts[context], buffer_type);
        self.buffers.extend((buffer != 0).then_some(buffer));
        let lacks = "the device has no room for the tensors; choose a smaller shape with --set";
        (buffer != 0).then_some(()).ok_or(lacks.to_owned())
    }

    /// The first buffer type in which the device can run the program, as llama.cpp would choose it.
    pub(super) fn weights_type(device: &Device, program: &Program) -> Result<Handle, String> {
        let once = Lap::Cold {
            copies: 1,
            lead_in: 0,
        };
        if !program.repacks {
            let graphs = Graphs::new(device, program.clone(), once)?;
            let refusal = |node| {
                format!(
                    "the device cannot run this {}",
                    (device.api.op_desc)(node).read()
                )
            };
            return graphs
                .unsupported()
                .map(refusal)
                .map_or(Ok(device.buffer_type), Err);
        }
        for &buffer_type in &device.extra_buffer_types {
            let mut graphs = Graphs::new(device, program.clone(), once)?;
            if graphs.allocate(0, buffer_type).is_ok() && graphs.unsupported().is_none() {
                return Ok(buffer_type);
            }
        }
        Err("this build does not repack these weights".to_owned())
    }

    /// `leaves` has the bytes of each, in order.
    pub(super) fn fill(
        &mut self,
        weights_type: Handle,
        leaves: Vec<Vec<u8>>,
    ) -> Result<(), String> {
        let places = self.leaves();
        if places.iter().any(|&(_, kind)| kind == Leaf::Weight) {
            self.allocate(0, weights_type)?;
        }
        self.allocate(1, self.device.buffer_type)?;
        for ((place, kind), bytes) in places.into_iter().zip(leaves) {
            let copies = if kind == Leaf::Shared { 1 } else { usize::MAX };
            for copy in self.copies.iter().take(copies) {
                self.set(copy[place], &bytes);
            }
            if kind == Leaf::Own {
                self.originals.push((self.copies[0][place], bytes));
            }
        }
        Ok(())
    }

    fn leaves(&self) -> Vec<(usize, Leaf)> {
        let values = self.program.values.iter().enumerate();
        let leaves = values.filter_map(|(place, value)| match value {
            Value::Leaf { kind, .. } => Some((place, *kind)),
            Value::Call(..) => None,
        });
        leaves.collect()
    }

    /// ggml ends the process if the bytes pass the tensor's end.
    fn set(&self, tensor: Handle, bytes: &[u8]) {
        (self.device.api.backend_tensor_set)(tensor, bytes.as_ptr(), 0, bytes.len());
    }

    fn run(&self, graph: Handle) -> Result<f64, String> {
        let start = Instant::now();
        match (self.device.api.backend_graph_compute)(self.device.backend, graph) {
            0 => Ok(start.elapsed().as_secs_f64()),
            status => Err(format!(
                "ggml failed to compute the graph, with the status {status}"
            )),
        }
    }

    pub(super) fn outputs(&self) -> Result<Vec<Vec<u8>>, String> {
        let api = &self.device.api;
        let results = self.program.results.iter().map(|&it| self.copies[0][it]);
        // These bytes are not a number, so that an element left unwritten shows.
        let blanks: Vec<_> = results
            .map(|it| (it, vec![0xff; (api.nbytes)(it)]))
            .collect();
        (blanks.iter().chain(&self.originals)).for_each(|(tensor, bytes)| self.set(*tensor, bytes));
        self.run(self.first)?;
        let read = |(tensor, mut bytes): (Handle, Vec<u8>)| {
            (api.backend_tensor_get)(tensor, bytes.as_mut_ptr(), 0, bytes.len());
            bytes
        };
        Ok(blanks.into_iter().map(read).collect())
    }

    /// The seconds of one run.
    pub(super) fn sample(&mut self) -> Result<f64, String> {
        let (lead, timed, runs) = match (self.sampled, self.lap) {
            (Some(sampled), _) => sampled,
            (None, Lap::Cold { copies, lead_in }) => {
                let lead = (lead_in > 0).then(|| self.graph(0..lead_in, 1));
                (lead, self.graph(lead_in..copies, 1), copies - lead_in)
            }
            (None, Lap::Warm) => {
                let seconds = self.run(self.first)?.min(self.run(self.first)?);
                // How much of a large weight the cache keeps varies from run to run.
                let settling = (SETTLING_RUNS as f64 * seconds).min(MOST_LEAD_SECONDS);
                let repeats =
                    ((WARM_LAP_SECONDS.max(settling) / seconds) as usize).clamp(1, MOST_REPEATS);
                let graph = self.graph(0..1, repeats);
                (Some(graph), graph, repeats)
            }
        };
        self.sampled = Some((lead, timed, runs));
        let (mut led_seconds, mut led_runs) = (0.0, 0);
        let is_warm = matches!(self.lap, Lap::Warm);
        while let Some(lead) = lead {
            led_seconds += self.run(lead)?;
            led_runs += runs;
            let is_settling =
                is_warm && led_runs < SETTLING_RUNS && led_seconds < MOST_LEAD_SECONDS;
            if led_seconds >= LEAD_SECONDS && !is_settling {
                break;
            }
        }
        Ok(self.run(timed)? / runs as f64)
    }
}

impl Drop for Graphs<'_> {
    fn drop(&mut self) {
        let api = &self.device.api;
        self.buffers
            .iter()
            .for_each(|&it| (api.backend_buffer_free)(it));
        self.contexts.iter().for_each(|&it| (api.free)(it));
    }
}

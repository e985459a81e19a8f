//! A case in a worker.

use std::time::Duration;

use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::{Data, Tensors};
use tokenroof_results::record::Bound;

use super::protocol::{Lap, Leaf, Program, Request, Value, Word};
use super::{GgmlBackend, Variant};
use crate::backend::limit::Limit;
use crate::backend::{Failure, Form, Loaded};

/// A device's two limit loops have the first slots, and keep them from case to case.
const FIRST_FORM_SLOT: usize = 2;
const LOOP_SIDES: [usize; 2] = [4096, 2048];
const LOOP_BYTES: usize = LOOP_SIDES[0] * LOOP_SIDES[1] * size_of::<f32>();
const LOOP_LAP: Lap = Lap::Cold {
    copies: 8,
    lead_in: 2,
};

pub(super) struct LoadedCase<'a> {
    pub(super) backend: &'a mut GgmlBackend,
    pub(super) case: &'a Case,
    pub(super) data: &'a Data,
    pub(super) variants: Vec<Variant<'a>>,
    pub(super) lap: Lap,
    pub(super) loaded: Vec<usize>,
}

impl LoadedCase<'_> {
    fn load(
        &mut self,
        slot: usize,
        program: Program,
        lap: Lap,
        leaves: &[&[u8]],
    ) -> Result<(), Failure> {
        let lengths: Vec<_> = leaves.iter().map(|it| it.len().to_ne_bytes()).collect();
        let sized = lengths
            .iter()
            .zip(leaves)
            .flat_map(|(len, bytes)| [&len[..], bytes]);
        let request = Request::Load(slot, program, lap);
        self.backend
            .worker
            .get_mut()
            .ask(&request, &Vec::from_iter(sized))
    }

    /// A crash has lost all programs.
    fn notice_crash(&mut self) {
        if !self.backend.worker.get_mut().is_running() {
            self.loaded.clear();
            self.backend.has_loops = false;
        }
    }

    fn slot_of(&mut self, form: usize) -> Result<usize, Failure> {
        self.notice_crash();
        if !self.loaded.contains(&form) {
            let builder = self.variants[form].builder.clone();
            let leaves: Vec<_> = builder
                .sources
                .iter()
                .map(|it| it.bytes(self.data))
                .collect();
            let leaves = Vec::from_iter(leaves.iter().map(AsRef::as_ref));
            self.load(FIRST_FORM_SLOT + form, builder.program, self.lap, &leaves)?;
            self.loaded.push(form);
        }
        Ok(FIRST_FORM_SLOT + form)
    }

    fn seconds(&mut self, slot: usize) -> Result<f64, Failure> {
        self.backend
            .worker
            .get_mut()
            .ask(&Request::Sample(slot), &[])
    }

    /// We have no code of our own on the device, so ggml's copy and its float product with one
    /// row stand for its loops.
    fn load_loops(&mut self) -> Result<(), Failure> {
        let leaf = |rows| Value::Leaf {
            data_type: "f32".to_owned(),
            dims: [LOOP_SIDES[0], rows, 1, 1],
            kind: Leaf::Own,
        };
        let ones = bytemuck::cast_slice(&[1.0_f32]).repeat(LOOP_BYTES / size_of::<f32>());
        for (slot, function, rows) in [(0, "ggml_cpy", LOOP_SIDES[1]), (1, "ggml_mul_mat", 1)] {
            let call = Value::Call(
                function.to_owned(),
                vec![Word::Value(0), Word::Value(1)],
                Vec::new(),
            );
            let program = Program {
                values: vec![leaf(LOOP_SIDES[1]), leaf(rows), call],
                roots: vec![2],
                ..Program::default()
            };
            self.load(
                slot,
                program,
                LOOP_LAP,
                &[&ones, &ones[..LOOP_BYTES / LOOP_SIDES[1] * rows]],
            )?;
        }
        self.backend.has_loops = true;
        Ok(())
    }
}

impl Loaded for LoadedCase<'_> {
    fn forms(&self) -> Vec<Form> {
        self.variants.iter().map(|it| it.form.clone()).collect()
    }

    fn outputs(&mut self, form: usize) -> Result<Tensors, Failure> {
        let request = Request::Outputs(self.slot_of(form)?);
        let worker = self.backend.worker.get_mut();
        let lengths: Vec<usize> = worker.ask(&request, &[])?;
        let results = lengths.into_iter().map(|len| worker.read(len));
        let results = results.collect::<Result<Vec<_>, _>>()?;
        let outputs = self
            .data
            .outputs
            .0
            .iter()
            .zip(results)
            .map(|(like, bytes)| {
                let mut output = like.blank().map_err(Failure::no_memory)?;
                match like.dtype {
                    // ggml gives indices in 32 bits.
                    Dtype::Int64 => (bytes.as_chunks().0.iter().enumerate())
                        .for_each(|(at, &index)| output.set(at, i32::from_ne_bytes(index).into())),
                    _ => output.bytes_mut().copy_from_slice(&bytes),
                }
                Ok(output)
            });
        outputs.collect::<Result<_, _>>().map(Tensors)
    }

    fn sample(&mut self, form: usize) -> Result<Duration, Failure> {
        let slot = self.slot_of(form)?;
        self.seconds(slot).map(Duration::from_secs_f64)
    }

    fn probe(&mut self, limit: Bound) -> Result<f64, Failure> {
        if let Some((cpu, limits)) = &mut self.backend.host {
            return Ok(limits.probe(cpu, Limit::new(limit, self.case).on_host()));
        }
        self.notice_crash();
        if !self.backend.has_loops {
            self.load_loops()?;
        }
        Ok(match limit {
            Bound::Copy => 2.0 * LOOP_BYTES as f64 / self.seconds(0)?,
            Bound::Read => LOOP_BYTES as f64 / self.seconds(1)?,
            // ggml's own product would be no limit for itself.
            Bound::Compute | Bound::Arithmetic => 0.0,
        })
    }
}

impl Drop for LoadedCase<'_> {
    fn drop(&mut self) {
        self.notice_crash();
        if !self.loaded.is_empty() {
            let worker = self.backend.worker.get_mut();
            let _ = worker.ask::<()>(&Request::Unload(FIRST_FORM_SLOT), &[]);
        }
        self.notice_crash();
    }
}

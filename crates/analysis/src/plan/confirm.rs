//! Has llama.cpp confirm a fit, and plans again where its figures differ.

use tokenroof_llama::allocation::{Allocations, Unanswered};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;

use super::Caveat;
use super::fit::{Fit, Planner};
use super::footprint::Correction;
use super::placement::Placement;

/// Each starts llama.cpp once. The second nearly always confirms the first's correction.
const MOST_QUESTIONS: usize = 6;

/// Gives llama.cpp's allocations for the settings of a command.
pub type Ask<'a> = &'a mut dyn FnMut(&CommandLine) -> Result<Allocations, Unanswered>;

impl Planner<'_> {
    /// The best fit that llama.cpp's own figures bear out, and why it is an estimate if it is one.
    pub(super) fn confirmed(&mut self, ask: Ask) -> (Fit, Option<Caveat>) {
        let (mut fit, mut best, mut tried) = (self.fit(), None, Vec::new());
        let mut doubt = Caveat::Estimated;
        if fit.placement == Placement::Traced && fit.sides.on_gpus().total_bytes > 0 {
            return (fit, Some(doubt));
        }
        for _ in 0..MOST_QUESTIONS {
            let mut settings = self.settings(&fit);
            if fit.placement == Placement::Traced {
                settings.extend(self.command.setting(Knob::Devices, "none"));
            }
            let answer = match ask(&self.command.changed(&settings)) {
                Ok(answer) => answer,
                Err(Unanswered::NotAsked) => break,
                Err(Unanswered::Failed(complaint)) => {
                    doubt = Caveat::Unanswered { complaint };
                    break;
                }
            };
            let estimated = self.sizes(fit.session).estimate(&fit.placement);
            let lacks_gpus = !estimated.has_devices_of(&answer);
            fit.sides = estimated.answered(&answer);
            let answered = fit.sides.clone();
            self.correction = Correction {
                estimated,
                answered,
            };
            let key = |fit: &Fit| (fit.session.cache.context, fit.placement.clone());
            let next = self.fit();
            let is_too_long = fit.session.cache.context > next.session.cache.context;
            if self.room.holds_on_gpus(&fit.sides) && !is_too_long {
                let doubt = lacks_gpus.then_some(Caveat::AskedWithoutGpus);
                best = Some((fit.clone(), doubt, self.correction.clone()));
            }
            tried.push(key(&fit));
            fit = next;
            if tried.contains(&key(&fit)) {
                break;
            }
        }
        let Some((fit, doubt, correction)) = best else {
            return (fit, Some(doubt));
        };
        self.correction = correction;
        (fit, doubt)
    }
}

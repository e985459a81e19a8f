//! Findings about threads that do not get their CPUs.

use super::{Costly, Finding};
use crate::contention::{CASUAL_USE, Contention};
use crate::summary::{ModelSummary, PhaseSummary, Summary};

/// The system and a client take a few per cent on a quiet machine too.
const NOTABLE_WAITING: f64 = 0.25;
const NOTABLE_STEALING: f64 = 0.2;

/// Those that other programs leave.
pub(super) fn free_cpus(contention: Contention) -> u32 {
    let taken = (contention.cpus_of_others - CASUAL_USE).ceil() as u32;
    contention.cpus.saturating_sub(taken)
}

pub(super) fn findings(
    summary: &Summary,
    model: &ModelSummary,
    phase: &PhaseSummary,
) -> Option<Costly> {
    let threads = model.contexts.iter().filter_map(|it| it.threads).max()?;
    let allowed = summary.contention.map(|contention| contention.cpus);
    let logical_cpus = summary
        .machine
        .logical_cpus
        .into_iter()
        .chain(allowed)
        .min();
    if let Some(logical_cpus) = logical_cpus.filter(|&cpus| threads > cpus) {
        let finding = Finding::TooManyThreads {
            threads,
            logical_cpus,
        };
        return Some(Costly { cost: 1.0, finding });
    }
    let contention = summary.contention?;
    // Every operator waits for the last of the threads, unless a GPU runs it.
    let on_cpu = phase
        .by_backend
        .iter()
        .filter_map(|it| it.share_of_time)
        .sum::<f64>();
    let held_up = if on_cpu >= 0.5 { threads } else { 1 };
    let share_of_time = (contention.waiting_share * f64::from(held_up)).min(1.0);
    if share_of_time >= NOTABLE_WAITING {
        let finding = Finding::Contention {
            share_of_time,
            threads,
            cpus: contention.cpus,
            cpus_of_others: contention.cpus_of_others,
            fewer_threads: Some(free_cpus(contention).max(1)).filter(|&free| free < threads),
        };
        return Some(Costly {
            cost: share_of_time,
            finding,
        });
    }
    let share_of_time = contention.stolen_share;
    (share_of_time >= NOTABLE_STEALING).then_some(Costly {
        cost: share_of_time,
        finding: Finding::StolenTime { share_of_time },
    })
}

//! What a server is doing now, from its answers to `/slots` and `/metrics`.

use std::time::Duration;

use tokenroof_llama::server::{Metrics, Slot};

/// Each part is `None` if the server does not offer it.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Since the first reading.
    pub time: Duration,
    pub slots: Option<Vec<Slot>>,
    pub metrics: Option<Metrics>,
}

/// A reading, with the speeds since the one before it.
#[derive(Clone, Debug)]
pub struct Polled {
    pub reading: Reading,
    /// One for each slot.
    pub slot_speeds: Vec<Option<f64>>,
    pub tokens_per_second: Option<f64>,
    pub prompt_tokens_per_second: Option<f64>,
}

impl Polled {
    pub fn new(reading: Reading, former: Option<&Reading>) -> Self {
        let seconds = former.map(|former| (reading.time - former.time).as_secs_f64());
        let rate = |amount: f64| Some(amount / seconds.filter(|&it| it > 0.0)?);
        let slot_rates = |count: fn(&Slot) -> Option<u64>| -> Vec<_> {
            let grown = |slot: &Slot| {
                let before = former?.slots.as_ref()?.iter().find(|it| it.id == slot.id)?;
                let known = count(before).filter(|_| before.task == slot.task);
                let now = count(slot).or(slot.task.is_none().then_some(0))?;
                rate(now.saturating_sub(known.unwrap_or(0)) as f64)
            };
            reading.slots.iter().flatten().map(grown).collect()
        };
        // Most builds add to their totals only as a request ends, so the slots' counts come first.
        let total = |rates: &[Option<f64>], count: fn(&Metrics) -> Option<f64>| {
            let of_slots = rates
                .iter()
                .copied()
                .sum::<Option<f64>>()
                .filter(|_| !rates.is_empty());
            of_slots.or_else(|| {
                let grown = count(reading.metrics.as_ref()?)? - count(former?.metrics.as_ref()?)?;
                rate(grown.max(0.0))
            })
        };
        let slot_speeds = slot_rates(|slot| slot.generated_tokens);
        Self {
            tokens_per_second: total(&slot_speeds, |it| Some(it.generated_tokens)),
            prompt_tokens_per_second: total(&slot_rates(|it| it.prompt_tokens), |it| {
                it.prompt_tokens
            }),
            slot_speeds,
            reading,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(seconds: u64, slots: [(i64, u64); 2]) -> Reading {
        let slot = |(id, (task, tokens))| Slot {
            id,
            task: Some(task),
            generated_tokens: Some(tokens),
            ..Slot::default()
        };
        Reading {
            time: Duration::from_secs(seconds),
            slots: Some((0..).zip(slots).map(slot).collect()),
            metrics: None,
        }
    }

    #[test]
    fn a_slot_with_a_new_task_counts_from_nothing() {
        let first = reading(1, [(5, 10), (6, 90)]);
        assert_eq!(Polled::new(first.clone(), None).tokens_per_second, None);
        let polled = Polled::new(reading(3, [(5, 30), (7, 4)]), Some(&first));
        assert_eq!(polled.slot_speeds, [Some(10.0), Some(2.0)]);
        assert_eq!(
            (polled.tokens_per_second, polled.prompt_tokens_per_second),
            (Some(12.0), None)
        );
    }
}

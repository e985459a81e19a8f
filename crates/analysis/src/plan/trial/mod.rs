//! Times candidate settings against an unchanged command, and picks only what won.
//!
//! A machine's speed drifts, so runs alternate and each is compared within its round. The best of
//! several looks better than it is, so those that pass a first screening start again from nothing.

mod candidates;
mod load;

pub use candidates::candidates;
pub use load::{Load, Order, made_up_text};
use serde::{Serialize, Serializer};
use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::flags::Knob;
use tokenroof_stats::{geometric_mean, median};
use tokenroof_trace::Phase;

use crate::diff::Profile;

/// A candidate whose first run is this slow gets no second.
const HOPELESS: f64 = 0.75;
/// The speed-up in screening that makes a finalist.
const PROMISING: f64 = 1.03;
/// The median speed-up that a winner needs, besides winning every round.
const WORTHWHILE: f64 = 1.05;
const MAX_FINALISTS: usize = 3;
const LIKE_ACCEPTANCE: f64 = 0.1;

/// One run's tokens and the seconds that they took, without its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Sample {
    pub prompt_tokens: f64,
    pub prompt_seconds: f64,
    pub generated_tokens: f64,
    pub generate_seconds: f64,
    /// For a server.
    pub waits: Option<Waits>,
}

/// What a server's clients measured, as means over their requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Waits {
    /// From sending the request.
    pub first_token_seconds: f64,
    pub longest_gap_seconds: f64,
    /// The longer of the two above.
    pub longest_silence_seconds: f64,
    pub whole_seconds: f64,
    pub acceptance: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub baseline: Entrant,
    pub candidates: Vec<Entrant>,
    /// An index into `candidates`.
    pub winner: Option<usize>,
    pub rounds: u32,
    /// The number of requests that each run of a server was sent.
    pub requests: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Entrant {
    pub settings: Vec<Setting>,
    pub command: Vec<String>,
    pub standing: Standing,
    /// Why its last run failed.
    pub failure: Option<Failure>,
    /// Such a candidate is timed, but never advised.
    pub changes_text: bool,
    /// Nor is one whose gain from drafting, or from less of it, may be the made-up text's.
    pub rests_on_text: bool,
    /// Over the unchanged command, one for each round of the last stage that it reached.
    pub speed_ups: Vec<f64>,
    /// Their median.
    pub speed_up: Option<f64>,
    pub samples: Vec<Sample>,
    /// Medians of `samples`.
    pub prompt_tokens_per_second: Option<f64>,
    pub tokens_per_second: Option<f64>,
    pub waits: Option<Waits>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Unchanged,
    Failed,
    /// Dropped in screening.
    NotFaster,
    /// Promising at first, but it lost a round or gained too little.
    NotConfirmed,
    Faster,
}

/// Why a run gave no timing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("it ended with {0}")]
    Ended(String),
    /// With what the command itself said of it.
    #[error("it ended with {0}, after \"{1}\"")]
    EndedSaying(String, String),
    #[error(
        "it had not ended after {0} s; limit it with -n and -no-cnv or --single-turn, or raise --time-limit"
    )]
    TimedOut(u64),
    #[error("it never called ggml's shared library; `tokenroof trace` says more")]
    Unreached,
    #[error("it processed no tokens; give it a prompt and -n")]
    NoTokens,
    #[error("it ended before it had done the same work")]
    LessWork,
    #[error("a request failed: {0}")]
    Refused(String),
    #[error(
        "it had not served the load after {0} s; choose a part with --from and --to, or raise --time-limit"
    )]
    Unserved(u64),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the unchanged command cannot be timed: {0}")]
pub struct NoBaseline(pub Failure);

impl Serialize for Failure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Runs a command. The inner error is the command's own failure, and the outer ends the trial.
pub type Runner<'a, E> = &'a mut dyn FnMut(&Entrant) -> Result<Result<Sample, Failure>, E>;

impl From<&Profile> for Sample {
    fn from(profile: &Profile) -> Self {
        let mut sample = Self::default();
        for (&phase, measured) in &profile.phases {
            let (tokens, seconds) = match phase {
                Phase::Generate => (&mut sample.generated_tokens, &mut sample.generate_seconds),
                _ => (&mut sample.prompt_tokens, &mut sample.prompt_seconds),
            };
            *tokens += measured.tokens();
            *seconds += measured.seconds();
        }
        sample
    }
}

impl Sample {
    /// For the tokens of `baseline`, since sampling may end a text sooner or later.
    fn speed_up_over(self, baseline: Self) -> Option<f64> {
        if let Some((own, other)) = self.waits.zip(baseline.waits) {
            let silence = other.longest_silence_seconds / own.longest_silence_seconds;
            return geometric_mean([silence, other.whole_seconds / own.whole_seconds]);
        }
        let prompt = self.prompt_seconds / self.prompt_tokens * baseline.prompt_tokens;
        let generation = self.generate_seconds / self.generated_tokens * baseline.generated_tokens;
        let part = |seconds, tokens: f64| if tokens > 0.0 { seconds } else { 0.0 };
        let seconds =
            part(prompt, baseline.prompt_tokens) + part(generation, baseline.generated_tokens);
        let speed_up = (baseline.prompt_seconds + baseline.generate_seconds) / seconds;
        speed_up.is_finite().then_some(speed_up)
    }
}

impl Entrant {
    fn new(command: &CommandLine, settings: Vec<Setting>, standing: Standing) -> Self {
        let sets_precision = |it: &Setting| matches!(it.knob, Knob::KeyType | Knob::ValueType);
        Self {
            command: command.changed(&settings).words,
            changes_text: settings.iter().any(sets_precision),
            settings,
            standing,
            ..Self::default()
        }
    }

    fn record(&mut self, sample: Sample) {
        self.samples.push(sample);
        let speed = |of: fn(&Sample) -> f64| {
            median(self.samples.iter().map(of).filter(|it| it.is_finite()))
        };
        self.prompt_tokens_per_second = speed(|it| it.prompt_tokens / it.prompt_seconds);
        self.tokens_per_second = speed(|it| it.generated_tokens / it.generate_seconds);
        let wait = |of: fn(Waits) -> Option<f64>| {
            median(self.samples.iter().filter_map(|it| of(it.waits?)))
        };
        let seconds = |of| wait(of).unwrap_or(0.0);
        self.waits = sample.waits.map(|_| Waits {
            first_token_seconds: seconds(|it| Some(it.first_token_seconds)),
            longest_gap_seconds: seconds(|it| Some(it.longest_gap_seconds)),
            longest_silence_seconds: seconds(|it| Some(it.longest_silence_seconds)),
            whole_seconds: seconds(|it| Some(it.whole_seconds)),
            acceptance: wait(|it| it.acceptance),
        });
    }

    fn sets_drafting(&self) -> bool {
        self.settings
            .iter()
            .any(|it| matches!(it.knob, Knob::Speculation | Knob::DraftTokens))
    }

    fn reaches(&self, speed_up: f64) -> bool {
        self.standing != Standing::Failed && self.speed_up.is_some_and(|own| own >= speed_up)
    }

    fn is_unbeaten(&self) -> bool {
        self.standing != Standing::Failed && self.speed_ups.iter().all(|&round| round > 1.0)
    }
}

impl Trial {
    pub fn run<E: From<NoBaseline>>(
        command: &CommandLine,
        candidates: Vec<Vec<Setting>>,
        rounds: u32,
        load: Option<&Load>,
        runner: Runner<E>,
    ) -> Result<Self, E> {
        let entrant = |settings| Entrant::new(command, settings, Standing::NotFaster);
        let mut trial = Self {
            baseline: Entrant::new(command, Vec::new(), Standing::Unchanged),
            candidates: candidates.into_iter().map(entrant).collect(),
            winner: None,
            rounds,
            requests: load.map(|load| load.orders.len()),
        };
        let mut field: Vec<_> = (0..trial.candidates.len()).collect();
        for (round, needed) in [(0, HOPELESS), (1, PROMISING)] {
            trial.round(&field, round, runner)?;
            field.retain(|&index| trial.candidates[index].reaches(needed));
        }
        trial.rank(&mut field);
        field.truncate(MAX_FINALISTS);
        for &index in &field {
            trial.candidates[index].standing = Standing::NotConfirmed;
            trial.candidates[index].speed_ups.clear();
        }
        for round in 0..rounds {
            trial.round(&field, round, runner)?;
            field.retain(|&index| trial.candidates[index].is_unbeaten());
        }
        field.retain(|&index| trial.candidates[index].reaches(WORTHWHILE));
        trial.rank(&mut field);
        for &index in &field {
            trial.candidates[index].standing = Standing::Faster;
        }
        // Less drafting that wins on a text which suits the draft as well as the users' wins on theirs.
        let acceptances = trial
            .baseline
            .waits
            .and_then(|it| it.acceptance)
            .zip(load.and_then(|it| it.acceptance));
        let suits_draft =
            acceptances.is_some_and(|(here, traced)| here + LIKE_ACCEPTANCE >= traced);
        for entrant in &mut trial.candidates {
            entrant.rests_on_text = entrant.sets_drafting() && !suits_draft;
        }
        field.retain(|&index| {
            !trial.candidates[index].changes_text && !trial.candidates[index].rests_on_text
        });
        trial.winner = field.first().copied();
        if let Some(settings) = trial.combination(&field) {
            let combined = Entrant::new(command, settings, Standing::NotConfirmed);
            trial.run_off(field[0], combined, runner)?;
        }
        Ok(trial)
    }

    /// To displace the winner, `challenger` must beat it as it beat the unchanged command.
    fn run_off<E: From<NoBaseline>>(
        &mut self,
        holder: usize,
        challenger: Entrant,
        runner: Runner<E>,
    ) -> Result<(), E> {
        let (as_confirmed, index) = (self.candidates[holder].clone(), self.candidates.len());
        self.candidates[holder].speed_ups.clear();
        self.candidates.push(challenger);
        for round in 0..self.rounds {
            self.round(&[holder, index], round, runner)?;
        }
        if self.candidates[index].is_unbeaten() && self.beats(index, holder) {
            self.candidates[index].standing = Standing::Faster;
            self.winner = Some(index);
        }
        self.candidates[holder] = as_confirmed;
        Ok(())
    }

    fn rank(&self, field: &mut [usize]) {
        let speed_up = |index: usize| self.candidates[index].speed_up.unwrap_or(0.0);
        field.sort_by(|&a, &b| speed_up(b).total_cmp(&speed_up(a)));
    }

    fn beats(&self, challenger: usize, holder: usize) -> bool {
        let [own, other] = [challenger, holder].map(|index| &self.candidates[index].speed_ups);
        let ratios = own.iter().zip(other).map(|(own, other)| own / other);
        ratios.clone().all(|ratio| ratio > 1.0) && median(ratios) >= Some(WORTHWHILE)
    }

    /// The winners together, leaving out one that sets what a better one has set.
    fn combination(&self, winners: &[usize]) -> Option<Vec<Setting>> {
        let (mut all, mut joined) = (Vec::<Setting>::new(), 0);
        for &index in winners {
            let settings = &self.candidates[index].settings;
            let is_set = |new: &Setting| all.iter().any(|old| old.knob == new.knob);
            if !settings.iter().any(is_set) {
                all.extend_from_slice(settings);
                joined += 1;
            }
        }
        (joined > 1).then_some(all)
    }

    /// The unchanged command runs in the middle, and every other round runs backwards.
    fn round<E: From<NoBaseline>>(
        &mut self,
        field: &[usize],
        round: u32,
        runner: Runner<E>,
    ) -> Result<(), E> {
        if field.is_empty() {
            return Ok(());
        }
        let mut order: Vec<_> = field.iter().copied().map(Some).collect();
        order.insert(order.len() / 2, None);
        if round % 2 == 1 {
            order.reverse();
        }
        let (mut baseline, mut results) = (Sample::default(), Vec::new());
        for index in order {
            if let Some(index) = index {
                results.push((index, runner(&self.candidates[index])?));
            } else {
                let outcome = runner(&self.baseline)?;
                baseline = outcome.map_err(NoBaseline)?;
                self.baseline.record(baseline);
            }
        }
        for (index, outcome) in results {
            let entrant = &mut self.candidates[index];
            let compared = outcome.and_then(|sample| {
                entrant.record(sample);
                sample.speed_up_over(baseline).ok_or(Failure::LessWork)
            });
            match compared {
                Ok(speed_up) => entrant.speed_ups.push(speed_up),
                Err(why) => (entrant.standing, entrant.failure) = (Standing::Failed, Some(why)),
            }
            entrant.speed_up = median(entrant.speed_ups.iter().copied());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;

//! The commands of a plan or a trial.

use serde_json::Value;
use tokenroof_analysis::plan::{Plan, Verdict};
use tokenroof_llama::command::Setting;
use tokenroof_units::size_argument;

use crate::shell;

/// What can be pasted. Each is `None` where there is nothing to say.
#[derive(Default)]
pub(super) struct Lines {
    pub(super) command_line: Option<String>,
    flags_line: Option<String>,
    environment_line: Option<String>,
}

impl Lines {
    pub(super) fn of(command: &[String], settings: &[Setting]) -> Self {
        if settings.is_empty() {
            return Self::default();
        }
        let assignments = settings.iter().map(|setting| {
            let (name, value) = setting.variable.as_ref()?;
            let is_of_name = |sign: char| sign.is_ascii_alphanumeric() || sign == '_';
            let assignment = format!("{name}={}", shell::quote(value));
            name.chars().all(is_of_name).then_some(assignment)
        });
        Self {
            command_line: (!command.is_empty()).then(|| shell::line(command)),
            flags_line: Some(shell::line(settings.iter().flat_map(Setting::words))),
            environment_line: Option::from_iter(assignments).map(|all: Vec<_>| all.join(" ")),
        }
    }

    pub(super) fn of_plan(plan: &Plan) -> Self {
        let advice = &plan.advice;
        if matches!(advice.verdict, Verdict::TooSmall { .. }) {
            return Self::default();
        }
        let mut lines = Self::of(&advice.command, &advice.settings);
        if matches!(advice.verdict, Verdict::Run { .. }) {
            let (ram, command) = (size_argument(plan.ram_bytes), shell::line(&advice.command));
            lines.command_line = Some(format!("tokenroof run --ram {ram} -- {command}"));
        }
        lines
    }

    pub(super) fn text(&self) -> String {
        let lines = [
            ("Command:    ", &self.command_line),
            ("Flags:      ", &self.flags_line),
            ("Environment:", &self.environment_line),
        ];
        let line = |(title, line): (_, &Option<_>)| Some(format!("  {title} {}\n", line.as_ref()?));
        lines.into_iter().filter_map(line).collect()
    }

    pub(super) fn add_to(self, advice: &mut Value, text: String) {
        advice["text"] = text.into();
        advice["command_line"] = self.command_line.into();
        advice["flags_line"] = self.flags_line.into();
        advice["environment_line"] = self.environment_line.into();
    }
}

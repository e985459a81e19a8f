//! The commands of a plan or a trial, in the user's own terms.

use serde_json::Value;
use tokenroof_analysis::plan::{Advice, Outcome, Verdict};
use tokenroof_llama::command::Setting;
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::hosts;
use tokenroof_units::size_argument;

use crate::shell;
use crate::text::for_terminal;

/// What can be pasted. Each is `None` where there is nothing to say.
#[derive(Default)]
pub(super) struct Lines {
    pub(super) command_line: Option<String>,
    flags_line: Option<String>,
    environment_line: Option<String>,
    /// Of a request to Ollama.
    options_line: Option<String>,
    modelfile: Option<String>,
    python_line: Option<String>,
}

impl Lines {
    pub(super) fn of(command: &[String], settings: &[Setting]) -> Self {
        if settings.is_empty() {
            return Self::default();
        }
        let assignments = settings.iter().map(|setting| {
            let (name, value) = setting.variable.as_ref()?;
            let is_of_name = |sign: char| sign.is_ascii_alphanumeric() || sign == '_';
            name.chars()
                .all(is_of_name)
                .then(|| assignment((name, value)))
        });
        Self {
            command_line: (!command.is_empty()).then(|| shell::line(command)),
            flags_line: Some(shell::line(settings.iter().flat_map(Setting::words))),
            environment_line: Option::from_iter(assignments).map(|all: Vec<_>| all.join(" ")),
            ..Self::default()
        }
    }

    pub(super) fn of_outcome(outcome: &Outcome) -> Self {
        let advice = &outcome.advice;
        let mut lines = match advice.dialect {
            _ if matches!(advice.verdict, Verdict::TooSmall { .. }) => Self::default(),
            Dialect::LlamaCpp => Self::of(&advice.command, &advice.settings),
            Dialect::Ollama => Self::for_ollama(advice),
            Dialect::Python => Self::for_python(advice),
        };
        if matches!(advice.verdict, Verdict::Run { .. }) {
            let command = match advice.dialect {
                Dialect::Ollama => "ollama serve".to_owned(),
                _ => shell::line(&advice.command),
            };
            let ram = size_argument(outcome.ram_bytes);
            lines.command_line = Some(format!("tokenroof run --ram {ram} -- {command}"));
        }
        lines
    }

    /// A row has its command even if only the file is new in it.
    pub(super) fn of_row(outcome: &Outcome) -> Self {
        let (advice, mut lines) = (&outcome.advice, Self::of_outcome(outcome));
        if advice.dialect == Dialect::LlamaCpp && matches!(advice.verdict, Verdict::Fits { .. }) {
            lines.command_line = Some(shell::line(&advice.command));
        }
        lines
    }

    fn for_ollama(advice: &Advice) -> Self {
        let options = hosts::ollama_options(&advice.settings);
        let entries = Vec::from_iter(
            options
                .iter()
                .map(|(name, value)| format!("\"{name}\": {value}")),
        );
        let parameters = options
            .iter()
            .map(|(name, value)| format!("\nPARAMETER {name} {value}"));
        let from = format!("FROM {}", for_terminal(&advice.model));
        let variables = hosts::ollama_variables(&advice.settings);
        let variables = Vec::from_iter(variables.into_iter().map(assignment));
        Self {
            options_line: (!options.is_empty()).then(|| format!("{{{}}}", entries.join(", "))),
            modelfile: (!options.is_empty()).then(|| from + &String::from_iter(parameters)),
            environment_line: (!variables.is_empty()).then(|| variables.join(" ")),
            ..Self::default()
        }
    }

    fn for_python(advice: &Advice) -> Self {
        let arguments = hosts::python_arguments(&advice.settings).join(", ");
        // Python reads a string of JSON's as it is meant.
        let path = Value::from(advice.model.as_str());
        Self {
            python_line: Some(format!("llama_cpp.Llama(model_path={path}, {arguments})")),
            ..Self::default()
        }
    }

    /// Each with its title and its key in JSON.
    fn each(&self) -> [(&str, &str, &Option<String>); 6] {
        [
            ("Command:", "command_line", &self.command_line),
            ("Flags:", "flags_line", &self.flags_line),
            ("Options:", "options_line", &self.options_line),
            ("Modelfile:", "modelfile", &self.modelfile),
            ("Python:", "python_line", &self.python_line),
            ("Environment:", "environment_line", &self.environment_line),
        ]
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        for (title, _, lines) in self.each() {
            let titles = [title].into_iter().chain(std::iter::repeat(""));
            for (title, line) in titles.zip(lines.iter().flat_map(|lines| lines.lines())) {
                text += &format!("  {title:12} {}\n", for_terminal(line));
            }
        }
        text
    }

    /// All that is needed, on one line.
    pub(super) fn brief(&self) -> Option<String> {
        let options = self
            .options_line
            .as_ref()
            .map(|options| match &self.environment_line {
                Some(variables) => {
                    format!("Ollama's options {options}, with {variables} for its server")
                }
                None => format!("Ollama's options {options}"),
            });
        let parts = [options, self.python_line.clone(), self.command_line.clone()];
        parts
            .into_iter()
            .flatten()
            .reduce(|settings, command| format!("{settings} under {command}"))
    }

    pub(super) fn add_to(&self, advice: &mut Value, text: String) {
        advice["text"] = text.into();
        for (_, key, line) in self.each() {
            advice[key] = line.clone().into();
        }
    }
}

fn assignment((name, value): (&str, &str)) -> String {
    format!("{name}={}", shell::quote(value))
}

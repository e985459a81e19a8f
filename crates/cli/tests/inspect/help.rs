//! `--help` and the shell completions.

use std::process::Command;

use crate::support::{Home, Run, assert_says};

fn commands(home: &Home) -> Vec<String> {
    let help = home.run("--help").succeeds().out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    // A description that wraps is indented further.
    let names = listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line[2..].split(' ').next());
    let names: Vec<_> = names
        .filter(|name| !matches!(*name, "" | "help"))
        .map(str::to_owned)
        .collect();
    assert!(names.len() >= 7, "{help}");
    names
}

#[test]
fn every_command_has_examples_that_use_its_own_options() {
    let home = Home::new();
    for name in commands(&home) {
        let help = home.run(&format!("{name} --help")).succeeds().out;
        let (options, examples) = help
            .split_once("Examples:")
            .unwrap_or_else(|| panic!("{name} has no examples"));
        let call = format!("tokenroof {name}");
        let calls: Vec<_> = examples
            .lines()
            .filter_map(|line| Some(line.split_once(&call)?.1))
            .collect();
        assert!(!calls.is_empty(), "no example calls {name}");
        for call in calls {
            let own = call
                .split([' ', '='])
                .take_while(|word| !matches!(*word, "--" | "|" | "&&"));
            for option in own.filter(|word| word.starts_with("--")) {
                assert!(
                    options.split([' ', '\n', '[']).any(|word| word == option),
                    "{name} has no {option}"
                );
            }
        }
    }
}

#[test]
fn each_shells_script_knows_every_command() {
    let home = Home::new();
    let names = commands(&home);
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = home.run(&format!("completions {shell}")).succeeds().out;
        assert_says(
            &script,
            &names
                .iter()
                .map(String::as_str)
                .chain(["kv-type"])
                .collect::<Vec<_>>(),
        );
    }
}

#[test]
#[ignore = "needs Bash; scripts/test runs it"]
fn bash_completes_commands_options_and_their_values() {
    let home = Home::new();
    let script = home.run("completions bash").succeeds().out;
    let home = home.file("script", script);
    for (typed, offered) in [
        ("insp", "inspect"),
        ("inspect --meta", "--metadata"),
        ("dump --format j", "json"),
    ] {
        let complete = format!(
            "source \"$0\"; COMP_WORDS=(tokenroof {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _tokenroof tokenroof \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD - 1]}}\"
             echo \"${{COMPREPLY[@]}}\""
        );
        let completed = Run::of(
            Command::new("bash")
                .args(["-c", &complete])
                .arg(home.path("script")),
        );
        assert_eq!(completed.succeeds().out.trim(), offered);
    }
}

//! Commands that can be pasted into a POSIX shell.

use crate::text::steers_terminal;

/// `word` as one argument, whatever it holds. A path from `~/` is left for the shell to complete.
pub fn quote(word: &str) -> String {
    if let Some(rest) = word.strip_prefix("~/") {
        return format!("~/{}", quote(rest));
    }
    if !word.contains(steers_terminal)
        && let Ok(quoted) = shlex::try_quote(word)
    {
        return quoted.into_owned();
    }
    // Plain quotes would let control characters reach the terminal.
    let escaped = word.chars().map(|sign| match sign {
        '\n' => r"\n".to_owned(),
        _ if steers_terminal(sign) || matches!(sign, '\'' | '\\' | '!') => {
            let bytes = sign.to_string().into_bytes();
            bytes.iter().map(|byte| format!(r"\{byte:03o}")).collect()
        }
        _ => sign.to_string(),
    });
    format!("$'{}'", escaped.collect::<String>())
}

pub fn line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words: Vec<_> = words.into_iter().map(|word| quote(word.as_ref())).collect();
    words.join(" ")
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::Command;

    #[test]
    fn only_a_leading_home_is_left_to_the_shell() {
        assert_eq!(super::line(["~/a b", "~me"]), "~/'a b' '~me'");
    }

    #[test]
    fn a_shell_reads_back_every_word() {
        let words = [
            "plain",
            "",
            "two words",
            "it's",
            "$(date) `date` $HOME",
            "a;b|c&d>e",
            "*",
            "~",
            "A=b",
            r"blk\.(0|1)\.",
            "line\nbreak's \\ !",
            "\x1b[2J7",
            "a\u{202e}b",
            "权重",
            "#",
        ];
        let line = super::line(words);
        assert!(!line.contains(super::steers_terminal));
        let script = format!(r"printf '%s\0' {line}");
        let output = Command::new("bash").args(["-c", &script]).output().unwrap();
        let echoed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(Vec::from_iter(echoed.split_terminator('\0')), words);
    }
}

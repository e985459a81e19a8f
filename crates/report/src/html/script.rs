//! Joins a page's JavaScript modules into one script, so that building needs no bundler.
//!
//! The modules end up in one scope, each after those that it imports. So they use only named
//! imports, and no two in a page declare the same name, which a browser refuses at once.

const UPLOT: &str = include_str!("../../page/vendor/uPlot.iife.min.js");

macro_rules! modules {
    ($($folder:literal: $($file:literal)*;)*) => {
        &[$($((
            concat!($folder, "/", $file, ".js"),
            include_str!(concat!("../../page/src/", $folder, "/", $file, ".js")),
        ),)*)*]
    };
}

const MODULES: &[(&str, &str)] = modules! {
    "charts": "columns" "explore" "plot" "points" "roofline" "span" "ticks" "tooltip" "waterfall";
    "devices": "cases" "data" "main" "ranks" "rooflines" "summary" "sweeps";
    "model": "families" "layout" "main" "map" "raster" "selection" "sizes" "tensors";
    "model_diff": "main";
    "plan": "budget" "curves" "main";
    "run_diff": "main";
    "trace": "experts" "heat" "lanes" "main" "offsets" "operators" "reads" "run" "shares"
        "slider" "steps" "summary" "timeline";
    "trial": "main";
    "ui": "bars" "commands" "controls" "data" "dom" "format" "numbers"
        "shell" "signal" "table" "theme";
};

pub(super) fn bundle(entry: &str) -> String {
    let mut script = UPLOT.replace('\r', "");
    append(entry, &mut Vec::new(), &mut script);
    script
}

fn append(path: &str, seen: &mut Vec<String>, script: &mut String) {
    if seen.iter().any(|known| known == path) {
        return;
    }
    seen.push(path.to_owned());
    let (_, source) = (MODULES.iter().find(|(known, _)| *known == path))
        .unwrap_or_else(|| panic!("page/src/{path} is not listed in MODULES"));
    let folder = path.split('/').next().unwrap_or_default();
    let mut body = String::new();
    let mut lines = source.lines();
    while let Some(line) = lines.next() {
        if !line.starts_with("import ") {
            body.extend([line, "\n"]);
            continue;
        }
        let mut statement = std::iter::once(line).chain(&mut lines);
        let import = statement.find_map(|line| line.strip_suffix("\";")?.rsplit('"').next());
        let import = import.expect("an import ends with a path in quotes");
        match import.strip_prefix("../") {
            Some(path) => append(path, seen, script),
            None => append(&import.replacen('.', folder, 1), seen, script),
        }
    }
    script.push_str(&format!("\n// {path}\n{body}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_together_use_exactly_the_listed_modules() {
        let mut used = Vec::new();
        for (entry, _) in MODULES
            .iter()
            .filter(|(path, _)| path.ends_with("/main.js"))
        {
            append(entry, &mut used, &mut String::new());
        }
        assert_eq!(used.len(), MODULES.len(), "only {used:?} are imported");
    }
}

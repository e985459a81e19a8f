//! What modules may name.

use std::collections::{BTreeMap, BTreeSet};

use crate::scan::{ItemPath, Modules};

/// The module that defines what `from` calls `path`, if it is in this crate.
fn home(modules: &Modules, from: &[String], path: &[String]) -> Option<ItemPath> {
    let mut module = from.to_vec();
    for (place, part) in path.iter().enumerate() {
        let child = [&module[..], std::slice::from_ref(part)].concat();
        let imported = modules.0.get(&module).and_then(|it| it.imports.get(part));
        match (part.as_str(), imported) {
            ("crate", _) => module.clear(),
            ("super", _) => drop(module.pop()),
            ("self", _) => {}
            _ if modules.0.contains_key(&child) => module = child,
            (_, Some(origin)) if origin[0] != *part => {
                return home(modules, &module, &[origin, &path[place + 1..]].concat());
            }
            _ => return (place > 0).then_some(module),
        }
    }
    Some(module)
}

/// Each import that lies on a circle of siblings. A module stands for all that is below it, and may
/// use what its parent defines.
fn circles(modules: &Modules) -> Vec<String> {
    let mut imports = BTreeMap::new();
    for (from, module) in &modules.0 {
        for path in &module.named {
            let Some(to) = home(modules, from, path) else {
                continue;
            };
            if let Some(level) = from.iter().zip(&to).position(|(a, b)| a != b) {
                let siblings = (from[..=level].join("::"), to[..=level].join("::"));
                let example = format!("{} uses {}", from.join("::"), path.join("::"));
                imports.entry(siblings).or_insert(example);
            }
        }
    }
    let leads = |start: &String, goal: &String| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(module) = open.pop() {
            let used = imports.keys().filter(|(from, _)| from == module);
            open.extend(used.map(|(_, to)| to).filter(|&to| seen.insert(to)));
        }
        seen.contains(goal)
    };
    let circular = imports.iter().filter(|((from, to), _)| leads(to, from));
    let describe = |((from, to), example): (&(_, _), _)| format!("{from} -> {to} ({example})");
    circular.map(describe).collect()
}

#[test]
fn modules_import_in_no_circle() {
    let mut found = String::new();
    for name in crate::crate_names() {
        for import in circles(&Modules::of_crate(&name)) {
            found += &format!("{name}: {import}\n");
        }
    }
    assert!(found.is_empty(), "these imports make circles:\n{found}");
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    let imports_on_circles = |last: &str| {
        let mut modules = Modules::default();
        modules.add(&["lib"], "pub use self::a::Thing as Renamed; struct Own;");
        modules.add(&["a", "mod"], "use crate::{b::{self, B}, Own};");
        modules.add(&["b"], "fn f() { format!(\"{}\", super::c::inner::g()); }");
        modules.add(&["c", "mod"], "");
        modules.add(&["c", "inner"], last);
        circles(&modules).len()
    };
    for closing in [
        "use crate::a::Thing;",
        "use crate::a::*;",
        "use crate::Renamed;",
        "type T = Vec<super::super::a::Thing>;",
        "mod inline { use super::super::super::a; }",
        "#[cfg(test)] use std::fs; use crate::a;",
    ] {
        assert_eq!(imports_on_circles(closing), 3, "{closing}");
    }
    for harmless in [
        "use crate::Own;",
        "use other::a::Thing;",
        "#[cfg(test)] mod tests { use crate::a; }",
    ] {
        assert_eq!(imports_on_circles(harmless), 0, "{harmless}");
    }
}

#[test]
fn only_the_command_line_prints_or_exits() {
    let forbidden = "print! println! eprint! eprintln! dbg! io::stdout io::stderr process::exit process::ExitCode";
    let uses = |name: &str| -> Vec<String> {
        let modules = Modules::of_crate(name).0.into_values();
        let paths = modules.flat_map(|module| module.named);
        let ends = paths.map(|path| path[path.len().saturating_sub(2)..].join("::"));
        ends.filter(|end| forbidden.split(' ').any(|word| word == end))
            .collect()
    };
    assert!(!uses("cli").is_empty());
    // The probe runs inside another program, whose stderr is all that it has.
    for name in crate::crate_names() {
        if !["cli", "probe"].contains(&name.as_str()) {
            assert_eq!(uses(&name), [""; 0], "in {name}");
        }
    }
}

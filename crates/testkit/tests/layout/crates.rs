//! What crates may depend on.

use std::process::Command;

use serde_json::Value;

/// Each crate in the order of the table in `docs/architecture.md`, with those that it may use.
fn table() -> Vec<(String, Vec<String>)> {
    let page = std::fs::read_to_string(crate::root().join("docs/architecture.md")).unwrap();
    let lines = page
        .lines()
        .skip_while(|line| !line.starts_with("| Crate "));
    let rows = lines.skip(2).take_while(|line| line.starts_with('|'));
    let names = |cell: &str| -> Vec<String> {
        let quoted = cell.split('`').skip(1).step_by(2);
        quoted.map(str::to_owned).collect()
    };
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').collect();
        (names(cells[1]).remove(0), names(cells[3]))
    };
    rows.map(row).collect()
}

/// The crates of ours that each crate's product code depends on.
fn dependencies() -> Vec<(String, Vec<String>)> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--no-deps", "--offline"])
        .current_dir(crate::root())
        .output();
    let metadata: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let folder = |package: &Value| match package["name"].as_str()? {
        "tokenroof" => Some("cli".to_owned()),
        name => name.strip_prefix("tokenroof-").map(str::to_owned),
    };
    let with_ours = |package: &Value| {
        let all = package["dependencies"].as_array().unwrap().iter();
        let used = all.filter(|dependency| dependency["kind"] != "dev");
        (folder(package).unwrap(), used.filter_map(folder).collect())
    };
    let packages = metadata["packages"].as_array().unwrap();
    packages.iter().map(with_ours).collect()
}

/// All that `name` may use, directly or through another crate.
fn allowed(table: &[(String, Vec<String>)], name: &str) -> Vec<String> {
    let place = table.iter().position(|row| row.0 == name);
    let place =
        place.unwrap_or_else(|| panic!("the table has no row for `{name}` where it is needed"));
    let direct = &table[place].1;
    let further = direct
        .iter()
        .flat_map(|used| allowed(&table[..place], used));
    further.chain(direct.clone()).collect()
}

#[test]
fn each_crate_uses_only_what_the_table_allows() {
    let (table, dependencies) = (table(), dependencies());
    assert_eq!(table.len(), dependencies.len());
    for (name, used) in dependencies {
        let allowed = allowed(&table, &name);
        for other in used {
            assert!(
                allowed.contains(&other),
                "`{name}` depends on `{other}`, against the table in docs/architecture.md"
            );
        }
    }
}

#[test]
fn what_reads_and_shows_figures_cannot_measure() {
    let table = table();
    for name in ["ops", "results", "trace", "analysis", "report"] {
        let allowed = allowed(&table, name);
        for measuring in ["bench", "machine", "kernels"].map(str::to_owned) {
            assert!(!allowed.contains(&measuring), "{name} reaches {measuring}");
        }
    }
}

//! Imports point one way.

use std::path::{Path, PathBuf};

use regex::Regex;

/// The modules of `src/`, lowest first. Each may use only those before it.
const LAYERS: [&str; 24] = [
    "text",
    "guard",
    "error",
    "notice",
    "batches",
    "print",
    "exec",
    "storage",
    "footer",
    "decode",
    "schema",
    "discover",
    "functions",
    "scan",
    "table",
    "optimizer",
    "resources",
    "audit",
    "write",
    "proto",
    "cluster",
    "settings",
    "sql",
    "cli",
];

/// The same for the parts of `src/scan/`.
const SCAN_LAYERS: [&str; 11] = [
    "input",
    "memory",
    "plan",
    "row_group",
    "statistics",
    "prune",
    "read",
    "audit",
    "source",
    "hints",
    "sorted",
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Fails unless each module in `folder` is one of `layers`, and names only lower ones after `prefix`.
fn check(folder: &str, prefix: &str, layers: &[&str]) {
    let reference = Regex::new(&format!(r"\b{prefix}::(\w+|\{{)")).unwrap();
    for entry in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = entry.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main", "mod"].contains(&name) {
            continue;
        }
        let own = layers
            .iter()
            .position(|layer| *layer == name)
            .unwrap_or_else(|| panic!("{name} has no layer"));
        for file in sources(&entry) {
            let text = std::fs::read_to_string(&file).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            for used in code.flat_map(|line| reference.captures_iter(line)) {
                // A name that the top re-exports could be from anywhere, so only the highest layer may use it.
                let layer =
                    layers.iter().position(|layer| *layer == &used[1]).unwrap_or(layers.len() - 1);
                assert!(
                    layer <= own,
                    "{} uses {}, which is not below it",
                    file.display(),
                    &used[0]
                );
            }
        }
    }
}

#[test]
fn modules_use_only_those_below_them() {
    check("src", "crate", &LAYERS);
    check("src/scan", "crate::scan", &SCAN_LAYERS);
}

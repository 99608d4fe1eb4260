//! The rules of the code's structure that the compiler does not check.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each module may use only those before it.
#[rustfmt::skip]
const ORDER: [&str; 17] = [
    "frame", "mcp", "detect", "policy", "engine", "session", "mux",
    "runtime", "store", "audit", "transport", "gateway", "report", "decide", "clients", "bench", "cli",
];
/// The modules before this one do no I/O.
const FIRST_WITH_EFFECTS: &str = "runtime";

fn rank(module: &str) -> Option<usize> {
    ORDER.iter().position(|known| *known == module)
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Each match of `pattern` in the code of a module, outside comments and tests, with its file.
fn matches_in(module: &str, pattern: &str) -> Vec<(PathBuf, String)> {
    let (pattern, mut found) = (Regex::new(pattern).unwrap(), Vec::new());
    let is_code = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "rs")
            && !path.iter().any(|part| part == "tests" || part == "tests.rs")
    };
    for path in files_under(&Path::new("src").join(module)).into_iter().filter(is_code) {
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = lines
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect::<Vec<_>>()
            .join("\n");
        found.extend(pattern.captures_iter(&code).map(|parts| {
            (path.clone(), parts.iter().flatten().last().unwrap().as_str().to_owned())
        }));
    }
    found
}

#[test]
fn every_module_has_its_place_in_the_order() {
    let folders = fs::read_dir("src")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir());
    let mut modules: Vec<String> =
        folders.map(|path| path.file_name().unwrap().to_string_lossy().into_owned()).collect();
    modules.sort_by_key(|module| rank(module));
    assert_eq!(modules, ORDER);
}

#[test]
fn imports_run_one_way() {
    let mut imports = 0;
    for module in ORDER {
        // A grouped import would hide its modules from this test, so it counts as unknown.
        for (file, imported) in matches_in(module, r"\bcrate::(\w+|\{)") {
            assert!(
                rank(&imported).is_some_and(|used| Some(used) <= rank(module)),
                "{} uses crate::{imported}",
                file.display()
            );
            imports += 1;
        }
    }
    assert!(imports > 0);
}

#[test]
fn the_core_does_no_io_and_reads_no_clock() {
    let effects = r"std::(fs|thread|process|env)\b|\btokio::|\brusqlite::|Tcp(Stream|Listener)|(Instant|SystemTime|Timestamp)::now\b|getrandom::|e?println!";
    assert!(!matches_in(FIRST_WITH_EFFECTS, effects).is_empty());
    for module in ORDER.into_iter().take_while(|module| *module != FIRST_WITH_EFFECTS) {
        assert_eq!(matches_in(module, effects), []);
    }
}

#[test]
fn only_the_runtime_is_unsafe_or_names_io_uring() {
    for module in ORDER {
        let forbids = fs::read_to_string(format!("src/{module}/mod.rs"))
            .unwrap()
            .contains("#![forbid(unsafe_code)]");
        let uses_the_ring = !matches_in(module, r"\b(tokio|io)_uring::").is_empty();
        assert_eq!(
            (forbids, uses_the_ring),
            (module != "runtime", module == "runtime"),
            "{module}"
        );
    }
}

#[test]
fn every_test_in_the_table_of_promises_exists() {
    let sources = ["src", "tests"].into_iter().flat_map(|folder| files_under(Path::new(folder)));
    let sources = sources.filter(|path| path.extension().is_some_and(|it| it == "rs"));
    let code: String = sources.map(|path| fs::read_to_string(path).unwrap()).collect();
    let table = fs::read_to_string("docs/promises.md").unwrap();
    let name = Regex::new(r"`([a-z]+(?:_[a-z0-9]+){3,})`").unwrap();
    let names: Vec<_> = name.captures_iter(&table).map(|found| found[1].to_owned()).collect();
    assert!(names.len() > 7);
    for name in names {
        assert!(code.contains(&format!("fn {name}()")), "there is no test {name}");
    }
}

#[test]
fn the_readme_says_which_platforms_were_tested_and_which_were_not() {
    let readme = fs::read_to_string("README.md").unwrap().replace("\n  ", " ");
    let platforms = readme.lines().find(|line| line.contains("tested on Linux")).unwrap();
    assert!(platforms.contains("macOS") && platforms.contains("Windows"), "{platforms}");
}

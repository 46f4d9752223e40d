// SPDX-License-Identifier: GPL-2.0

//! The module's imports point down, and never form a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// From the top.
const LAYERS: [&str; 7] = [
    "takeover",
    "frontends",
    "vfs",
    "stats",
    "pipe",
    "platform",
    "sys",
];

/// The folders of `sys`, from the top. Its single files are below them all.
const WRAPPERS: [&str; 6] = ["ftrace", "fs", "splice", "queue", "mm", "sync"];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../src")
}

/// The Rust files of the module at `path`.
fn files(path: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(path).into_iter().flatten();
    let children = children.map(|entry| entry.unwrap().path());
    let children = children.filter(|child| child.extension().is_some_and(|end| end == "rs"));
    let mut all = vec![path.with_extension("rs")];
    all.extend(children.flat_map(|child| files(&child.with_extension(""))));
    all
}

/// The text of `file` without its comments and strings.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().flat_map(|line| line.split("//").next());
    let code = lines.collect::<Vec<_>>().join("\n");
    code.split('"').step_by(2).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}

/// Each name in the statements of `file` that begin with one of `starts`.
fn names_after(file: &Path, starts: &[&str]) -> BTreeSet<String> {
    let code = code(file);
    let statements = starts.iter().flat_map(|start| code.split(start).skip(1));
    let names = statements.flat_map(|rest| words(rest.split(';').next().unwrap()));
    names.map(String::from).collect()
}

/// What `file` imports from the module for its own use, and not only to pass it on.
fn imports(file: &Path) -> BTreeSet<String> {
    names_after(file, &["\nuse crate::", "\nuse super::", "\nuse self::"])
}

/// The name of the module in `file`, and of each item that it shares.
fn exports(file: &Path) -> BTreeSet<String> {
    const KINDS: [&str; 7] = ["struct", "enum", "trait", "type", "fn", "const", "static"];
    let code = code(file);
    let items = code.lines().filter(|line| line.starts_with("pub"));
    let names = items.filter_map(|line| {
        let mut words = words(line).skip_while(|word| !KINDS.contains(word));
        words.find(|word| !KINDS.contains(word))
    });
    let module = file.file_stem().unwrap().to_str().unwrap();
    names.chain([module]).map(String::from).collect()
}

#[test]
fn no_import_points_up() {
    for (depth, layer) in LAYERS.into_iter().enumerate() {
        for file in files(&source().join(layer)) {
            let named = names_after(&file, &["crate::"]);
            let found = LAYERS[..depth].iter().find(|&&name| named.contains(name));
            assert_eq!(found, None, "{file:?} reaches outside its layer");
        }
    }
}

#[test]
fn the_pipe_reaches_the_kernel_only_through_its_platform() {
    for file in files(&source().join("pipe")) {
        let code = code(&file);
        let found = words(&code).find(|word| ["sys", "kernel", "backend"].contains(word));
        assert_eq!(found, None, "{file:?}");
    }
}

#[test]
fn the_wrappers_import_only_from_the_folders_below() {
    let sys = source().join("sys");
    for file in files(&sys) {
        let depth = (WRAPPERS.iter()).position(|it| files(&sys.join(it)).contains(&file));
        let (above, imports) = (&WRAPPERS[..depth.unwrap_or(WRAPPERS.len())], imports(&file));
        let found = above.iter().find(|&&name| imports.contains(name));
        assert_eq!(found, None, "{file:?}");
    }
}

#[test]
fn no_files_import_each_other() {
    for layer in LAYERS {
        let files = files(&source().join(layer));
        let links = |file: &PathBuf| (file.clone(), (imports(file), exports(file)));
        let mut left = BTreeMap::from_iter(files.iter().map(links));
        // A file's own name is also in the paths that lead to its folder.
        let uses = |left: &BTreeMap<PathBuf, (BTreeSet<_>, BTreeSet<_>)>, file: &PathBuf| {
            let mut others = left.iter().filter(|(other, _)| *other != file);
            others.any(|(other, (_, exports))| {
                let folder = other.with_extension("");
                let is_path = |name: &String| file.starts_with(&folder) && folder.ends_with(name);
                left[file]
                    .0
                    .intersection(exports)
                    .any(|name| !is_path(name))
            })
        };
        while let Some(leaf) = left.keys().find(|file| !uses(&left, file)) {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "a circle among {:?}", left.keys());
    }
}

//! The one rule for reusing finished work, in both formats: it runs again if what it read has changed.

use std::collections::{BTreeMap, HashSet};

use lockgate_record::{Files, RecordedStage};
use lockgate_sandbox::fs::{Look, Mounts};

use crate::exec::to_record;

/// The SHA-256 of each thing that a stage is handed: an input file by its name, or a flow's value by its address.
pub(crate) type InputHashes = BTreeMap<String, String>;

/// Why `stage` must run again, given the `inputs` that it would get and the `view` that it would see.
pub(crate) fn invalidation(
    stage: &RecordedStage,
    inputs: &InputHashes,
    view: &Mounts,
) -> Option<String> {
    let before = stage.inputs();
    let mut names = before.keys().chain(inputs.keys());
    if let Some(name) = names.find(|name| before.get(*name) != inputs.get(*name)) {
        return Some(format!("its input {name} is not as it was"));
    }
    let files = stage.files()?;
    let changed_file = stage.read_set().find(|(path, held)| !holds(view, path, *held));
    let path = (changed_file.map(|(path, _)| path.to_owned()))
        .or_else(|| changed_look(stage, files, view))
        .or_else(|| changed_presence(stage, files, view))?;
    Some(format!("{path} is not as it was"))
}

pub(crate) fn holds(view: &Mounts, path: &str, held: Option<&str>) -> bool {
    to_record(view.held(path)).as_deref() == held
}

/// What is at `path` now, in the terms of `stage`'s record.
fn look_as(stage: &RecordedStage, view: &Mounts, path: &str) -> Look {
    let look = view.look(path);
    if stage.saw_modes { look } else { look.without_mode() }
}

/// A path that `stage` asked about, where the shared directory itself has something else now.
pub(crate) fn changed_in_base<'a>(stage: &'a RecordedStage, view: &Mounts) -> Option<&'a str> {
    let mut looked = stage.files()?.looked.iter();
    looked
        .find(|(path, in_base)| look_as(stage, view, path).in_base != **in_base)
        .map(|(path, _)| &**path)
}

/// A path that was asked about, and that the directory or earlier work has left otherwise.
fn changed_look(stage: &RecordedStage, files: &Files, view: &Mounts) -> Option<String> {
    let has_changed = |(path, in_base): &(&String, &String)| {
        let (now, found) = (look_as(stage, view, path), files.found.get(*path));
        // A record with no `found` says only that the path had come or gone, which is judged apart.
        let is_unknown = found.is_none() && files.noticed.binary_search(path).is_ok();
        now.in_base != **in_base || !is_unknown && now.in_view.as_ref() != found
    };
    files.looked.iter().find(has_changed).map(|(path, _)| path.clone())
}

/// A path that earlier work had made or removed and now has not, or one that it now has in a listed folder.
fn changed_presence(stage: &RecordedStage, files: &Files, view: &Mounts) -> Option<String> {
    let noticed = files.noticed.iter().filter(|path| !path.starts_with("/input/"));
    if let Some(path) = noticed.clone().find(|path| !view.has_come_or_gone(path)) {
        return Some(path.clone());
    }
    let known: HashSet<&str> =
        noticed.map(String::as_str).chain(stage.read_set().map(|(path, _)| path)).collect();
    let mut listed = files.looked.keys().filter_map(|path| path.strip_suffix('/'));
    let has_news =
        |folder: &&str| view.come_or_gone_in(folder).iter().any(|path| !known.contains(&**path));
    listed.find(has_news).map(|folder| format!("{folder}/"))
}

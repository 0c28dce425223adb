//! The one rule for reusing finished work, in both formats: it runs again if what it read has changed.

use std::collections::{BTreeMap, HashSet};

use lockgate_record::{FileAccess, PathState, RecordedStage};
use lockgate_sandbox::fs::{ALL_BELOW, Look, Mounts, PathSummary};

use crate::files::to_record;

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
    let changed_file = stage.read_set().find(|(path, held)| !holds(view, path, held));
    let path = (changed_file.map(|(path, _)| path.to_owned()))
        .or_else(|| changed_look(stage, files, view))
        .or_else(|| changed_presence(stage, files, view))?;
    Some(match path.strip_suffix(ALL_BELOW) {
        Some(slot) => format!("it ran a native program, and {slot} is not as it was"),
        None => format!("{path} is not as it was"),
    })
}

/// Whether `view` has `state` at `path`, where `None` means that nothing is there.
pub(crate) fn holds(view: &Mounts, path: &str, state: &Option<PathState>) -> bool {
    to_record(view.content_at(path)) == *state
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
        .find(|(path, in_lower)| {
            look_as(stage, view, path).in_lower != PathSummary::from(in_lower.as_str())
        })
        .map(|(path, _)| &**path)
}

/// A path that was asked about, and that the directory or earlier work has left otherwise.
fn changed_look(stage: &RecordedStage, files: &FileAccess, view: &Mounts) -> Option<String> {
    let has_changed = |(path, in_lower): &(&String, &String)| {
        let now = look_as(stage, view, path);
        let found = files.found.get(*path).map(|found| PathSummary::from(found.as_str()));
        // A record with no `found` says only that the path had come or gone, which is judged apart.
        let is_unknown = found.is_none() && files.noticed.binary_search(path).is_ok();
        now.in_lower != PathSummary::from(in_lower.as_str()) || !is_unknown && now.in_view != found
    };
    files.looked.iter().find(has_changed).map(|(path, _)| path.clone())
}

/// A path that earlier work had made or removed and now has not, or one that it now has in a listed folder.
fn changed_presence(stage: &RecordedStage, files: &FileAccess, view: &Mounts) -> Option<String> {
    let noticed = files.noticed.iter().filter(|path| !path.starts_with("/input/"));
    if let Some(path) = noticed.clone().find(|path| !view.has_come_or_gone(path)) {
        return Some(path.clone());
    }
    let known: HashSet<&str> =
        noticed.map(String::as_str).chain(stage.read_set().map(|(path, _)| path)).collect();
    let folders = files.looked.keys().filter(|path| !path.ends_with(ALL_BELOW));
    let mut listed = folders.filter_map(|path| path.strip_suffix('/'));
    let has_news =
        |folder: &&str| view.come_or_gone_in(folder).iter().any(|path| !known.contains(&**path));
    listed.find(has_news).map(|folder| format!("{folder}/"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lockgate_record::{Entry, RecordedStage, sha256_of};
    use lockgate_sandbox::fs::{DiskQuota, File, Mounts, Overlay};
    use serde_json::{Value, json};

    use super::{InputHashes, invalidation};
    use crate::files::lasting_mounts;

    /// A stage that was handed `request.txt` with the hash `r1`, and whose `files` event has `fields`.
    fn stage(fields: Value) -> RecordedStage {
        let request =
            json!({ "name": "request.txt", "path": "request.txt", "sha256": "r1", "bytes": 2 });
        let evidence = json!({ "name": "bot-resume-prior-failure.json", "path": "e", "sha256": "e1", "bytes": 2 });
        let start = json!({
            "event": "stage_start", "order": 1, "received": [request, evidence],
            "options": [], "slots": {}, "skills": [],
        });
        let mut files = json!({ "event": "files", "read": [], "changed": [] });
        files.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
        let entries = [start, files].map(|mut line| {
            line["ts"] = "2026-01-01T00:00:00Z".into();
            line["stage"] = "01-work".into();
            line["retry"] = 1.into();
            serde_json::from_value::<Entry>(line).unwrap()
        });
        RecordedStage {
            run_folder: "run".into(),
            lineage: Vec::new(),
            at: entries[0].at.clone().unwrap(),
            origin: "run".into(),
            is_called: false,
            order: [1, 2],
            entries: entries.into(),
            saw_modes: true,
        }
    }

    /// A view of an empty directory, to which earlier work has added `files`.
    fn view(files: &[(&str, &str)]) -> Mounts {
        let disk = DiskQuota::new("unused".as_ref(), u64::MAX, Arc::default());
        let view = Overlay::empty(&disk);
        for (path, text) in files {
            view.add(path, &File::from_bytes(text.as_bytes().into())).unwrap();
        }
        lasting_mounts(&view, &[], &Overlay::empty(&disk), Arc::default())
    }

    fn hash(text: &str) -> String {
        sha256_of(text.as_bytes()).unwrap()
    }

    fn inputs(pairs: &[(&str, &str)]) -> InputHashes {
        pairs.iter().map(|(name, hash)| (name.to_string(), hash.to_string())).collect()
    }

    /// Why the stage with these `files` fields runs again on the same request, in a view of `now`.
    fn why(fields: Value, now: &[(&str, &str)]) -> Option<String> {
        invalidation(&stage(fields), &inputs(&[("request.txt", "r1")]), &view(now))
    }

    fn changed(path: &str) -> Option<String> {
        Some(format!("{path} is not as it was"))
    }

    #[test]
    fn an_input_that_changes_comes_or_goes_invalidates_but_word_of_a_failure_does_not() {
        let judge = |now| invalidation(&stage(json!({})), &inputs(now), &view(&[]));
        assert_eq!(judge(&[("request.txt", "r1")]), None);
        assert_eq!(judge(&[("request.txt", "r2")]), changed("its input request.txt"));
        assert_eq!(judge(&[]), changed("its input request.txt"));
        assert_eq!(
            judge(&[("request.txt", "r1"), ("more.txt", "m")]),
            changed("its input more.txt")
        );
    }

    #[test]
    fn only_a_file_that_was_read_counts() {
        let read = json!({ "read": [{ "path": "/workspace/a", "sha256": hash("one") }] });
        assert_eq!(why(read.clone(), &[("a", "one"), ("b", "new")]), None);
        assert_eq!(why(read.clone(), &[("a", "two")]), changed("/workspace/a"));
        assert_eq!(why(read, &[]), changed("/workspace/a"));
    }

    #[test]
    fn a_write_stands_only_on_what_it_replaced() {
        let wrote = |before: Value| json!({ "changed": [{ "path": "/workspace/a", "before": before, "after": hash("new") }] });
        assert_eq!(why(wrote(hash("old").into()), &[("a", "old")]), None);
        assert_eq!(why(wrote(hash("old").into()), &[("a", "new")]), changed("/workspace/a"));
        assert_eq!(why(wrote(Value::Null), &[]), None);
        assert_eq!(why(wrote(Value::Null), &[("a", "old")]), changed("/workspace/a"));
        assert_eq!(why(wrote("folder".into()), &[("a/b", "")]), None);
        assert_eq!(why(wrote("folder".into()), &[("a", "")]), changed("/workspace/a"));
    }

    #[test]
    fn a_stage_s_own_copy_of_its_inputs_is_not_compared() {
        let read = json!({ "read": [{ "path": "/input/request.txt", "sha256": hash("go") }] });
        assert_eq!(why(read, &[]), None);
    }

    #[test]
    fn a_path_that_was_found_missing_must_still_be_missing() {
        let looked = json!({ "looked": { "/workspace/a": "nothing" } });
        assert_eq!(why(looked.clone(), &[("b", "")]), None);
        assert_eq!(why(looked, &[("a", "")]), changed("/workspace/a"));
    }

    #[test]
    fn a_file_that_earlier_work_had_made_must_still_be_made() {
        let noticed = json!({ "noticed": ["/workspace/a"] });
        assert_eq!(why(noticed.clone(), &[("a", "")]), None);
        assert_eq!(why(noticed, &[]), changed("/workspace/a"));
    }

    #[test]
    fn a_listed_folder_must_have_gained_no_name() {
        let listing = view(&[]).look("/workspace/").in_lower.to_string();
        let listed = json!({ "looked": { "/workspace/": listing } });
        assert_eq!(why(listed.clone(), &[]), None);
        assert_eq!(why(listed, &[("a", "")]), changed("/workspace/"));
    }
}

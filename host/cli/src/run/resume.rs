//! `run resume`.

use lockgate_record::{HostPaths, Run};

/// The command that resumes `run`, with the directories and the grants that it had.
pub fn resume_command(run: &Run) -> String {
    let mut words: Vec<String> = ["lockgate", "run", "resume", &run.id].map(Into::into).into();
    if let Ok(Some(HostPaths { workspace, slots, .. })) = HostPaths::of(&run.folder) {
        let paths = workspace.map(|path| ("in".into(), path)).into_iter().chain(slots);
        words.extend(paths.flat_map(|(name, path)| [format!("--{name}"), path]));
    }
    words.extend(
        run.summary.grants.iter().flat_map(|grant| [grant.flag.clone(), grant.value.clone()]),
    );
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

//! What `run show` says of a failure, and the commands that it suggests.

use std::path::{Path, PathBuf};

use lockgate_record::{
    CheckKind, CheckRun, CheckSource, HostPaths, Run, RunState, RunTree, open_in,
};
use lockgate_runtime::Home;

use super::read::MAX_SHOWN_BYTES;
use super::resume::resume_command;
use crate::describe::diagnosis::diagnosis;
use crate::text::{self, indented, one_line};

pub fn failure(run: &Run, tree: &RunTree) -> Option<String> {
    let (heading, reason) = diagnosis(run, tree)?;
    Some(format!("{}\n{}", one_line(&heading), indented(reason)).trim_end().into())
}

pub fn next_commands(run: &Run, tree: &RunTree, home: &Home) -> String {
    // A run that is not in the home goes by its directory.
    let name = if home.holds(run) { run.id.clone() } else { short(&run.folder) };
    let failed =
        tree.failed_visit().and_then(|(tree, visit)| Some((tree, tree.failed_check(visit)?)));
    let host = home.host_paths_of(run);
    let can_resume = run.state != RunState::Running && run.summary.output.is_none();
    let commands = [
        (
            "To read all it said:",
            failed.as_ref().and_then(|(tree, check)| read_rest(run, &name, tree, check)),
        ),
        (
            "To try the gate:",
            failed.as_ref().and_then(|(tree, check)| try_gate(run, host, tree, check)),
        ),
        ("To resume:", resume_command(run, home).filter(|_| can_resume)),
        ("To see everything:", command(&["lockgate", "run", "report", &name])),
    ];
    text::table(commands.into_iter().filter_map(|(label, command)| Some([label.into(), command?])))
}

/// The command that prints the check's whole output, if there is more of it than the run's reason.
fn read_rest(run: &Run, name: &str, tree: &RunTree, check: &CheckRun) -> Option<String> {
    let child = tree.path();
    let size =
        open_in(&run.folder, child.join(check.capture).to_str()?).ok()?.metadata().ok()?.len();
    run.summary.ending.as_ref()?.reason.as_ref().filter(|reason| (reason.len() as u64) < size)?;
    let kind = check.source.kind_name();
    let file = check.source.file_name();
    let stage = check.at.identity();
    let retry = check.at.retry.to_string();
    let mut argv =
        vec!["lockgate", "run", "check", name, &kind, "--stage", &stage, "--retry", &retry];
    if let Some(file) = &file {
        argv.extend(["--file", file]);
    }
    if !tree.lineage.is_empty() {
        argv.extend(["--child", child.to_str()?]);
    }
    // `--raw` is added only where it is needed, since it lets control characters through.
    argv.extend((size > MAX_SHOWN_BYTES).then_some("--raw"));
    command(&argv)
}

/// The command that tries a gate on the output that it rejected. It names the author's own copy of
/// the gate, if that is still there.
fn try_gate(
    run: &Run,
    host: Option<HostPaths>,
    tree: &RunTree,
    check: &CheckRun,
) -> Option<String> {
    let CheckSource::Check { kind: CheckKind::Gate, file: Some(file) } = check.source else {
        return None;
    };
    let output = &tree.summary.stage(check.at)?.output.as_ref()?.output;

    let own = host.as_ref().map(|host| Path::new(&host.assembly).join(file));
    let gate =
        own.filter(|own| own.is_file()).unwrap_or_else(|| run.folder.join("assembly").join(file));
    let output = run.folder.join(tree.path()).join(&output.path);
    let mut argv =
        vec!["lockgate".into(), "gate".into(), "try".into(), short(&gate), short(&output)];
    let flags = host.into_iter().flat_map(HostPaths::flags);
    argv.extend(flags.flat_map(|(flag, path)| [flag, short(path.as_ref())]));
    command(&argv.iter().map(String::as_str).collect::<Vec<_>>())
}

fn command(argv: &[&str]) -> Option<String> {
    shlex::try_join(argv.iter().copied()).ok()
}

/// `path` relative to the current directory, if it is inside that, and otherwise as it is.
fn short(path: &Path) -> String {
    let inside = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    inside.map_or(path.into(), |rest| PathBuf::from(".").join(rest)).display().to_string()
}

//! Why a run failed, and the commands to try next.

use std::path::{Path, PathBuf};

use lockgate_record::{HostPaths, Run, RunState, open_in};
use lockgate_runtime::Home;

use crate::commands::run::read::MAX_SHOWN_BYTES;
use crate::commands::run::resume::resume_command;
use crate::outline::{Objector, Trace, diagnosis, objector};
use crate::text::{self, indented, one_line};

pub fn failure(run: &Run, trace: &Trace) -> Option<String> {
    let (heading, reason) = diagnosis(run, trace)?;
    Some(format!("{}\n{}", one_line(&heading), indented(reason)).trim_end().into())
}

pub fn next_commands(run: &Run, trace: &Trace, home: &Home) -> String {
    // A run that is not in the home goes by its directory.
    let name = if home.holds(run) { run.id.clone() } else { short(&run.folder) };
    let culprit = trace.culprit().and_then(|(trace, visit)| Some((trace, objector(trace, visit)?)));
    let host = home.host_paths_of(run);
    let can_resume = run.state != RunState::Running && run.summary.output.is_none();
    let commands = [
        (
            "To read all it said:",
            culprit.as_ref().and_then(|(trace, by)| read_rest(run, &name, trace, by)),
        ),
        (
            "To try the gate:",
            culprit.as_ref().and_then(|(trace, by)| try_gate(run, host, trace, by)),
        ),
        ("To resume:", resume_command(run, home).filter(|_| can_resume)),
        ("To see everything:", command(&["lockgate", "run", "report", &name])),
    ];
    text::table(commands.into_iter().filter_map(|(label, command)| Some([label.into(), command?])))
}

/// Only if there is more to read than the run's reason.
fn read_rest(run: &Run, name: &str, trace: &Trace, by: &Objector) -> Option<String> {
    let capture = trace.path.join(by.capture);
    let size = open_in(&run.folder, capture.to_str()?).ok()?.metadata().ok()?.len();
    run.summary.ending.as_ref()?.reason.as_ref().filter(|reason| (reason.len() as u64) < size)?;
    let (stage, retry) = (by.at.identity(), by.at.retry.to_string());
    let mut argv =
        vec!["lockgate", "run", "check", name, by.kind, "--stage", &stage, "--retry", &retry];
    argv.extend(
        by.file.into_iter().flat_map(|file| ["--file", file.rsplit('/').next().unwrap_or(file)]),
    );
    argv.extend(
        trace
            .path
            .to_str()
            .filter(|path| !path.is_empty())
            .into_iter()
            .flat_map(|path| ["--child", path]),
    );
    // Only where it is needed, since it lets control characters through.
    argv.extend((size > MAX_SHOWN_BYTES).then_some("--raw"));
    command(&argv)
}

/// On the output that it turned down. The gate is the author's own copy, if that is still there.
fn try_gate(run: &Run, host: Option<HostPaths>, trace: &Trace, by: &Objector) -> Option<String> {
    let file = by.file.filter(|_| by.kind == "gate")?;
    let output = &trace.summary.stage(by.at)?.output.as_ref()?.output;

    let own = host.as_ref().map(|host| Path::new(&host.assembly).join(file));
    let gate =
        own.filter(|own| own.is_file()).unwrap_or_else(|| run.folder.join("assembly").join(file));
    let output = run.folder.join(&trace.path).join(&output.path);
    let mut argv =
        vec!["lockgate".into(), "gate".into(), "try".into(), short(&gate), short(&output)];
    let flags = host.into_iter().flat_map(HostPaths::flags);
    argv.extend(flags.flat_map(|(flag, path)| [flag, short(path.as_ref())]));
    command(&argv.iter().map(String::as_str).collect::<Vec<_>>())
}

fn command(argv: &[&str]) -> Option<String> {
    shlex::try_join(argv.iter().copied()).ok()
}

/// From the current directory, if it is inside that.
fn short(path: &Path) -> String {
    let inside = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    inside.map_or(path.into(), |rest| PathBuf::from(".").join(rest)).display().to_string()
}

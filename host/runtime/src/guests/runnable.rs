//! Which of a workflow's programs can run here, as far as can be told without compiling them.

use std::collections::BTreeMap;

use lockgate_assembly::{Job, Program, ProgramKind, Stage};
use lockgate_home::{PluginKind, Plugins};
use lockgate_source::{Code, Diagnostic};

/// The programs that the format allows but that are of a kind that does not run here.
pub fn unrunnable_programs(job: &Job, plugins: &Plugins) -> Vec<Diagnostic> {
    programs(job).filter_map(|program| unrunnable(program, plugins)).collect()
}

pub(crate) fn unrunnable(program: &Program, plugins: &Plugins) -> Option<Diagnostic> {
    Some(not_runnable(program, why_unrunnable(program, plugins)?))
}

pub(crate) fn why_unrunnable(program: &Program, plugins: &Plugins) -> Option<String> {
    match &program.kind {
        ProgramKind::Native => Some(
            "It is a native program, and those do not run in the sandbox. \
             Build it for wasm32-wasip2, or write it as a shell script."
                .into(),
        ),
        ProgramKind::Script { interpreter, .. }
            if !plugins.has(interpreter, PluginKind::Interpreter) =>
        {
            let advice = match interpreter.as_str() {
                "python3" | "python" => "Or build and add one:\nlockgate plugin install python3",
                name if name.starts_with("python") => {
                    "Or name `python3` in the shebang, and add that:\nlockgate plugin install python3"
                }
                _ => {
                    "Or write it for sh or bash, build it as a .wasm file, or add one with `lockgate plugin add`."
                }
            };
            let flag =
                format!("--allow-exec {}", shlex::try_quote(interpreter).unwrap_or_default());
            Some(format!(
                "The sandbox has no interpreter `{interpreter}`. To run this machine's, confined, add {flag}. {advice}"
            ))
        }
        _ => None,
    }
}

/// The programs that the job can reach, each once.
pub(crate) fn programs(job: &Job) -> impl Iterator<Item = &Program> {
    let programs = job.reachable().filter_map(|(node, _)| node.stage()).flat_map(Stage::programs);
    programs.map(|program| (&program.path, program)).collect::<BTreeMap<_, _>>().into_values()
}

pub(super) fn not_runnable(program: &Program, sentence: String) -> Diagnostic {
    Diagnostic::new(Code::NotRunnable, &program.path, sentence)
}

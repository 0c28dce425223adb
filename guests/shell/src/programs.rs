//! Commands that the host runs: utilities, interpreters, `.wasm` files and granted native commands.
//! Those that are missing are here too.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use bashkit::{
    Bash, BashBuilder, Builtin, BuiltinContext, BuiltinSideEffect, CommandResolver, ExecResult,
    async_trait, gap, held,
};
use lockgate_sdk::programs::subprocesses::{self, Options, StdinUse};
use lockgate_sdk::programs::{self, Command, Finished, native_programs};

use crate::fault::{CANNOT_RUN, NOT_FOUND, is_script, refusal, stop};
use crate::fs::report_refused;
use crate::utilities::{self, Utility};

/// Well under what one call can hand the host.
const PIECE_BYTES: usize = 8 << 20;

/// The exit code of a command that `timeout` stopped.
const TIMED_OUT: i32 = 124;

/// Bash's reserved words, and what scripts try in case they are run by zsh or dash.
const NO_PROGRAMS: &str = "case do done elif else esac fi for function if in select then until while \
    autoload chdir emulate setopt unsetopt zmodload zstyle";

/// Where a project keeps the programs of its dependencies.
const INSTALLED_IN: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];

/// Gives the shell what the host lets this guest run.
pub fn add(mut builder: BashBuilder) -> BashBuilder {
    let (interpreters, native) = (programs::interpreters(), programs::native_commands());
    // So that `command -v cargo` succeeds when `cargo test` is granted.
    for name in native.iter().filter_map(|words| words.first()).filter(|name| !name.contains('/')) {
        if !interpreters.contains(name) && !own_commands().contains(name) {
            builder = builder.builtin(name, Box::new(Missing(name.clone())));
        }
    }
    for utility in utilities::ALL.iter().filter(|utility| !utility.is_ever_built_in()) {
        builder = builder.builtin(utility.name, Box::new(Program::Utility(utility)));
    }
    let granted = native_programs::granted();
    for name in interpreters.into_iter().chain(granted.iter().cloned()) {
        if name.contains('/') {
            continue;
        }
        builder = builder.builtin(name.clone(), Box::new(Program::Other(name)));
    }
    builder.command_resolver(Arc::new(Resolver { native, granted }))
}

fn own_commands() -> Vec<String> {
    crate::commands::add(Bash::builder()).build().builtin_names()
}

struct Resolver {
    /// The exact command lines that run unconfined.
    native: Vec<Vec<String>>,
    /// The programs that run confined, with any arguments.
    granted: Vec<String>,
}

impl CommandResolver for Resolver {
    /// The patched bashkit asks about each command line, as words that each follow a NUL; then
    /// about a program's absolute path, or a name that it found nowhere.
    fn resolve(&self, question: &str) -> Option<Arc<dyn Builtin>> {
        if let Some(line) = question.strip_prefix('\0') {
            return Some(Arc::new(self.program_for(line)?));
        }
        let name = question.to_string();
        let file_name = question.rsplit('/').next().unwrap_or_default();
        let is_granted = self.granted.iter().any(|granted| granted == file_name);
        let granted = || -> Arc<dyn Builtin> { Arc::new(Program::Other(file_name.into())) };
        // The shell cannot see these folders, and they are where the host finds the program.
        let folder = Path::new(question).with_file_name("");
        if is_granted && INSTALLED_IN.iter().any(|end| folder.ends_with(end)) {
            return Some(granted());
        }
        match start_of(Path::new(question)) {
            None if is_granted => Some(granted()),
            Some(start) if start.starts_with(b"\0asm") => Some(Arc::new(Program::Other(name))),
            Some(start) if !start.contains(&0) => None,
            None if !may_be_installed(question) => None,
            _ => Some(Arc::new(Missing(name))),
        }
    }
}

impl Resolver {
    fn program_for(&self, line: &str) -> Option<Program> {
        if let Some(words) = self.native.iter().find(|words| line.split('\0').eq(words.iter())) {
            return Some(Program::Other(words[0].clone()));
        }
        let mut words = line.split('\0');
        let name = words.next()?;
        if self.granted.iter().any(|granted| granted == name) {
            return Some(Program::Other(name.into()));
        }
        let utility = utilities::named(name).filter(|it| it.is_ever_built_in())?;
        let is_built_in = utility.is_built_in_for(&words.collect::<Vec<_>>());
        (!is_built_in).then_some(Program::Utility(utility))
    }
}

/// A word such as `42` or `a=b` is missing on every machine, so bash's own answer holds for it.
pub fn may_be_installed(name: &str) -> bool {
    if NO_PROGRAMS.split(' ').any(|word| word == name) {
        return false;
    }
    let is_plain = |c: char| c.is_alphanumeric() || "+-._".contains(c);
    name.contains('/')
        || name.chars().all(is_plain)
            && name.contains(char::is_alphabetic)
            && !name.starts_with('-')
}

/// Enough of a file to tell a script from a binary.
fn start_of(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path.is_absolute().then_some(path)?).ok()?.take(80).read_to_end(&mut start).ok()?;
    Some(start)
}

/// A command that the host runs.
enum Program {
    Utility(&'static Utility),
    Other(String),
}

impl Program {
    fn name(&self) -> &str {
        match self {
            Self::Utility(utility) => utility.name,
            Self::Other(name) => name,
        }
    }

    fn may_read_stdin(&self, arguments: &[String]) -> bool {
        match self {
            Self::Utility(utility) => utility.may_read_stdin(arguments),
            Self::Other(_) => true,
        }
    }

    /// Hands the host its stdin, and each `<(...)` or other descriptor that its arguments name.
    async fn add_inputs(&self, context: &BuiltinContext<'_>) {
        if self.may_read_stdin(context.args) {
            add_input("/dev/stdin", context.stdin.map_or(&[], |stdin| stdin.as_bytes()));
        }
        for path in descriptors_in(context.args) {
            if let Ok(bytes) = context.fs.read_file(Path::new(&path)).await {
                add_input(&path, &bytes);
            }
        }
    }

    fn environment(&self, context: &BuiltinContext<'_>) -> Vec<(String, String)> {
        let mut env = context.env.clone();
        let needs_folder = match self {
            Self::Utility(utility) if context.has_cleared_env() => {
                utility.needs_folder(context.args, context.cwd)
            }
            Self::Utility(_) => {
                add_usual_variables(&mut env, context.variables);
                true
            }
            Self::Other(_) => true,
        };
        if needs_folder {
            env.insert("PWD".into(), context.cwd.to_string_lossy().into_owned());
        }
        let mut env: Vec<(String, String)> = env.into_iter().collect();
        env.sort();
        env
    }
}

fn is_c_locale(context: &BuiltinContext<'_>) -> bool {
    let named = ["LC_ALL", "LC_CTYPE", "LANG"].map(|name| context.env.get(name));
    match named.into_iter().flatten().find(|locale| !locale.is_empty()) {
        Some(locale) => locale == "C" || locale == "POSIX",
        None => context.has_cleared_env(),
    }
}

/// The paths of the descriptors past stderr that `arguments` name.
fn descriptors_in(arguments: &[String]) -> BTreeSet<String> {
    (arguments.iter())
        .filter_map(|word| word.rsplit_once("/dev/fd/")?.1.parse().ok())
        .filter(|number: &u16| *number > 2)
        .map(|number| format!("/dev/fd/{number}"))
        .collect()
}

/// What a real shell would have been given, and would pass on.
fn add_usual_variables(env: &mut HashMap<String, String>, variables: &HashMap<String, String>) {
    env.entry("LANG".into()).or_insert("C.UTF-8".into());
    for name in ["HOME", "PATH", "USER"] {
        if let Some(value) = variables.get(name) {
            env.entry(name.into()).or_insert(value.clone());
        }
    }
}

fn add_input(path: &str, bytes: &[u8]) {
    if bytes.is_empty() {
        programs::add_input(path, bytes);
    }
    bytes.chunks(PIECE_BYTES).for_each(|piece| programs::add_input(path, piece));
}

#[async_trait]
impl Builtin for Program {
    async fn execute(&self, context: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        if let Self::Utility(utility) = self
            && let Some(lack) = utility.lack(context.args, is_c_locale(&context))
        {
            return Ok(ExecResult::err(refusal(utility.name, lack) + "\n", 2));
        }
        let cwd = context.cwd.to_string_lossy().into_owned();
        let env = self.environment(&context);
        let name = self.name();
        for path in descriptors_in(context.args) {
            // Only a `>(...)` takes a write.
            if context.fs.append_file(Path::new(&path), b"").await.is_ok() {
                let why = refusal(name, "it cannot write to `>(...)`. Use a pipe or a file");
                return Ok(ExecResult::err(why + "\n", 2));
            }
        }
        let program = if let Self::Utility(utility) = self { Some(utility.program) } else { None };
        let words = program.into_iter().chain([name]).map(String::from);
        let words = words.chain(context.args.to_vec()).collect();
        let options = Options {
            time_limit_ms: context.time_left().map(|left| left.as_millis() as u64),
            join_output: context.joins_output(),
        };
        self.add_inputs(&context).await;
        let command = Command { words, env, cwd, stdin: Vec::new() };
        let report = match subprocesses::run(&command, options) {
            Ok(report) => report,
            Err(why) => return Ok(fail(CANNOT_RUN, format!("{name}: {why}"))),
        };
        let Some(Finished { code, mut stdout, stderr }) = report.finished else {
            // Its output is lost, and it might have been in time outside the sandbox.
            gap::unsupported(format!("{name} ran out of the time that `timeout` gave it."));
            return Ok(ExecResult::with_code("", TIMED_OUT));
        };
        if is_script() && matches!(code, CANNOT_RUN | NOT_FOUND) {
            let printed = if options.join_output { &stdout } else { &stderr };
            stop(code, &format!("{}{name} exited {code}.", String::from_utf8_lossy(printed)));
        }
        // The program may have used a file that lacks the output of the group around it.
        if held::is_any_behind() {
            report.used_files.iter().for_each(|path| held::note_look(Path::new(path)));
        }
        if let Self::Utility(utility) = self {
            stdout = utility.mended(context.args, stdout);
            if let Some(path) = report.refused_file.filter(|_| code != 0) {
                report_refused(Path::new(&path));
            }
        }
        let stdin_read = match report.stdin_use {
            StdinUse::Nothing => None,
            StdinUse::Part => Some(BuiltinSideEffect::ReadSomeInput),
            StdinUse::All => Some(BuiltinSideEffect::ReadAllInput),
        };
        let side_effects = stdin_read.filter(|_| self.may_read_stdin(context.args));
        Ok(ExecResult {
            stdout: stdout.into(),
            stderr: stderr.into(),
            exit_code: code.into(),
            side_effects: side_effects.into_iter().collect(),
            ..ExecResult::default()
        })
    }
}

struct Missing(String);

#[async_trait]
impl Builtin for Missing {
    async fn execute(&self, _: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let Self(name) = self;
        let lines = programs::native_commands().into_iter().map(|words| words.join(" "));
        let granted: Vec<String> = native_programs::granted().into_iter().chain(lines).collect();
        let has = |name: &str| granted.iter().chain(&programs::interpreters()).any(|it| it == name);
        let program = name.rsplit('/').next().unwrap_or_default();
        let mut advice = match program {
            "python" | "python3" if has("python3") => "Call `python3`.".into(),
            "python3" if has("python") => "Call `python`.".into(),
            "python" | "python3" => {
                "The operator can add Python with `lockgate plugin install python3`.".into()
            }
            _ if granted.is_empty() => "The sandbox's shell runs no native program.".into(),
            _ => format!("The only native commands granted are `{}`.", granted.join("`, `")),
        };
        // For a script the host names the flag. What a script prints is compared in a replay.
        if !is_script() && !name.contains('/') {
            advice += &format!(" The operator can grant this one with `--allow-exec {name}`.");
        }
        Ok(fail(NOT_FOUND, format!("{name}: command not found. {advice}")))
    }
}

/// A script ends here. Otherwise `if ! pytest` would turn a check that never ran into a verdict.
fn fail(code: u8, why: String) -> ExecResult {
    if is_script() {
        stop(code, &why);
    }
    ExecResult::err(why + "\n", code.into())
}

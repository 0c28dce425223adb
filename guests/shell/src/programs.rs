//! Commands that are not the shell's own: interpreters, `.wasm` files, granted native commands,
//! and those that are missing.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use bashkit::{
    Bash, BashBuilder, Builtin, BuiltinContext, CommandResolver, ExecResult, async_trait,
};
use lockgate_sdk::programs::{self, Command, Finished};

use crate::fault::{CANNOT_RUN, NOT_FOUND, stop};
use crate::session::Caller;

/// Gives the shell what the host lets this guest run.
pub fn add(mut builder: BashBuilder, caller: Caller) -> BashBuilder {
    let (interpreters, native) = (programs::interpreters(), programs::native_commands());
    // So that `command -v cargo` succeeds when `cargo test` is granted.
    for name in native.iter().filter_map(|words| words.first()).filter(|name| !name.contains('/')) {
        if !interpreters.contains(name) && !own_commands().contains(name) {
            builder = builder.builtin(name, Box::new(Missing { name: name.clone(), caller }));
        }
    }
    for name in interpreters {
        builder = builder.builtin(name.clone(), Box::new(Program { name, caller }));
    }
    builder.command_resolver(Arc::new(Resolver { native, caller }))
}

fn own_commands() -> Vec<String> {
    Bash::builder().build().builtin_names()
}

struct Resolver {
    native: Vec<Vec<String>>,
    caller: Caller,
}

impl CommandResolver for Resolver {
    /// The patched bashkit asks about each command line, as words that each follow a NUL; then
    /// about a program's absolute path, or a name that it found nowhere.
    fn resolve(&self, question: &str) -> Option<Arc<dyn Builtin>> {
        let caller = self.caller;
        if let Some(line) = question.strip_prefix('\0') {
            let words = self.native.iter().find(|words| line.split('\0').eq(words.iter()))?;
            return Some(Arc::new(Program { name: words[0].clone(), caller }));
        }
        let name = question.to_string();
        match start_of(Path::new(question)) {
            Some(start) if start.starts_with(b"\0asm") => Some(Arc::new(Program { name, caller })),
            Some(start) if !start.contains(&0) => None,
            _ => Some(Arc::new(Missing { name, caller })),
        }
    }
}

/// Enough of a file to tell a script from a binary.
fn start_of(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path.is_absolute().then_some(path)?).ok()?.take(80).read_to_end(&mut start).ok()?;
    Some(start)
}

/// A command that the host runs.
struct Program {
    name: String,
    caller: Caller,
}

#[async_trait]
impl Builtin for Program {
    async fn execute(&self, context: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let cwd = context.cwd.to_string_lossy().into_owned();
        let mut env = context.env.clone();
        env.insert("PWD".into(), cwd.clone());
        let mut env: Vec<(String, String)> = env.into_iter().collect();
        env.sort();
        let words = [&self.name].into_iter().chain(context.args).cloned().collect();
        // A copy: the host cannot say how much was read, and a loop must keep its input.
        let stdin = context.stdin.map(|stdin| stdin.as_bytes().to_vec()).unwrap_or_default();
        let Finished { code, stdout, stderr } =
            match programs::run(&Command { words, env, cwd, stdin }) {
                Ok(finished) => finished,
                Err(why) => {
                    return Ok(fail(self.caller, CANNOT_RUN, format!("{}: {why}", self.name)));
                }
            };
        if self.caller == Caller::Script && matches!(code, CANNOT_RUN | NOT_FOUND) {
            let printed = String::from_utf8_lossy(&stderr);
            stop(code, &format!("{printed}{} exited {code}.", self.name));
        }
        let (stdout, stderr) = (stdout.into(), stderr.into());
        Ok(ExecResult { stdout, stderr, exit_code: code.into(), ..ExecResult::default() })
    }
}

struct Missing {
    name: String,
    caller: Caller,
}

#[async_trait]
impl Builtin for Missing {
    async fn execute(&self, _: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let granted = programs::native_commands();
        let granted: Vec<String> = granted.iter().map(|words| words.join(" ")).collect();
        let advice = match self.name.rsplit('/').next() {
            Some("python" | "python3") if programs::interpreters().contains(&"python3".into()) => {
                "Call `python3`.".into()
            }
            Some("python" | "python3") => {
                "The operator can add Python with `lockgate plugin install python3`.".into()
            }
            _ if granted.is_empty() => "The sandbox's shell runs no native program.".into(),
            _ => format!("The only native commands granted are `{}`.", granted.join("`, `")),
        };
        Ok(fail(self.caller, NOT_FOUND, format!("{}: command not found. {advice}", self.name)))
    }
}

/// A script ends here. Otherwise `if ! pytest` would turn a check that never ran into a verdict.
fn fail(caller: Caller, code: u8, why: String) -> ExecResult {
    match caller {
        Caller::Script => stop(code, &why),
        Caller::Agent => ExecResult::err(why + "\n", code.into()),
    }
}

//! One call of a command that works on files: its options, its output, and the files.

use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use bashkit::{Builtin, BuiltinContext, ExecResult, Metadata, async_trait};
use clap::Parser;

use crate::fault;

/// A command, as the options that it was given.
pub trait Command: Parser + 'static {
    const NAME: &str;
    /// The exit code when an operand fails.
    const FAILURE: i32 = 1;

    fn run(&self, call: &mut Invocation);

    fn uses_up_stdin(&self) -> bool {
        false
    }

    /// Puts in clap's terms any argument that it would misread.
    fn prepared(arguments: &[String]) -> Vec<String> {
        arguments.to_vec()
    }
}

pub fn builtin<Options: Command>() -> Box<dyn Builtin> {
    Box::new(Adapter::<Options>(PhantomData))
}

struct Adapter<Options>(PhantomData<fn() -> Options>);

fn parse<Options: Command>(arguments: &[String]) -> Result<Options, clap::Error> {
    let grammar = Options::command().no_binary_name(true).args_override_self(true);
    let matches = grammar.try_get_matches_from(Options::prepared(arguments))?;
    Options::from_arg_matches(&matches)
}

#[async_trait]
impl<Options: Command> Builtin for Adapter<Options> {
    async fn execute(&self, context: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let mut call = Invocation::new(Options::NAME, Options::FAILURE, &context);
        match parse::<Options>(context.args) {
            Ok(options) => options.run(&mut call),
            Err(error) if error.kind() == clap::error::ErrorKind::MissingRequiredArgument => {
                call.fail("missing operand")
            }
            Err(error) => call.refuse(error.to_string().trim_start_matches("error: ")),
        }
        let (stdout, stderr) = (call.out.into(), call.errors.into());
        Ok(ExecResult { stdout, stderr, exit_code: call.exit_code, ..ExecResult::default() })
    }

    fn uses_up_stdin(&self, arguments: &[String]) -> bool {
        parse::<Options>(arguments).is_ok_and(|options| options.uses_up_stdin())
    }
}

/// Its functions take a file's name as the script wrote it.
pub struct Invocation<'a> {
    name: &'static str,
    failure: i32,
    pub context: &'a BuiltinContext<'a>,
    pub out: Vec<u8>,
    errors: String,
    pub exit_code: i32,
    answers_read: usize,
}

impl<'a> Invocation<'a> {
    fn new(name: &'static str, failure: i32, context: &'a BuiltinContext<'a>) -> Self {
        let (out, errors) = Default::default();
        Self { name, failure, context, out, errors, exit_code: 0, answers_read: 0 }
    }

    pub fn say(&mut self, line: impl AsRef<str>) {
        self.out.extend(line.as_ref().as_bytes());
        self.out.push(b'\n');
    }

    pub fn fail(&mut self, why: impl AsRef<str>) {
        self.errors += &format!("{}: {}\n", self.name, why.as_ref());
        self.context.pass_on_errors(&mut self.errors, &mut self.out);
        self.exit_code = self.failure;
    }

    /// For something that the real command does, and this one does not.
    pub fn refuse(&mut self, problem: &str) {
        self.errors += &(fault::refusal(self.name, problem) + "\n");
        self.exit_code = self.failure;
    }

    /// The value, or else a complaint such as "cannot remove 'name': Is a directory".
    pub fn check<T>(&mut self, verb: &str, name: &str, result: io::Result<T>) -> Option<T> {
        result
            .inspect_err(|error| self.fail(format!("cannot {verb} '{name}': {}", reason(error))))
            .ok()
    }

    /// Asks, and reads the next line of stdin.
    pub fn is_confirmed(&mut self, question: &str) -> bool {
        self.errors += &format!("{}: {question}? ", self.name);
        self.answers_read += 1;
        let answer = self.stdin().split(|byte| *byte == b'\n').nth(self.answers_read - 1);
        matches!(answer, Some([b'y' | b'Y', ..]))
    }

    pub fn stdin(&self) -> &'a [u8] {
        self.context.stdin.map_or(&[], |stdin| stdin.as_bytes())
    }

    /// An empty name names no file, and nor does `file/` or `missing/..`.
    pub fn path(&self, name: &str) -> io::Result<PathBuf> {
        if name.is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        let ways_back = name.match_indices("/.").filter(|(at, _)| {
            *at > 0 && matches!(name[at + 1..].split('/').next(), Some("." | ".."))
        });
        for (end, _) in ways_back {
            if !wait(self.context.fs.stat(&self.context.cwd.join(&name[..end])))?.file_type.is_dir()
            {
                return Err(ErrorKind::NotADirectory.into());
            }
        }
        let path: PathBuf = self.context.cwd.join(name).components().collect();
        let is_file = |found: Metadata| found.file_type.is_file();
        if name.ends_with('/') && wait(self.context.fs.stat(&path)).is_ok_and(is_file) {
            return Err(ErrorKind::NotADirectory.into());
        }
        Ok(path)
    }

    /// What `name` leads to.
    pub fn stat(&self, name: &str) -> io::Result<Metadata> {
        wait(self.context.fs.stat(&self.path(name)?))
    }

    /// As [`Self::stat`], but a link is described itself.
    pub fn lstat(&self, name: &str) -> io::Result<Metadata> {
        if name.ends_with('/') {
            return self.stat(name);
        }
        wait(self.context.fs.lstat(&self.path(name)?))
    }

    pub fn is_folder(&self, name: &str) -> bool {
        self.stat(name).is_ok_and(|found| found.file_type.is_dir())
    }

    pub fn is_link(&self, name: &str) -> bool {
        self.lstat(name).is_ok_and(|found| found.file_type.is_symlink())
    }

    /// By name.
    pub fn entries(&self, folder: &str) -> io::Result<Vec<(String, Metadata)>> {
        let entries = wait(self.context.fs.read_dir(&self.path(folder)?))?.into_iter();
        let mut entries: Vec<_> = entries.map(|entry| (entry.name, entry.metadata)).collect();
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(entries)
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        wait(self.context.fs.read_file(&self.path(name)?))
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        wait(self.context.fs.write_file(&self.path(name)?, bytes))
    }

    pub fn make_folder(&self, name: &str) -> io::Result<()> {
        if let Some((holder, _)) = name.trim_end_matches('/').rsplit_once('/') {
            self.stat(&format!("{holder}/"))?;
        }
        wait(self.context.fs.mkdir(&self.path(name)?, false))
    }

    /// Removes a file, a link or an empty folder.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        wait(self.context.fs.remove(&self.path(name)?, false))
    }

    pub fn chmod(&self, name: &str, mode: u32) -> io::Result<()> {
        wait(self.context.fs.chmod(&self.path(name)?, mode))
    }

    pub fn touch_holder(&self, name: &str) -> io::Result<()> {
        let path = self.path(name)?;
        wait(self.context.fs.set_modified_time(path.parent().unwrap_or(&path), SystemTime::now()))
    }

    pub fn link_target(&self, name: &str) -> io::Result<String> {
        Ok(wait(self.context.fs.read_link(&self.path(name)?))?.to_string_lossy().into())
    }
}

/// The result of a call on the shell's files, which never has to wait for anything.
pub fn wait<T>(call: impl Future<Output = bashkit::Result<T>>) -> io::Result<T> {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(value)) => Ok(value),
        Poll::Ready(Err(bashkit::Error::Io(error))) => Err(error),
        Poll::Ready(Err(error)) => Err(io::Error::other(error)),
        Poll::Pending => fault::unsupported("shell", "this command cannot wait for a pipe"),
    }
}

/// As `strerror` words it.
pub fn reason(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => "No such file or directory".into(),
        ErrorKind::AlreadyExists => "File exists".into(),
        ErrorKind::DirectoryNotEmpty => "Directory not empty".into(),
        ErrorKind::IsADirectory => "Is a directory".into(),
        ErrorKind::NotADirectory => "Not a directory".into(),
        ErrorKind::PermissionDenied => "Permission denied".into(),
        ErrorKind::ReadOnlyFilesystem => "Read-only file system".into(),
        _ => error.to_string(),
    }
}

pub fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

pub fn last_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// Each folder on the way to `path`, the outermost first.
pub fn holders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    let path = path.trim_end_matches('/');
    let holders = path.rmatch_indices('/').rev().map(|(end, _)| &path[..end]);
    holders.filter(|holder| !holder.is_empty() && !holder.ends_with('/'))
}

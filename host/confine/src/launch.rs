//! What a launcher process is asked to do, what it answers, and how the two travel.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A way to confine a command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tier {
    /// The command has a root, processes and a network of its own.
    Namespaces,
    /// The command shares the machine's, and Landlock and seccomp keep it from using them.
    Landlock,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub tier: Tier,
    /// What to run. Without it, the launch only shows that the confinement can be set up.
    pub command: Option<Command>,
    /// All that the command has of the filesystem.
    pub places: Vec<Place>,
    pub bounds: Bounds,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Command {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    /// What it can read on each descriptor. Number 0 is its stdin.
    pub inputs: Vec<(u16, Vec<u8>)>,
    /// Whether its stderr is the same stream as its stdout.
    pub joins_output: bool,
}

/// One path that a command has. The Landlock tier cannot move or make anything, so there only
/// [`Source::Read`] and [`Source::Write`] count, each at the host's own path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    pub at: PathBuf,
    pub source: Source,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Source {
    /// A file or a folder of the host's.
    Read(PathBuf),
    /// A folder of the host's that the command may change.
    Write(PathBuf),
    /// The folder `lower`, with each change going to `upper`. `work` is an empty folder beside that.
    Overlay {
        lower: PathBuf,
        upper: PathBuf,
        work: PathBuf,
    },
    Link(PathBuf),
    Text(String),
    /// A folder that holds only the places under it.
    Empty,
}

impl Place {
    pub fn new(at: impl Into<PathBuf>, source: Source) -> Self {
        Self { at: at.into(), source }
    }

    /// The host's `path`, read-only and where the host has it.
    pub fn readable(path: impl Into<PathBuf>) -> Self {
        let at = path.into();
        Self { source: Source::Read(at.clone()), at }
    }
}

/// What a command may use, with all the processes that it starts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bounds {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    pub output_bytes: u64,
}

impl Bounds {
    pub const PROCESSES: u64 = 1024;
    pub const THREADS: u64 = 8192;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PassedLimit {
    Memory,
    Processes,
    Threads,
    Disk,
    Output,
}

/// How a launch ended. By then each of its processes is gone.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// A command that a signal killed has the code 128 plus its number, as in a shell.
    Exited {
        code: u8,
        stdin_bytes_read: u64,
    },
    Passed(PassedLimit),
    /// The caller asked for it to stop.
    Stopped,
    /// The program could not be started, for this reason.
    NotStarted(String),
    /// The confinement could not be set up, for this reason. Nothing was run.
    NotConfined(String),
}

pub(crate) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    socket.write_all(&bytes.len().to_le_bytes())?;
    socket.write_all(&bytes)
}

pub(crate) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    socket.take(usize::from_le_bytes(length) as u64).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// Reads a launch from the socket that is this process's stdin, answers it there, and exits.
/// `perform` is given the socket too, which closes when the caller wants the command stopped.
pub(crate) fn answer_one_launch(
    perform: impl FnOnce(Launch, &UnixStream) -> anyhow::Result<Ending>,
) -> ! {
    let answer = || {
        let caller = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let ending = perform(receive(&caller)?, &caller);
        send(&caller, &ending.unwrap_or_else(|error| Ending::NotConfined(format!("{error:#}"))))
    };
    std::process::exit(answer().is_err().into())
}

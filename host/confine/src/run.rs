//! The caller's side of a launch: starting the launcher process, and watching its output and disk.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use anyhow::Context;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use crate::disk::{DiskUse, DiskWatch};
use crate::launch::{Ending, Launch, PassedLimit, receive, send};
use crate::mount_points::MountPoints;

const POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// Starts launcher processes.
pub struct Launcher {
    program: PathBuf,
    arguments: Vec<OsString>,
    /// The process for the next launch. It starts while the last one's command runs.
    waiting: Mutex<Option<(Running, [PipeReader; 2])>>,
}

#[derive(Default)]
pub struct Printed {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// How the caller follows one launch.
pub struct Watch<'a> {
    /// What the command has printed so far.
    pub printed: &'a Mutex<Printed>,
    /// The folder that holds all that the command can write.
    pub disk: &'a mut DiskUse,
    /// It is asked many times a second.
    pub should_stop: &'a dyn Fn() -> bool,
}

/// A launcher process. Dropping it waits until it has killed the command's processes.
struct Running {
    process: Child,
    socket: UnixStream,
}

impl Drop for Running {
    fn drop(&mut self) {
        // These fail only if the process is gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

impl Launcher {
    /// Takes a command line that reaches [`crate::serve`].
    pub fn new(program: PathBuf, arguments: Vec<OsString>) -> Self {
        Self { program, arguments, waiting: Mutex::default() }
    }

    /// Runs `launch` to its end. This blocks.
    pub fn run(&self, mut launch: Launch, watch: Watch) -> anyhow::Result<Ending> {
        let _mount_points = MountPoints::make(&mut launch).context("its folders cannot be made")?;
        let mut disk = DiskWatch::start(watch.disk, launch.bounds.disk_bytes)?;
        let waiting = self.waiting.lock().take();
        let started = waiting.map_or_else(|| self.start(), Ok);
        let (running, pipes) = started.context("the launcher process cannot be started")?;
        send(&running.socket, &launch).context("the launcher process has failed")?;
        *self.waiting.lock() = self.start().ok();
        let mut open = pipes.map(Some);
        let mut answer = None;
        while answer.is_none() || open.iter().any(Option::is_some) {
            let has_answered = wait(answer.is_none().then_some(&running.socket), &open)?;
            if !take_output(&mut open, watch.printed, launch.bounds.output_bytes)? {
                return Ok(Ending::Passed(PassedLimit::Output));
            } else if (watch.should_stop)() {
                return Ok(Ending::Stopped);
            } else if disk.is_over_limit()? {
                return Ok(Ending::Passed(PassedLimit::Disk));
            } else if has_answered {
                answer = Some(receive(&running.socket).context("the launcher process has died")?);
            }
        }
        answer.context("the launcher process gave no answer")
    }

    fn start(&self) -> io::Result<(Running, [PipeReader; 2])> {
        let (socket, its_socket) = UnixStream::pair()?;
        let (stdout, its_stdout) = io::pipe()?;
        let (stderr, its_stderr) = io::pipe()?;
        rustix::io::ioctl_fionbio(&stdout, true)?;
        rustix::io::ioctl_fionbio(&stderr, true)?;
        let process = Command::new(&self.program)
            .arg0("lockgate-launcher")
            .args(&self.arguments)
            .env_clear()
            .stdin(OwnedFd::from(its_socket))
            .stdout(its_stdout)
            .stderr(its_stderr)
            .spawn()?;
        Ok((Running { process, socket }, [stdout, stderr]))
    }
}

/// Waits a moment for output or an answer. Returns whether `socket` can be read.
fn wait(socket: Option<&UnixStream>, pipes: &[Option<PipeReader>]) -> io::Result<bool> {
    let answer = socket.map(|socket| PollFd::new(socket, PollFlags::IN));
    let output = pipes.iter().flatten().map(|pipe| PollFd::new(pipe, PollFlags::IN));
    let mut all: Vec<PollFd> = answer.into_iter().chain(output).collect();
    retry_on_intr(|| poll(&mut all, Some(&POLL)))?;
    Ok(socket.is_some() && !all[0].revents().is_empty())
}

/// Reads what is ready, and closes each pipe at its end. Returns whether all of it had room.
fn take_output(
    pipes: &mut [Option<PipeReader>; 2],
    printed: &Mutex<Printed>,
    most_bytes: u64,
) -> io::Result<bool> {
    let Printed { stdout, stderr } = &mut *printed.lock();
    for (open, bytes) in pipes.iter_mut().zip([&mut *stdout, &mut *stderr]) {
        let Some(pipe) = open else { continue };
        match pipe.take(most_bytes + 1 - bytes.len() as u64).read_to_end(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => *open = read.map(|_| None)?,
        }
    }
    Ok((stdout.len() + stderr.len()) as u64 <= most_bytes)
}

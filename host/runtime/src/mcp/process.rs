//! The process of an MCP server that is started as a command.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

/// It ends its process group once its stdin closes, which happens even if Lockgate is killed.
const WATCHDOG: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";
/// The time that a server gets to end by itself, and then again once it is told to.
const GRACE: Duration = Duration::from_millis(500);
const KEPT_STDERR_BYTES: usize = 16 << 10;

pub(super) struct ServerProcess {
    server: tokio::sync::Mutex<Child>,
    /// The leader of the group. It is never waited for, so the group's id stays its own.
    watchdog: Child,
    stderr: Arc<Mutex<Vec<u8>>>,
    reading_stderr: TaskTracker,
}

impl ServerProcess {
    pub fn start(
        program: &str,
        arguments: &[String],
        env: Vec<(OsString, OsString)>,
        folder: &Path,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().current_dir("/").process_group(0);
        let watchdog =
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = watchdog.id().ok_or(io::ErrorKind::NotFound)?.cast_signed();
        let mut server = Command::new(program);
        server.args(arguments).env_clear().envs(env).current_dir(folder).process_group(group);
        let mut server =
            server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = server.stdout.take().zip(server.stdin.take()).zip(server.stderr.take());
        let ((stdout, stdin), stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let process = Self {
            server: server.into(),
            watchdog,
            stderr: Arc::default(),
            reading_stderr: TaskTracker::new(),
        };
        process.reading_stderr.spawn(keep_end(stderr, process.stderr.clone()));
        process.reading_stderr.close();
        Ok((process, stdout, stdin))
    }

    /// How the server has ended, if it has or is just about to, and the end of what it wrote to stderr.
    pub async fn last_words(&self) -> (Option<ExitStatus>, String) {
        let status = self.ends_soon().await;
        // A child of the server's may still hold the pipe.
        let _ = timeout(GRACE / 5, self.reading_stderr.wait()).await;
        (status, String::from_utf8_lossy(&self.stderr.lock()).into())
    }

    async fn ends_soon(&self) -> Option<ExitStatus> {
        timeout(GRACE, async { self.server.lock().await.wait().await }).await.ok()?.ok()
    }

    /// Ends a server whose stdin has been closed, and all that it has started.
    pub async fn end(&self) {
        if self.ends_soon().await.is_none() {
            self.signal(Signal::TERM);
            self.ends_soon().await;
        }
        self.signal(Signal::KILL);
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(group) = self.watchdog.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            // It fails only if the group is gone already.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

async fn keep_end(mut stderr: ChildStderr, kept: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = vec![0; KEPT_STDERR_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let mut kept = kept.lock();
        kept.extend(&buffer[..count]);
        let surplus = kept.len().saturating_sub(KEPT_STDERR_BYTES);
        kept.drain(..surplus);
    }
}

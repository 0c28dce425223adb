//! One helper process, from the side of the program that started it.

use std::io::{self, BufWriter, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio_util::sync::CancellationToken;

use super::HelperError;
use super::protocol::{Answer, Request};

/// How often a wait for an answer looks at its clock.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// Dropping it kills the process.
pub(super) struct HelperProcess {
    child: Child,
    to_it: PipeWriter,
    from_it: PipeReader,
}

impl HelperProcess {
    pub fn start(program: &Path, flag: &str) -> io::Result<Self> {
        let (its_input, to_it) = io::pipe()?;
        let (from_it, its_output) = io::pipe()?;
        let child = Command::new(program)
            .arg0("lockgate-helper")
            .arg(flag)
            .env_clear()
            .stdin(its_input)
            .stdout(its_output)
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, to_it, from_it })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn ask(
        &mut self,
        request: &Request,
        input: impl Read,
        time: Duration,
        cancel: &CancellationToken,
    ) -> Result<Answer, HelperError> {
        let start = Instant::now();
        // The helper reads all of a request before it works on it, so this does not wait long.
        match self.send(request, input) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Err(HelperError::Died);
            }
            sent => sent?,
        }
        let mut line = Vec::new();
        let mut piece = [0; 4096];
        while !line.ends_with(b"\n") {
            if cancel.is_cancelled() {
                return Err(HelperError::Cancelled);
            } else if start.elapsed() > time {
                return Err(HelperError::TimedOut);
            }
            let ready = poll(&mut [PollFd::new(&self.from_it, PollFlags::IN)], Some(&TICK));
            if ready.is_ok_and(|count| count > 0) {
                match self.from_it.read(&mut piece)? {
                    0 => return Err(HelperError::Died),
                    count => line.extend(&piece[..count]),
                }
            }
        }
        Ok(serde_json::from_slice(&line).map_err(io::Error::other)?)
    }

    fn send(&mut self, request: &Request, input: impl Read) -> io::Result<()> {
        let mut pipe = BufWriter::with_capacity(64 << 10, &self.to_it);
        serde_json::to_writer(&mut pipe, request)?;
        pipe.write_all(b"\n")?;
        io::copy(&mut input.take(request.bytes), &mut pipe)?;
        pipe.flush()
    }
}

impl Drop for HelperProcess {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

//! What a guest is handed for one call, and how the call ends.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;
use wasmtime::Trap;
use wasmtime::component::ResourceTableError;
use wasmtime_wasi::I32Exit;

use crate::bindings::lockgate::plugin::programs::Finished;
use crate::fs::{File, FsError, Journal, Mount, Mounts};
use crate::inputs::Inputs;
use crate::limits::{Limit, MAX_HANDLES, Memory};
use crate::net::AllowedHost;

/// All that a guest can reach. Nothing of the host's is added to it.
#[derive(Clone)]
pub struct Call {
    pub mounts: Vec<Mount>,
    pub env: Vec<(String, String)>,
    /// The working directory, as a guest path.
    pub cwd: String,
    /// The hosts that the guest may reach over HTTP. This is `None` for a guest that no grant can
    /// give any.
    pub hosts: Option<Arc<[AllowedHost]>>,
    /// The launcher runs the programs that the guest asks for.
    pub launcher: Option<Arc<dyn Launcher>>,
    pub memory: Arc<Memory>,
    pub journal: Arc<Journal>,
    pub entropy: Entropy,
    pub timeout: Duration,
    pub cancel: CancellationToken,
}

impl Call {
    /// A call with no files, no environment and no network.
    pub fn bare(entropy: Entropy, timeout: Duration, cancel: CancellationToken) -> Self {
        Self {
            mounts: Vec::new(),
            env: Vec::new(),
            cwd: "/".into(),
            hosts: None,
            launcher: None,
            memory: Memory::new(Memory::DEFAULT_EACH, Memory::DEFAULT_EACH),
            journal: Arc::default(),
            entropy,
            timeout,
            cancel,
        }
    }

    /// The file at a guest path, if this call's guest could read it itself.
    pub fn file(&self, path: &str) -> Result<Arc<File>, FsError> {
        self.mount_table().file(&self.cwd, path)
    }

    pub fn mount_table(&self) -> Mounts {
        Mounts { table: self.mounts.clone(), journal: self.journal.clone() }
    }
}

/// How a launched command ended. The inner error says why the command could not be started. A halt
/// ends the caller too.
pub type Launched = CallOutcome<Result<Finished, String>>;

/// Finds and runs what a guest asks for.
#[async_trait::async_trait]
pub trait Launcher: Send + Sync {
    fn interpreters(&self) -> Vec<String>;

    /// The exact command lines that run unconfined.
    fn native_commands(&self) -> Vec<Vec<String>>;

    /// The names of the programs that run confined.
    fn native_programs(&self) -> Vec<String>;

    /// Runs a command. `call` is that of the guest that asks, with the command's environment and
    /// working directory.
    async fn launch(&self, call: Call, argv: Vec<String>, inputs: Inputs) -> Launched;
}

/// The source of every time and random number that a guest sees.
#[derive(Clone, Copy)]
pub struct Entropy {
    /// The time at which the guest's clock starts, in milliseconds since 1970.
    pub clock_ms: u64,
    pub seed: [u8; 32],
}

impl Entropy {
    pub fn fresh() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { clock_ms: now.as_millis() as u64, seed: rand::random() }
    }
}

pub struct CallOutcome<T> {
    pub result: Result<T, Halt>,
    /// The guest's stdout and stderr, merged.
    pub printed: Vec<u8>,
    /// The time that the guest ran, less the time that the host spent on its decisions.
    pub elapsed: Duration,
}

/// Why a guest did not return. Each reads as the end of a sentence about the guest.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("ran out of time")]
    TimedOut,
    #[error("was stopped")]
    Cancelled,
    #[error("passed {0}")]
    Limit(Limit),
    /// The guest has printed what it needed.
    #[error("needed something that the sandbox does not have")]
    Unsupported,
    /// The guest has printed which limit it passed.
    #[error("passed a limit of its interpreter")]
    OwnLimit,
    /// This happens only in a replay. The guest has printed which call it was.
    #[error("made a native call that the record does not have")]
    NotRecorded,
    #[error("exited with code {0}")]
    Exited(u8),
    #[error("crashed: {0}")]
    Crashed(String),
}

impl From<wasmtime::Error> for Halt {
    fn from(error: wasmtime::Error) -> Self {
        // The error is a halt already if a program that the guest ran was halted.
        let error = match error.downcast() {
            Ok(halt) => return halt,
            Err(error) => error,
        };
        if let Some(I32Exit(code)) = error.downcast_ref() {
            Self::Exited(*code as u8)
        } else if let Some(limit) = error.downcast_ref::<Limit>() {
            Self::Limit(limit.clone())
        } else if let Some(ResourceTableError::Full) = error.downcast_ref() {
            Self::Limit(Limit::count("open handles", MAX_HANDLES as u64))
        } else if let Some(trap) = error.downcast_ref::<Trap>() {
            Self::Crashed(trap.to_string())
        } else {
            Self::Crashed(format!("{error:#}"))
        }
    }
}

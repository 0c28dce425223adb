//! The guests that only a running script can name, loaded when it does.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_home::{PluginKind, Plugins};
use lockgate_sandbox::fs::{File, FsError};
use lockgate_sandbox::{Builtin, Guest, Halt, Limit, World};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::compiler::compile_limit;
use crate::budget::Budget;
use crate::engine::{Engine, MAX_WASM_BYTES};
use crate::helper::HelperError;
use crate::observer::Observer;

pub(crate) struct LazyGuests {
    pub engine: Arc<Engine>,
    pub(super) plugins: Plugins,
    pub(super) observer: Arc<dyn Observer>,
    pub(super) interpreters: Mutex<HashMap<String, Guest>>,
    /// What is left of the run's time for compiling.
    pub(super) compile_time_left: Mutex<Duration>,
}

/// Why a program that a script called gave no exit code.
pub(crate) enum LaunchError {
    /// The program cannot be started, and the script is told this reason.
    CannotStart(String),
    /// A limit was passed, which ends the script too.
    Halted(Halt),
}

impl LaunchError {
    pub fn cannot_start(reason: impl std::fmt::Display) -> Self {
        Self::CannotStart(format!("{reason:#}"))
    }
}

impl From<Limit> for LaunchError {
    fn from(limit: Limit) -> Self {
        Self::Halted(Halt::Limit(limit))
    }
}

impl From<FsError> for LaunchError {
    fn from(error: FsError) -> Self {
        match error {
            FsError::Limit(limit) => limit.into(),
            error => Self::cannot_start(error),
        }
    }
}

impl LazyGuests {
    /// The names of the interpreters that the operator has added.
    pub fn interpreter_names(&self) -> Vec<String> {
        let names = self.plugins.installed.keys();
        names.filter(|name| self.plugins.has(name, PluginKind::Interpreter)).cloned().collect()
    }

    /// The name and SHA-256 of a plugin of the operator's.
    pub(super) fn pin(&self, name: &str) -> Option<(String, String)> {
        Some((name.into(), self.plugins.installed.get(name)?.sha256.clone()))
    }

    pub async fn builtin(self: Arc<Self>, program: Builtin) -> Result<Guest, LaunchError> {
        if let Some(guest) = self.engine.sandbox.loaded(program) {
            return Ok(guest);
        }
        let loaded = spawn_blocking(move || self.engine.builtin(program, &*self.observer)).await;
        loaded.map_err(LaunchError::cannot_start)?.map_err(LaunchError::cannot_start)
    }

    pub async fn interpreter(self: Arc<Self>, name: &str) -> Result<Guest, LaunchError> {
        if let Some(guest) = self.interpreters.lock().get(name) {
            return Ok(guest.clone());
        } else if !self.plugins.has(name, PluginKind::Interpreter) {
            return Err(LaunchError::cannot_start("the sandbox has no such interpreter"));
        }
        let name = name.to_owned();
        let load = move || {
            let guest = self.engine.plugin(&self.plugins, &name, &*self.observer);
            let guest = guest.map_err(LaunchError::cannot_start)?;
            self.interpreters.lock().insert(name, guest.clone());
            Ok(guest)
        };
        spawn_blocking(load).await.map_err(LaunchError::cannot_start)?
    }

    /// Loads the WASI command in `file`. Compiling it counts against the run's budgets.
    pub async fn command(
        self: Arc<Self>,
        file: Arc<File>,
        budget: &Arc<Budget>,
    ) -> Result<Guest, LaunchError> {
        if file.size() > MAX_WASM_BYTES as u64 {
            return Err(Limit::bytes("a .wasm file", MAX_WASM_BYTES as u64).into());
        }
        let abandoned = budget.stop.token.child_token();
        let _on_drop = abandoned.clone().drop_guard();
        let _permit = budget.helper_permit().await;
        let _room = budget.disk.reserve(file.size())?;
        let charged = budget.clone();
        let load = move || {
            let wasm = file.read_all()?;
            let start = Instant::now();
            let time = *self.compile_time_left.lock();
            let mut is_new = false;
            let loaded = self.engine.foreign(&wasm, time, &abandoned, || is_new = true);
            if is_new {
                // The cache keeps what was compiled, so an agent could fill the disk through it.
                charged.count_disk(file.size());
                *self.compile_time_left.lock() = time.saturating_sub(start.elapsed());
            }
            loaded
        };
        match spawn_blocking(load).await.map_err(LaunchError::cannot_start)? {
            Ok(guest) if guest.implements(World::Command) => Ok(guest),
            Ok(_) => Err(LaunchError::cannot_start("it is not a WASI command")),
            Err(HelperError::Rejected(reason)) => Err(LaunchError::CannotStart(reason)),
            Err(HelperError::TimedOut) => Err(compile_limit(budget.limits.compile_time).into()),
            Err(error) => Err(LaunchError::CannotStart(format!("compiling it {error}"))),
        }
    }
}

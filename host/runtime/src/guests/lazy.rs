//! The guests that only a running script can name, loaded when it does.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lockgate_sandbox::fs::File;
use lockgate_sandbox::{Builtin, Guest, Halt, Limit, Sandbox, World};
use parking_lot::Mutex;

use super::MAX_WASM_BYTES;
use super::compiler::compile_limit;
use crate::helper::{self, HelperError};
use crate::home::Home;
use crate::log::RunLog;
use crate::plugins::{PluginKind, Plugins};

pub(crate) struct LazyGuests {
    pub(super) sandbox: Sandbox,
    pub(super) plugins: Plugins,
    pub(super) home: Home,
    pub(super) interpreters: Mutex<HashMap<String, Guest>>,
    /// Of `--max-compile-time`.
    pub(super) compile_time_left: Mutex<Duration>,
}

impl LazyGuests {
    /// The operator's own.
    pub fn interpreter_names(&self) -> Vec<String> {
        let names = self.plugins.installed.keys();
        names.filter(|name| self.plugins.has(name, PluginKind::Interpreter)).cloned().collect()
    }

    /// The name and SHA-256 of a plugin of the operator's.
    pub(super) fn pin(&self, name: &str) -> Option<(String, String)> {
        Some((name.into(), self.plugins.installed.get(name)?.sha256.clone()))
    }

    pub async fn builtin(
        self: Arc<Self>,
        program: Builtin,
        log: Arc<RunLog>,
    ) -> Result<Guest, String> {
        if let Some(guest) = self.sandbox.loaded(program) {
            return Ok(guest);
        }
        let load = move || self.sandbox.builtin(program, || log.observer.compiling(program.name()));
        let loaded = tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string())?;
        loaded.map_err(|error| error.to_string())
    }

    pub async fn interpreter(
        self: Arc<Self>,
        name: &str,
        log: Arc<RunLog>,
    ) -> Result<Guest, String> {
        if let Some(guest) = self.interpreters.lock().get(name) {
            return Ok(guest.clone());
        } else if !self.plugins.has(name, PluginKind::Interpreter) {
            return Err("the sandbox has no such interpreter".into());
        }
        let name = name.to_owned();
        let load = move || {
            let guest = self.plugins.load(&name, &self.sandbox, &*log.observer);
            let guest = guest.map_err(|error| format!("{error:#}"))?;
            self.interpreters.lock().insert(name, guest.clone());
            Ok(guest)
        };
        tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string())?
    }

    /// The WASI command in `file`, or why it is none. Compiling it counts against the run's budgets.
    pub async fn command(
        self: Arc<Self>,
        file: Arc<File>,
        log: Arc<RunLog>,
    ) -> Result<Result<Guest, String>, Halt> {
        if file.size() > MAX_WASM_BYTES as u64 {
            return Err(Halt::Limit(Limit::bytes("a .wasm file", MAX_WASM_BYTES as u64)));
        }
        let (budget, abandoned) = (log.budget.clone(), log.stop.token.child_token());
        let _on_drop = abandoned.clone().drop_guard();
        let _turn = budget.helper_turn().await;
        let _room = log.space.reserve(file.size()).map_err(Halt::Limit)?;
        let load = move || {
            let (wasm, start) = (file.read_all()?, Instant::now());
            let time = *self.compile_time_left.lock();
            let mut is_new = false;
            let on_compile = || is_new = true;
            let answer =
                helper::load(&wasm, &self.sandbox, &self.home.cache, time, &abandoned, on_compile);
            if is_new {
                // The cache keeps what was compiled, so an agent could fill the disk through it.
                log.writer.bytes().fetch_add(file.size(), Relaxed);
                *self.compile_time_left.lock() = time.saturating_sub(start.elapsed());
            }
            answer
        };
        match tokio::task::spawn_blocking(load).await {
            Ok(Ok(Ok(guest))) if guest.implements(World::Command) => Ok(Ok(guest)),
            Ok(Ok(Ok(_))) => Ok(Err("it is not a WASI command".into())),
            Ok(Ok(Err(objection))) => Ok(Err(objection)),
            Ok(Err(HelperError::TimedOut)) => Err(Halt::Limit(compile_limit(budget.compile_time))),
            Ok(Err(unfinished)) => Ok(Err(format!("compiling it {unfinished}"))),
            Err(error) => Ok(Err(error.to_string())),
        }
    }
}

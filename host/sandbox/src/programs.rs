//! The host's side of the `programs` interface: one guest runs another, or a native command.

use std::sync::Arc;

use rand::{RngExt, SeedableRng, rngs::ChaCha20Rng};

use crate::call::{Call, Entropy, Halt, Outcome};
use crate::plugin::bindings::lockgate::plugin::programs;
use crate::state::State;

pub use programs::{Command, Finished};

/// The inner error says why the command could not be started. A halt ends the caller too.
pub type Launched = Outcome<Result<Finished, String>>;

/// Finds and runs what a guest asks for.
#[async_trait::async_trait]
pub trait Launcher: Send + Sync {
    fn interpreters(&self) -> Vec<String>;

    fn native_commands(&self) -> Vec<Vec<String>>;

    /// `call` is the caller's own, with the command's environment and working directory.
    async fn launch(&self, call: Call, words: Vec<String>, stdin: Vec<u8>) -> Launched;
}

/// What a guest's children inherit.
pub(crate) struct Parent {
    launcher: Arc<dyn Launcher>,
    call: Call,
    seeds: ChaCha20Rng,
}

impl Parent {
    pub fn of(call: &Call) -> Option<Self> {
        let mut seeds = ChaCha20Rng::from_seed(call.entropy.seed);
        // The guest's own random numbers are stream 0.
        seeds.set_stream(1);
        let launcher = call.launcher.clone()?;
        Some(Self { launcher, call: Call { launcher: None, ..call.clone() }, seeds })
    }
}

impl programs::Host for State {
    async fn interpreters(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(self.parent.iter().flat_map(|parent| parent.launcher.interpreters()).collect())
    }

    async fn native_commands(&mut self) -> wasmtime::Result<Vec<Vec<String>>> {
        Ok(self.parent.iter().flat_map(|parent| parent.launcher.native_commands()).collect())
    }

    async fn run(&mut self, command: Command) -> wasmtime::Result<Result<Finished, String>> {
        let Some(Parent { launcher, call, seeds }) = &mut self.parent else {
            return Ok(Err("this guest cannot run programs".into()));
        };
        let Command { words, env, cwd, stdin } = command;
        let Ok(cwd) = crate::fs::absolute("/", &cwd) else {
            return Ok(Err("its working directory is not a valid path".into()));
        };
        let entropy = Entropy { clock_ms: self.clock.unix_ms(), seed: seeds.random() };
        let child = Call { env, cwd, entropy, ..call.clone() };
        let Outcome { result, printed, .. } = launcher.launch(child, words, stdin).await;
        result.or_else(|halt: Halt| {
            self.stderr.add(&printed)?;
            Err(halt.into())
        })
    }
}

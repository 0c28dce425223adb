//! The host's side of the `programs` interface: one guest runs another, or a native command.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::ChaCha20Rng};

use crate::Limit;
use crate::call::{Call, CallOutcome, Entropy, Halt};
use crate::fs::{STDIN, is_input_path};
use crate::plugin::bindings::lockgate::plugin::programs;
use crate::state::State;

pub use crate::fs::Inputs;
pub use programs::{Command, Finished};

/// As a command's first word, this and a number of milliseconds limit the time of the rest.
const TIMEOUT: &str = "lockgate:timeout";
/// The exit code of a command that passed that limit.
const TIMED_OUT: u8 = 124;

/// The stdin among `inputs`.
pub fn stdin_of(inputs: &Inputs) -> &[u8] {
    inputs.get(STDIN).map_or(&[], |bytes| bytes)
}

/// The inner error says why the command could not be started. A halt ends the caller too.
pub type Launched = CallOutcome<Result<Finished, String>>;

/// Finds and runs what a guest asks for.
#[async_trait::async_trait]
pub trait Launcher: Send + Sync {
    fn interpreters(&self) -> Vec<String>;

    fn native_commands(&self) -> Vec<Vec<String>>;

    /// `call` is the caller's own, with the command's environment and working directory.
    async fn launch(&self, call: Call, words: Vec<String>, inputs: Inputs) -> Launched;
}

/// What a guest's children inherit.
pub(crate) struct Parent {
    launcher: Arc<dyn Launcher>,
    call: Call,
    seeds: ChaCha20Rng,
    /// For the next child, by path.
    inputs: HashMap<String, Vec<u8>>,
    input_bytes: u64,
}

impl Parent {
    pub fn of(call: &Call) -> Option<Self> {
        let mut seeds = ChaCha20Rng::from_seed(call.entropy.seed);
        // The guest's own random numbers are stream 0.
        seeds.set_stream(1);
        let launcher = call.launcher.clone()?;
        let call = Call { launcher: None, ..call.clone() };
        Some(Self { launcher, call, seeds, inputs: HashMap::new(), input_bytes: 0 })
    }

    fn add_input(&mut self, path: String, bytes: &[u8]) -> Result<(), Limit> {
        self.input_bytes += (path.len() + bytes.len()) as u64;
        if self.input_bytes > self.call.memory.piped_bytes() {
            let what = "what a program is handed, which is half of --max-memory";
            return Err(Limit::bytes(what, self.call.memory.piped_bytes()));
        }
        self.inputs.entry(path).or_default().extend_from_slice(bytes);
        Ok(())
    }

    fn take_inputs(&mut self) -> Inputs {
        self.input_bytes = 0;
        Inputs::for_program(self.inputs.drain().map(|(path, bytes)| (path, bytes.into())).collect())
    }
}

fn split_limit(words: Vec<String>) -> (Option<Duration>, Vec<String>) {
    match &words[..] {
        [first, limit, rest @ ..] if first == TIMEOUT => {
            (limit.parse().ok().map(Duration::from_millis), rest.to_vec())
        }
        _ => (None, words),
    }
}

impl programs::Host for State {
    async fn interpreters(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(self.parent.iter().flat_map(|parent| parent.launcher.interpreters()).collect())
    }

    async fn native_commands(&mut self) -> wasmtime::Result<Vec<Vec<String>>> {
        Ok(self.parent.iter().flat_map(|parent| parent.launcher.native_commands()).collect())
    }

    async fn add_input(&mut self, path: String, bytes: Vec<u8>) -> wasmtime::Result<()> {
        wasmtime::ensure!(is_input_path(&path), "it gave an input a path that none can have");
        Ok(self.parent.iter_mut().try_for_each(|parent| parent.add_input(path.clone(), &bytes))?)
    }

    async fn run(&mut self, command: Command) -> wasmtime::Result<Result<Finished, String>> {
        let Some(parent) = &mut self.parent else {
            return Ok(Err("this guest cannot run programs".into()));
        };
        let Command { words, env, cwd, stdin } = command;
        parent.add_input(STDIN.into(), &stdin)?;
        let inputs = parent.take_inputs();
        let Parent { launcher, call, seeds, .. } = parent;
        let Ok(cwd) = crate::fs::absolute("/", &cwd) else {
            return Ok(Err("its working directory is not a valid path".into()));
        };
        let entropy = Entropy { clock_ms: self.clock.unix_ms(), seed: seeds.random() };
        let (limit, words) = split_limit(words);
        let limit = limit.filter(|limit| *limit < call.timeout);
        let timeout = limit.unwrap_or(call.timeout);
        let child = Call { env, cwd, entropy, timeout, ..call.clone() };
        let CallOutcome { result, printed, .. } =
            launcher.launch(child, words, inputs.clone()).await;
        self.inputs.add_report(&inputs);
        if let Some(clock) = inputs.programs_clock() {
            self.clock.add_time_of(&clock);
        }
        if limit.is_some() && matches!(result, Err(Halt::TimedOut)) {
            return Ok(Ok(Finished { code: TIMED_OUT, stdout: Vec::new(), stderr: printed }));
        }
        result.or_else(|halt: Halt| {
            self.stderr.add(&printed)?;
            Err(halt.into())
        })
    }
}

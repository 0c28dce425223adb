//! The host's side of the `programs` interface: one guest runs another, or a native command.

use std::time::Duration;

use rand::RngExt;

use crate::bindings::lockgate::plugin::programs::{self, Command, Finished};
use crate::call::{Call, CallOutcome, Entropy, Halt};
use crate::inputs::{STDIN, is_input_path};
use crate::programs::Parent;
use crate::state::GuestState;

/// As a command's first word, this and a number of milliseconds limit the time of the rest.
const TIMEOUT: &str = "lockgate:timeout";
/// The exit code of a command that passed that limit.
const TIMED_OUT: u8 = 124;

fn split_limit(argv: Vec<String>) -> (Option<Duration>, Vec<String>) {
    match &argv[..] {
        [first, limit, rest @ ..] if first == TIMEOUT => {
            (limit.parse().ok().map(Duration::from_millis), rest.to_vec())
        }
        _ => (None, argv),
    }
}

impl programs::Host for GuestState {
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
        let Command { words: argv, env, cwd, stdin } = command;
        parent.add_input(STDIN.into(), &stdin)?;
        let inputs = parent.take_inputs();
        let Parent { launcher, call, seeds, .. } = parent;
        let Ok(cwd) = crate::fs::absolute("/", &cwd) else {
            return Ok(Err("its working directory is not a valid path".into()));
        };
        let entropy = Entropy { clock_ms: self.clock.unix_ms(), seed: seeds.random() };
        let (limit, argv) = split_limit(argv);
        let limit = limit.filter(|limit| *limit < call.timeout);
        let timeout = limit.unwrap_or(call.timeout);
        let child = Call { env, cwd, entropy, timeout, ..call.clone() };
        let CallOutcome { result, printed, .. } =
            launcher.launch(child, argv, inputs.clone()).await;
        self.inputs.add_report(&inputs);
        if let Some(clock) = inputs.programs_clock() {
            self.clock.add_time_of(&clock);
        }
        let has_timed_out = limit.is_some() && matches!(result, Err(Halt::TimedOut));
        self.inputs.report_timeout(has_timed_out);
        if has_timed_out {
            return Ok(Ok(Finished { code: TIMED_OUT, stdout: Vec::new(), stderr: printed }));
        }
        result.or_else(|halt: Halt| {
            self.stderr.add(&printed)?;
            Err(halt.into())
        })
    }
}

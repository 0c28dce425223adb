//! The host's side of `programs`, `subprocesses` and `native-programs`: one guest runs another, or a
//! native command.

use std::time::Duration;

use rand::RngExt;

use crate::bindings::lockgate::plugin::native_programs;
use crate::bindings::lockgate::plugin::programs::{self, Command, Finished};
use crate::bindings::lockgate::plugin::subprocesses::{self, Options, Report};
use crate::call::{Call, CallOutcome, Entropy, Halt};
use crate::capture::Capture;
use crate::inputs::{Inputs, STDIN, is_input_path};
use crate::programs::Parent;
use crate::state::GuestState;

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
        let options = Options { time_limit_ms: None, join_output: false };
        let report = subprocesses::Host::run(self, command, options).await?;
        Ok(report.and_then(|report| report.finished.ok_or("it ran out of time".into())))
    }
}

impl native_programs::Host for GuestState {
    fn granted(&mut self) -> Vec<String> {
        self.parent.iter().flat_map(|parent| parent.launcher.native_programs()).collect()
    }
}

/// Shows what a command had printed when its caller ran out of time. A test that hangs is found so.
struct LeftOutput {
    inputs: Inputs,
    to: Capture,
}

impl Drop for LeftOutput {
    fn drop(&mut self) {
        // The guest is ending already, so what has no room is only left out.
        let _ = self.to.add(&self.inputs.take_left_output());
    }
}

impl subprocesses::Host for GuestState {
    async fn run(
        &mut self,
        command: Command,
        options: Options,
    ) -> wasmtime::Result<Result<Report, String>> {
        let Some(parent) = &mut self.parent else {
            return Ok(Err("this guest cannot run programs".into()));
        };
        let Command { words: argv, env, cwd, stdin } = command;
        parent.add_input(STDIN.into(), &stdin)?;
        let inputs = parent.take_inputs().with_joined_output(options.join_output);
        let Parent { launcher, call, seeds, .. } = parent;
        let Ok(cwd) = crate::fs::absolute("/", &cwd) else {
            return Ok(Err("its working directory is not a valid path".into()));
        };
        let entropy = Entropy { clock_ms: self.clock.unix_ms(), seed: seeds.random() };
        let limit = options.time_limit_ms.map(Duration::from_millis);
        let limit = limit.filter(|limit| *limit < call.timeout);
        let timeout = limit.unwrap_or(call.timeout);
        let inputs = inputs.with_own_time_limit(limit.is_some());
        let _left = LeftOutput { inputs: inputs.clone(), to: self.stderr.clone() };
        let child = Call { env, cwd, entropy, timeout, ..call.clone() };
        let CallOutcome { result, printed, .. } =
            launcher.launch(child, argv, inputs.clone()).await;
        if let Some(clock) = inputs.programs_clock() {
            self.clock.add_time_of(&clock);
        }
        match result {
            Ok(started) => Ok(started.map(|finished| inputs.report(Some(finished)))),
            Err(Halt::TimedOut) if limit.is_some() => Ok(Ok(inputs.report(None))),
            Err(halt) => {
                self.stderr.add(&printed)?;
                Err(halt.into())
            }
        }
    }
}

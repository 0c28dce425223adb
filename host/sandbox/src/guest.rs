//! Calling a guest: one fresh instance, on a clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre};
use wasmtime_wasi::p2::bindings::Command;

use crate::bindings::exports::lockgate::agent::{model, tools};
use crate::bindings::exports::lockgate::plugin::judgement;
use crate::call::{Call, CallOutcome, Halt};
use crate::capture::Capture;
use crate::http::Endpoint;
use crate::limits::{MAX_HANDLES, MAX_HOST_CALL_BYTES};
use crate::plugin::{
    Decider, Failure, NoDecisions, Reply, Request, ToolOutput, ToolSpec, TurnListener, Verdict,
};
use crate::pool::Pooled;
use crate::programs::{Finished, Inputs, Launched};
use crate::state::GuestState;

/// The time for a tool's call that sets none, so that one stuck command does not use up its stage.
const USUAL_TOOL_TIME: Duration = Duration::from_mins(5);

/// What a guest is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum World {
    /// A `wasi:cli/command` component, or a WASI 0.1 module.
    Command,
    Gate,
    Tool,
    Control,
    Provider,
}

/// How a command finds its files.
#[derive(Clone, Copy)]
pub enum Preopens {
    /// Only `/` is opened. This suits an interpreter, which finds its way from `/` and `$PWD` as a
    /// tool does.
    Root,
    /// Each mount is opened. This suits a program that knows nothing of Lockgate. Its libc starts
    /// in `/` whatever it is told, but looks under a preopen named `.` for any path that no other
    /// preopen claims.
    EachMount,
}

/// Compiled and linked code. It holds no state, and is cheap to clone.
#[derive(Clone)]
pub struct Guest {
    pub(crate) pre: InstancePre<GuestState>,
    pub(crate) pooled: Option<Pooled>,
    pub(crate) worlds: Vec<World>,
}

impl Guest {
    pub fn implements(&self, world: World) -> bool {
        self.worlds.contains(&world)
    }

    /// Runs a command to its exit code. `arguments` starts with the command's own name.
    pub async fn run(
        &self,
        call: &Call,
        arguments: &[String],
        preopens: Preopens,
    ) -> CallOutcome<u8> {
        self.run_command(call, GuestState::new(call, arguments), preopens).await
    }

    /// Runs a command for another guest, which gets what it prints.
    pub async fn pipe(
        &self,
        call: &Call,
        arguments: &[String],
        inputs: Inputs,
        preopens: Preopens,
    ) -> Launched {
        let stdout = Capture::of_up_to(call.memory.piped_bytes() as usize);
        let is_joined = inputs.is_output_joined();
        let stderr = if is_joined { stdout.clone() } else { Capture::default() };
        let state = GuestState::with_streams(call, arguments, inputs, [stdout.clone(), stderr]);
        let mut ended = self.run_command(call, state, preopens).await;
        let finished = |code| {
            let printed = std::mem::take(&mut ended.printed);
            let (stdout, stderr) =
                if is_joined { (printed, Vec::new()) } else { (stdout.take(), printed) };
            Ok(Finished { code, stdout, stderr })
        };
        CallOutcome {
            result: ended.result.map(finished),
            printed: ended.printed,
            elapsed: ended.elapsed,
        }
    }

    async fn run_command(
        &self,
        call: &Call,
        mut state: GuestState,
        preopens: Preopens,
    ) -> CallOutcome<u8> {
        if let Preopens::EachMount = preopens {
            state.preopen_each_mount(&call.cwd);
        }
        let work = async |store: &mut Store<GuestState>, instance: Instance| {
            let command = Command::new(&mut *store, &instance)?;
            Ok(u8::from(command.wasi_cli_run().call_run(store).await?.is_err()))
        };
        let mut outcome = self.supervise(call, state, &mut NoDecisions, work).await;
        if let Err(Halt::Exited(code)) = outcome.result {
            outcome.result = Ok(code);
        }
        outcome
    }

    /// Asks a typed gate about the file at the guest path `output`.
    pub async fn judge(&self, call: &Call, output: &str) -> CallOutcome<Verdict> {
        let mut state = GuestState::new(call, &[]);
        state.preopen_each_mount(&call.cwd);
        let work = async |store: &mut Store<GuestState>, instance: Instance| {
            let gate = judgement::GuestIndices::new(&instance.instance_pre(&*store))?
                .load(&mut *store, &instance)?;
            gate.call_judge(store, output).await
        };
        self.supervise(call, state, &mut NoDecisions, work).await
    }

    /// Lists a tool or control guest's tools.
    pub async fn describe(
        &self,
        call: &Call,
        decider: &impl Decider,
    ) -> CallOutcome<Vec<ToolSpec>> {
        let mut state = GuestState::new(call, &[]);
        state.imports.granted = decider.offer();
        let work = async |store: &mut Store<GuestState>, instance: Instance| {
            let tools = tools::GuestIndices::new(&instance.instance_pre(&*store))?
                .load(&mut *store, &instance)?;
            tools.call_describe(store).await
        };
        self.supervise(call, state, &mut NoDecisions, work).await
    }

    /// Calls one tool. Only a control guest can reach `decider`.
    pub async fn call_tool(
        &self,
        call: &Call,
        name: &str,
        arguments: &str,
        decider: &mut impl Decider,
    ) -> CallOutcome<Result<ToolOutput, String>> {
        let mut state = GuestState::new(call, &[]);
        state.imports.time_limit.send_replace(Some(USUAL_TOOL_TIME));
        state.imports.granted = decider.offer();
        let work = async |store: &mut Store<GuestState>, instance: Instance| {
            let tools = tools::GuestIndices::new(&instance.instance_pre(&*store))?
                .load(&mut *store, &instance)?;
            tools.call_call(store, name, arguments).await
        };
        self.supervise(call, state, decider, work).await
    }

    /// Asks a provider for one turn. `endpoint` is all of the network that it can reach.
    pub async fn turn(
        &self,
        call: &Call,
        request: &Request,
        endpoint: Option<&Endpoint>,
        listener: Arc<dyn TurnListener>,
    ) -> CallOutcome<Result<Reply, Failure>> {
        let mut state = GuestState::new(call, &[]);
        state.network.endpoint = endpoint.cloned();
        state.imports.listener = Some(listener);
        let work = async |store: &mut Store<GuestState>, instance: Instance| {
            let model = model::GuestIndices::new(&instance.instance_pre(&*store))?
                .load(&mut *store, &instance)?;
            model.call_turn(store, request).await
        };
        self.supervise(call, state, &mut NoDecisions, work).await
    }

    /// A running guest yields at every epoch, and a waiting one is a pending future. So dropping
    /// the future ends it, wherever it is.
    async fn supervise<T>(
        &self,
        call: &Call,
        mut state: GuestState,
        decider: &mut impl Decider,
        work: impl AsyncFnOnce(&mut Store<GuestState>, Instance) -> wasmtime::Result<T>,
    ) -> CallOutcome<T> {
        let (asker, mut questions) = mpsc::channel(1);
        state.imports.questions = Some(asker);
        let printed = state.stderr.clone();
        let mut own_limit = state.imports.time_limit.subscribe();
        let placed =
            self.pooled.as_ref().and_then(|in_pool| Some((in_pool, in_pool.place(&call.memory)?)));
        let pre = placed.as_ref().map_or(&self.pre, |(in_pool, _)| &in_pool.pre);
        let mut store = Store::new(pre.engine(), state);
        store.limiter(|state| &mut state.limiter);
        // This cap is looser than the one on the table, so that the error is the one that we can
        // name.
        store.set_max_component_handles(4 * MAX_HANDLES);
        store.set_hostcall_fuel(MAX_HOST_CALL_BYTES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);

        let mut running = Box::pin(async {
            let instance = pre.instantiate_async(&mut store).await?;
            work(&mut store, instance).await
        });
        let mut start = Instant::now();
        let result = loop {
            let time = own_limit.borrow().map_or(call.timeout, |own| own.min(call.timeout));
            tokio::select! {
                biased;
                () = call.cancel.cancelled() => break Err(Halt::Cancelled),
                result = &mut running => break result.map_err(Halt::from),
                Ok(()) = own_limit.changed() => {}
                () = sleep_until(start + time) => break Err(Halt::TimedOut),
                Some((decision, reply)) = questions.recv() => {
                    let asked = Instant::now();
                    let _ = reply.send(decider.decide(decision).await);
                    start += asked.elapsed();
                }
            }
        };
        // A native command that is cut off adds to what was printed.
        drop(running);
        CallOutcome { result, printed: printed.take(), elapsed: start.elapsed() }
    }
}

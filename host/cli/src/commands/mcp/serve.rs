//! `mcp serve`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use lockgate_assembly::{OPTION_NAMES, RequestSource};
use lockgate_record::{ChildLink, Entry, Event, Summary};
use lockgate_runtime::{Observer, RunOptions, RunPreview, Runtime, StartError, StopHandle};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::result::ServedResult;
use super::workflows::{ServedWorkflow, check_all};
use crate::commands::job_args::{JobOptions, options_of};
use crate::commands::run::block_on;
use crate::commands::run_flags::{GrantFlags, LimitFlags};
use crate::error::Error;
use crate::terminal::{Notices, progress_line};

#[derive(Args)]
pub struct ServeArgs {
    /// An assembly's flow, as for `run start`, or a flow file, as for `flow run`
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<String>,
    #[command(flatten)]
    options: JobOptions,
    /// Use the flows and agents under .pi/ in the directory of --in too
    #[arg(long, requires = "workspace")]
    project: bool,
    /// Take every model reply from this JSON file
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    limits: LimitFlags,
}

struct WorkflowServer {
    runtime: Runtime,
    workflows: Vec<ServedWorkflow>,
}

/// Serves until the client hangs up or a signal comes. Either cancels the runs that are going.
pub fn serve(args: ServeArgs, runtime: &Runtime) -> Result<u8, Error> {
    let ServeArgs { targets, options, project, script, grants, limits } = args;
    let mut options = options_of(options.invocation(String::new()).map_err(Error::run_refused)?);
    let slots: Vec<_> =
        options.flags.extract_if(.., |(name, _)| !OPTION_NAMES.contains(&name.as_str())).collect();
    let options = RunOptions { script, grants: grants.into(), limits: limits.into(), ..options };
    let project = options.workspace.as_deref().filter(|_| project);
    block_on(async {
        let mut workflows = Vec::new();
        for target in &targets {
            workflows.push(
                ServedWorkflow::find(target, options.clone(), &slots, project, runtime).await?,
            );
        }
        check_all(&workflows, &slots)?;
        let stop = StopHandle::default();
        stop.raise_on_signals()?;
        let over = CancellationToken::new();
        let _cancel_runs = over.clone().drop_guard();
        let server = WorkflowServer { runtime: runtime.clone(), workflows };
        tokio::select! {
            () = stop.stopped() => Ok(0),
            ended = server.serve_stdio(over) => Ok(ended.map(|()| 0)?),
        }
    })
}

impl WorkflowServer {
    async fn serve_stdio(self, over: CancellationToken) -> anyhow::Result<()> {
        let (stdin, stdout) = rmcp::transport::stdio();
        // The library would let the calls that are going run on, at a cost, once their client has gone.
        let hung_up = over.clone();
        let stdin = InspectReader::new(stdin, move |bytes| {
            if bytes.is_empty() {
                hung_up.cancel();
            }
        });
        let service = self.serve_with_ct((stdin, stdout), over.clone()).await;
        match service {
            Ok(service) => Ok(service.waiting().await.map(drop)?),
            Err(_) if over.is_cancelled() => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn run(
        &self,
        served: &ServedWorkflow,
        request: String,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, StartError> {
        let (sender, mut lines) = mpsc::unbounded_channel();
        let options = RunOptions {
            // It is text whatever it starts with, so that a caller cannot have a file read by `@`.
            request: Some(RequestSource::Text(request)),
            observer: Some(Arc::new(ProgressLines(sender))),
            ..served.options.clone()
        };
        let running = async {
            self.runtime.prepare(served.workflow(), options).await?.start().result().await
        };
        let reporting = async {
            let mut count = 0.0;
            while let Some(line) = lines.recv().await {
                let Some(token) = context.meta.get_progress_token() else { continue };
                count += 1.0;
                let progress = ProgressNotificationParam::new(token, count).with_message(line);
                // A client that has gone needs no news.
                let _ = context.peer.notify_progress(progress).await;
            }
            std::future::pending().await
        };
        let finished = tokio::select! {
            biased;
            never = reporting => never,
            finished = running => finished?,
        };
        let is_success = finished.ending.is_success();
        let read = move || anyhow::Ok(serde_json::to_value(ServedResult::of(&finished)?)?);
        let value = tokio::task::spawn_blocking(read).await??;
        Ok(if is_success {
            CallToolResult::structured(value)
        } else {
            CallToolResult::structured_error(value)
        })
    }
}

impl ServerHandler for WorkflowServer {
    fn get_info(&self) -> ServerConfig {
        let mut config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        config.server_info = Implementation::new("lockgate", env!("CARGO_PKG_VERSION"));
        config
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.workflows.iter().map(|it| it.tool.clone()).collect(),
        ))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let served = self.workflows.iter().find(|it| it.tool.name == call.name);
        let unknown =
            || ErrorData::invalid_params(format!("There is no tool `{}`.", call.name), None);
        let served = served.ok_or_else(unknown)?;
        let failed = |text: String| CallToolResult::error(vec![ContentBlock::text(text)]);
        let mut arguments = call.arguments.unwrap_or_default();
        let (Some(Value::String(request)), true) =
            (arguments.remove("request"), arguments.is_empty())
        else {
            return Ok(failed(
                "Give one argument, `request`, which is a text. All else was fixed at launch."
                    .into(),
            )
            .into());
        };
        // Dropping a run's handle cancels the run, which then closes its record.
        let ended = context.ct.run_until_cancelled(self.run(served, request, &context)).await;
        Ok(match ended {
            Some(Ok(result)) => result,
            Some(Err(error)) => failed(Error::from(error).message),
            None => failed("The call was cancelled.".into()),
        }
        .into())
    }
}

/// Passes on a line for each thing that has happened in a run.
struct ProgressLines(UnboundedSender<String>);

impl ProgressLines {
    fn send(&self, line: Option<String>) {
        // The call may have been cancelled.
        line.into_iter().for_each(|line| _ = self.0.send(line));
    }
}

impl Observer for ProgressLines {
    fn compiling(&self, guest: &str) {
        self.send(Some(format!("Compiling {guest}")));
    }

    fn starting(&self, preview: &RunPreview) {
        Notices { json: true }.starting(preview);
    }

    fn recorded(&self, lineage: &[ChildLink], entry: &Entry, summary: &Summary) {
        self.send(match (&entry.event, &entry.at) {
            (Event::RunStart(start), _) if lineage.is_empty() => {
                Some(format!("The run {} has started.", start.run))
            }
            // Clients give up on a call that is silent for long, as one stage can be.
            (Event::Turn(_), Some(at)) => Some(format!("{}: the model has replied", at.stage)),
            _ => progress_line(lineage, entry, summary),
        });
    }
}

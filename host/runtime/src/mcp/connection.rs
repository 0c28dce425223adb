//! The connection to one MCP server, with bounds on its time and on what it sends.

use std::ffi::OsString;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use lockgate_home::{McpServer, McpTransport, USUAL_SERVER_VARIABLES};
use lockgate_sandbox::{Credentials, Endpoint, ProxySettings};
use lockgate_workspace::ProviderKeys;
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientConfig, Implementation, JsonObject,
    ProtocolVersion, Tool,
};
use rmcp::service::ClientInitializeError::{LegacyFallbackFailed, TransportError};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService, ServiceError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rustix::process::Signal;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::process::ServerProcess;

use crate::runtime::Runtime;

const START_TIME: Duration = Duration::from_mins(1);
const CALL_TIME: Duration = Duration::from_mins(5);
const CLOSE_TIME: Duration = Duration::from_secs(1);
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A server that writes more than this between one call and the next is flooding.
const MAX_UNASKED_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
const MAX_LIST_PAGES: usize = 100;
const QUOTED_STDERR_LINES: usize = 5;
const QUOTED_CHARS: usize = 1000;

type Client = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    /// Calls share this lock, and closing takes it.
    client: tokio::sync::RwLock<Client>,
    server: Supervised,
    call_time: Duration,
}

/// What is watched of a server while it is waited for.
#[derive(Default)]
struct Supervised {
    process: Option<ServerProcess>,
    /// What it has written since it was last asked for anything.
    written_bytes: Arc<AtomicUsize>,
    flooded: CancellationToken,
    keys: ProviderKeys,
}

impl Connection {
    /// Starts or reaches the server, and lists its tools. An error is a phrase that starts with a verb.
    pub async fn open(
        settings: &McpServer,
        runtime: &Runtime,
        keys: &ProviderKeys,
    ) -> anyhow::Result<(Self, Vec<Tool>)> {
        let mut server = Supervised { keys: keys.clone(), ..Supervised::default() };
        let start_time = settings.timeout.unwrap_or(START_TIME);
        let call_time = settings.timeout.unwrap_or(CALL_TIME);
        let (client, tools) = match &settings.transport {
            McpTransport::Stdio { program, arguments, env } => {
                // In a stranger's repository, a command such as `npx` would run the stranger's code.
                let started = ServerProcess::start(
                    program,
                    arguments,
                    variables(env, runtime)?,
                    &runtime.home.root,
                );
                let (process, stdout, stdin) =
                    started.with_context(|| format!("cannot be started as `{program}`"))?;
                server.process = Some(process);
                let (written, flooded) = (server.written_bytes.clone(), server.flooded.clone());
                let stdout = InspectReader::new(stdout, move |bytes| {
                    // Many short lines are as much work as a few long ones.
                    let count = bytes.len() + 64 * memchr::memchr_iter(b'\n', bytes).count();
                    if written.fetch_add(count, Ordering::Relaxed) > MAX_UNASKED_BYTES {
                        flooded.cancel();
                    }
                });
                let transport = AsyncRwTransport::new_client(stdout, stdin);
                server
                    .bounded(start_time, greet(transport.with_max_line_length(MAX_MESSAGE_BYTES)))
                    .await?
            }
            McpTransport::Http { url, key_env } => {
                let proxies = ProxySettings::from_variables(|name| runtime.environment.text(name));
                let silence = Some(call_time.max(start_time) + CLOSE_TIME);
                let endpoint = Endpoint::new(url, Credentials::default(), silence, &proxies);
                let endpoint = endpoint.context("has a url that cannot be used")?;
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                config.auth_header =
                    key_env.as_deref().map(|name| key(name, runtime)).transpose()?;
                config.max_sse_event_size = MAX_MESSAGE_BYTES;
                config.max_json_response_size = MAX_MESSAGE_BYTES;
                endpoint.probe().await.with_context(|| format!("does not answer at {url}"))?;
                let transport =
                    StreamableHttpClientTransport::with_client(endpoint.client(), config);
                server.bounded(start_time, greet(transport)).await?
            }
        };
        Ok((Self { client: client.into(), server, call_time }, tools))
    }

    /// Dropping the future tells the server that the call is cancelled.
    pub async fn call(&self, tool: &str, arguments: JsonObject) -> anyhow::Result<CallToolResult> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let call = async { self.client.read().await.call_tool(request).await.map_err(in_words) };
        self.server.bounded(self.call_time, call).await
    }

    pub async fn close(&self) {
        // A server that takes no leave is ended all the same.
        let _ = self.client.write().await.close_with_timeout(CLOSE_TIME).await;
        if let Some(process) = &self.server.process {
            process.end().await;
        }
    }
}

impl Supervised {
    async fn bounded<T>(
        &self,
        time: Duration,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        self.written_bytes.store(0, Ordering::Relaxed);
        let error = tokio::select! {
            biased;
            () = self.flooded.cancelled() => {
                self.process.iter().for_each(|process| process.signal(Signal::KILL));
                bail!("flooded its connection, and was stopped")
            }
            result = work => match result {
                Ok(value) => return Ok(value),
                Err(error) => error,
            },
            () = tokio::time::sleep(time) => {
                anyhow!("gave no answer within its `timeout` of {} s", time.as_secs())
            }
        };
        let words = match &self.process {
            Some(process) if !error.is::<Refusal>() => process.last_words().await,
            _ => (None, String::new()),
        };
        Err(anyhow!(self.explain(&error, words)))
    }

    fn explain(
        &self,
        error: &anyhow::Error,
        (status, stderr): (Option<ExitStatus>, String),
    ) -> String {
        let what =
            status.map_or_else(|| format!("{error:#}"), |status| format!("has ended ({status})"));
        let lines: Vec<&str> = stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(QUOTED_STDERR_LINES)..];
        let lines = what.lines().chain(last.iter().copied()).map(|line| {
            match self.keys.are_in(line.as_bytes()) {
                true => "[This line holds a key, so it is withheld.]".into(),
                false => line.chars().take(QUOTED_CHARS).collect::<String>(),
            }
        });
        lines.take(2 * QUOTED_STDERR_LINES).collect::<Vec<_>>().join("\n")
    }
}

/// The server is well, and has turned a request down.
#[derive(Debug, thiserror::Error)]
#[error("refused the request: {0}")]
struct Refusal(String);

fn in_words(error: ServiceError) -> anyhow::Error {
    match error {
        ServiceError::McpError(error) => Refusal(error.message.into()).into(),
        ServiceError::TransportClosed => anyhow!("has closed its connection"),
        ServiceError::ResponseTooLarge { .. } => {
            anyhow!("sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20)
        }
        ServiceError::TransportSend(sending) => anyhow!("failed: {}", sending.error),
        other => anyhow!("failed: {other}"),
    }
}

/// Agrees on a revision of the protocol, and lists the tools.
async fn greet<E, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> anyhow::Result<(Client, Vec<Tool>)>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    };
    let config = ClientConfig::new(
        Default::default(),
        Implementation::new("lockgate", env!("CARGO_PKG_VERSION")),
    );
    let client = config.serve_with_lifecycle(transport, lifecycle).await.map_err(|error| {
        match if let LegacyFallbackFailed { fallback, .. } = error { *fallback } else { error } {
            error if error.is_authorization_required() => {
                anyhow!("needs a valid key, in its `key-env`")
            }
            TransportError { error: sending, .. } => {
                anyhow!("did not start a session: {}", sending.error)
            }
            other => anyhow!("did not start a session: {other}"),
        }
    })?;
    let tools = client.list_all_tools_with_max_pages(MAX_LIST_PAGES).await.map_err(in_words)?;
    Ok((client, tools.items))
}

fn key(name: &str, runtime: &Runtime) -> anyhow::Result<String> {
    let key = runtime.secrets.key(name).map(|key| key.trim().to_owned());
    key.filter(|key| !key.is_empty()).with_context(|| format!("needs ${name}, which is not set"))
}

fn variables(env: &[String], runtime: &Runtime) -> anyhow::Result<Vec<(OsString, OsString)>> {
    let usual = USUAL_SERVER_VARIABLES.into_iter();
    let usual =
        usual.filter_map(|name| Some(Ok((name.into(), runtime.environment.get(name)?.into()))));
    let named = env.iter().filter(|it| !USUAL_SERVER_VARIABLES.contains(&it.as_str()));
    let named = named.map(|entry| match entry.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => Ok((entry.into(), key(entry, runtime)?.into())),
    });
    usual.chain(named).collect()
}

//! An entry under `mcp` in `lockgate.yaml`: a server of the Model Context Protocol.

use std::time::Duration;

use serde::Deserialize;

use crate::limits::TimeLimit;

/// A server that is started as a command gets these variables of the operator's without asking.
pub const USUAL_SERVER_VARIABLES: [&str; 8] =
    ["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"];

#[derive(Clone, Deserialize)]
#[serde(try_from = "WrittenServer")]
pub struct McpServer {
    pub transport: McpTransport,
    /// The time that it gets to start and for each call, if that is not the usual time.
    pub timeout: Option<Duration>,
}

#[derive(Clone)]
pub enum McpTransport {
    /// Each of `env` is `NAME=VALUE`, or the `NAME` of a variable that holds a key.
    Stdio {
        program: String,
        arguments: Vec<String>,
        env: Vec<String>,
    },
    Http {
        url: String,
        key_env: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct WrittenServer {
    command: Option<Vec<String>>,
    #[serde(default)]
    env: Vec<String>,
    url: Option<String>,
    key_env: Option<String>,
    timeout: Option<TimeLimit>,
}

impl TryFrom<WrittenServer> for McpServer {
    type Error = &'static str;

    fn try_from(written: WrittenServer) -> Result<Self, Self::Error> {
        let WrittenServer { command, env, url, key_env, timeout } = written;
        let transport = match (command.as_deref(), url) {
            (Some([program, arguments @ ..]), None) if key_env.is_none() => {
                McpTransport::Stdio { program: program.clone(), arguments: arguments.into(), env }
            }
            (None, Some(url)) if env.is_empty() => McpTransport::Http { url, key_env },
            _ => {
                return Err(
                    "an MCP server has a `command` and its `env`, or a `url` and its `key-env`",
                );
            }
        };
        Ok(Self { transport, timeout: timeout.map(|time| time.0) })
    }
}

impl McpServer {
    /// The variables that hold its keys.
    pub(crate) fn key_names(&self) -> Vec<String> {
        let is_key =
            |it: &&String| !it.contains('=') && !USUAL_SERVER_VARIABLES.contains(&it.as_str());
        match &self.transport {
            McpTransport::Stdio { env, .. } => env.iter().filter(is_key).cloned().collect(),
            McpTransport::Http { key_env, .. } => Vec::from_iter(key_env.clone()),
        }
    }
}

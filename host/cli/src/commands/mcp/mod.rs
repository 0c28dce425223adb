//! The `mcp` commands.

mod result;
mod serve;
mod workflows;

use clap::Subcommand;
use lockgate_runtime::{ListedTool, Runtime};

use crate::commands::args::SLOT_HELP;
use crate::commands::run::block_on;
use crate::error::Error;
use crate::out::{self, Out};
use crate::text;

const SHOWN_DESCRIPTION_CHARS: usize = 80;

#[derive(Subcommand)]
pub enum McpCommand {
    /// Start the MCP servers that lockgate.yaml names, and list their tools
    List {
        /// Only this server
        server: Option<String>,
    },
    /// Offer workflows as the tools of an MCP server, on stdin and stdout
    #[command(after_help = SLOT_HELP)]
    Serve(Box<serve::ServeArgs>),
}

/// Returns the exit code.
pub fn dispatch(command: McpCommand, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    match command {
        McpCommand::List { server } => list(server.as_deref(), runtime, out),
        McpCommand::Serve(args) => serve::serve(*args, runtime),
    }
}

fn list(server: Option<&str>, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let (tools, faults) = block_on(runtime.mcp_tools(server))?;
    if !tools.is_empty() || faults.is_empty() && out.json {
        let heading = ["TOOL", "OFFERED AS", "GRANTED", "DESCRIPTION"].map(String::from);
        out.answer(&tools, || text::table([heading].into_iter().chain(tools.iter().map(cells))))?;
    } else if faults.is_empty() {
        out::note(
            "There are no MCP tools. Servers are named under `mcp` in the home's lockgate.yaml.",
        );
    }
    if faults.is_empty() { Ok(0) } else { Err(Error::run_refused(faults)) }
}

fn cells(tool: &ListedTool) -> [String; 4] {
    let first_line = tool.description.trim().lines().next().unwrap_or_default();
    [
        format!("{}/{}", tool.server, tool.name),
        tool.offered_as.clone(),
        if tool.granted { "by the home" } else { "no" }.into(),
        first_line.chars().take(SHOWN_DESCRIPTION_CHARS).collect(),
    ]
}

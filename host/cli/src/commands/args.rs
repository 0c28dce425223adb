//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, CommandFactory, Parser, Subcommand};
use lockgate_assembly::REASONING_LEVELS;

use crate::commands::batch::BatchCommand;
use crate::commands::examples::with_examples;
use crate::commands::flow::FlowCommand;
use crate::commands::gate::GateCommand;
use crate::commands::home::HomeCommand;
use crate::commands::job_args::{JobArgs, name_slots};
use crate::commands::listing::ListFlags;
use crate::commands::mcp::McpCommand;
use crate::commands::model::ModelCommand;
use crate::commands::page::Paging;
use crate::commands::plugin::PluginCommand;
use crate::commands::run::RunCommand;
use crate::commands::store::SourceArgs;
use crate::error::Error;
use crate::out::Out;

pub const SLOT_HELP: &str = "Each slot that the assembly declares is supplied as --NAME PATH.";

/// Runs AI-agent workflows that you did not write, with every acting part in a sandbox
#[derive(Parser)]
#[command(name = "lockgate", version)]
pub struct Cli {
    #[command(subcommand)]
    pub noun: Noun,
    /// Where settings, assemblies and runs are kept [default: $BOT_HOME, or ~/.local/share/bot]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub home: Option<PathBuf>,
    /// Print one line of JSON
    #[arg(long, short, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Noun {
    /// Start runs and read them back
    #[command(subcommand)]
    Run(RunCommand),
    /// Check, plan, make and install assemblies
    #[command(subcommand)]
    Assembly(AssemblyCommand),
    /// Check, plan, make, install and run flow files
    #[command(subcommand)]
    Flow(FlowCommand),
    /// Run one workflow over many inputs
    #[command(subcommand)]
    Batch(BatchCommand),
    /// Try a gate that you are writing
    #[command(subcommand)]
    Gate(GateCommand),
    /// Choose the models that workflows run on
    #[command(subcommand)]
    Intelligence(IntelligenceCommand),
    /// See what models cost, and how much they can take
    #[command(subcommand)]
    Model(ModelCommand),
    /// Give agents the tools of MCP servers, or offer workflows as such tools
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Add tools, interpreters, and adapters for providers
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// See where things are kept
    #[command(subcommand)]
    Home(HomeCommand),
    /// Say how this machine would confine the programs of --allow-exec, or what to enable
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum AssemblyCommand {
    /// Make a small assembly that works, to start from
    New {
        /// The folder to make
        folder: PathBuf,
    },
    /// Find every fault, or list each stage with its inputs. Nothing is run
    #[command(after_help = SLOT_HELP)]
    Check(Box<AssemblyCheckArgs>),
    /// Draw the graph, with the worst case of each part
    Plan {
        #[command(flatten)]
        job: Box<JobArgs>,
        /// Print a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
    },
    /// Say what a flow would need and could cost. Nothing of it is run
    Audit(Box<JobArgs>),
    /// Copy an assembly into the home
    Install {
        #[command(flatten)]
        source: SourceArgs,
        /// What to call it [default: the source's last segment]
        #[arg(long)]
        name: Option<String>,
    },
    /// Give a working folder a name in the home, without copying it
    Link {
        /// The assembly's folder
        path: PathBuf,
        /// What to call it [default: the folder's name]
        #[arg(long)]
        name: Option<String>,
    },
    /// Fetch an installed assembly again, or all of them
    Update {
        /// The name that it was installed under [default: all]
        name: Option<String>,
    },
    /// Take an assembly out of the home. A link's folder stays
    Remove {
        /// The name that it was installed or linked under
        name: String,
    },
    /// List the home's assemblies
    List(ListFlags),
}

#[derive(Subcommand)]
pub enum IntelligenceCommand {
    /// Define an intelligence, and its provider if that is new
    Set(SetArgs),
    /// List the home's intelligences
    List,
    /// Make one real call to an intelligence's model
    Test {
        /// The intelligence's name, such as default
        name: String,
    },
}

#[derive(Args)]
pub struct AssemblyCheckArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub paging: Paging,
    /// Check it for a scripted run, which needs no intelligence
    #[arg(long, value_name = "FILE")]
    pub script: Option<PathBuf>,
}

#[derive(Args)]
pub struct SetArgs {
    /// What workflows call it. Those that name none use `default`
    pub name: String,
    /// anthropic, openai, google, ollama or another provider that Lockgate knows, or your own name for a server at --base-url
    #[arg(long)]
    pub provider: String,
    /// The provider's name for the model
    #[arg(long)]
    pub model: String,
    /// The API that the server speaks; see `plugin list` [default: as before, or openai]
    #[arg(long, value_name = "NAME")]
    pub plugin: Option<String>,
    /// The server, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The environment variable that holds the server's key
    #[arg(long, value_name = "NAME")]
    pub key_env: Option<String>,
    /// How hard the model thinks, if it can be told [default: as before, or medium]
    #[arg(long, value_parser = REASONING_LEVELS)]
    pub reasoning: Option<String>,
}

/// Parses `argv`. The form of the output is worked out first, since an error needs it too.
pub fn parse(argv: Vec<OsString>) -> (Out, Result<Cli, Error>) {
    let mut root = Cli::command();
    root.build();
    let options = || argv.iter().take_while(|word| *word != "--");
    let mut command = &root;
    let mut operation = Vec::new();
    for (before, word) in options().zip(options().skip(1)) {
        if let Some(subcommand) = command.find_subcommand(word).filter(|_| before != "--home") {
            operation.push(subcommand.get_name());
            command = subcommand;
        }
    }
    let json = options().any(|word| word == "--json" || word == "-j");
    let out = Out { json, operation: operation.join(".") };
    let takes_slots = command.get_arguments().any(|argument| argument.get_id() == "slots");
    let argv = if takes_slots { name_slots(argv, command) } else { argv };
    let parsed = Cli::try_parse_from(&argv).map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {
            // Only help needs the examples, so no other command spends time on them.
            let shown = with_examples(Cli::command(), &[]).try_get_matches_from(&argv);
            shown.err().unwrap_or(error).exit()
        }
        _ => refusal(&error),
    });
    (out, parsed)
}

/// Turns clap's error into ours. The format has causes of their own for some bad options.
fn refusal(error: &clap::Error) -> Error {
    let named = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = named(ContextKind::InvalidArg);
    let has_value = !named(ContextKind::InvalidValue).is_empty();
    let cause = match (error.kind(), argument.split(' ').next().unwrap_or_default()) {
        (ErrorKind::ArgumentConflict, _) if named(ContextKind::PriorArg) != argument => {
            "option-conflict"
        }
        (ErrorKind::ValueValidation, "--limit") => "limit-invalid",
        (ErrorKind::ValueValidation, "--since" | "--until") => "timestamp-invalid",
        (ErrorKind::InvalidValue, "--state") if has_value => "state-unknown",
        (ErrorKind::InvalidValue, "--cause") if has_value => "cause-unknown",
        _ => return Error::usage(error),
    };
    Error::request(cause, error.to_string().trim_end())
}

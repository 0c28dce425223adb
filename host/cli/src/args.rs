//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use lockgate_assembly::{Code, Fault, Invocation, REASONING_LEVELS, RequestSource};

use crate::error::Error;
use crate::out::Out;
use crate::page::Paging;

const SLOT_HELP: &str = "Each slot that the assembly declares is supplied as --NAME PATH.";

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
    /// Choose the models that workflows run on
    #[command(subcommand)]
    Intelligence(IntelligenceCommand),
}

#[derive(Subcommand)]
pub enum RunCommand {
    /// Run a flow, and print its output
    #[command(after_help = SLOT_HELP)]
    Start(Box<StartArgs>),
    /// List runs, newest first
    List(Paging),
    /// Show how a run and each of its stages ended
    Show {
        /// An id, the start of one, or `last`
        run: String,
    },
    /// Print every event of a run
    Events {
        /// An id, the start of one, or `last`
        run: String,
    },
    /// Print a run's or a stage's sealed output, after checking its hash
    Output {
        /// An id, the start of one, or `last`
        run: String,
        /// A stage's path in the flow, such as 01-draft
        stage: Option<String>,
        /// Print the exact bytes on a terminal too
        #[arg(long)]
        raw: bool,
    },
}

#[derive(Subcommand)]
pub enum IntelligenceCommand {
    /// Define an intelligence, and its provider if that is new
    Set(SetArgs),
}

/// What to run, and on what.
#[derive(Args)]
pub struct JobArgs {
    /// ./ASSEMBLY/FLOW, or NAME/FLOW for an assembly in the home
    target: String,
    /// The request's text, or @FILE [default: standard input]
    pub request: Option<String>,
    #[arg(hide = true)]
    surplus: Vec<String>,
    /// Give the run a copy-on-write view of DIR as its working directory
    #[arg(long = "in", value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Use this intelligence for every stage
    #[arg(long, value_name = "NAME")]
    intelligence: Option<String>,
    /// The time that each agent, gate and hook gets
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    timeout: Option<String>,
    /// How often a failed check may send an agent back
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    retries: Option<String>,
    /// What to do with the workspace's AGENTS.md and skills: ignore, announce or use
    #[arg(long, value_name = "HOW")]
    local_context: Option<String>,
    /// Filled by `name_slots`.
    #[arg(long = "slot:", hide = true)]
    slots: Vec<String>,
}

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    pub job: JobArgs,
    /// Take every model reply from this JSON file
    #[arg(long, value_name = "FILE")]
    pub script: Option<PathBuf>,
    /// Write the run's id to this file as soon as it has one
    #[arg(long, value_name = "FILE")]
    pub id_file: Option<PathBuf>,
    /// Your own tag for the run, kept in its record
    #[arg(long, value_name = "TEXT", value_parser = correlation)]
    pub correlation: Option<String>,
}

#[derive(Args)]
pub struct SetArgs {
    /// What workflows call it. Those that name none use `default`
    pub name: String,
    /// `openai`, or a name of your own for the server at --base-url
    #[arg(long)]
    pub provider: String,
    /// The provider's name for the model
    #[arg(long)]
    pub model: String,
    /// A server that speaks Chat Completions, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The environment variable that holds the server's key
    #[arg(long, value_name = "NAME")]
    pub key_env: Option<String>,
    /// How hard the model thinks, if it can be told
    #[arg(long, default_value = "medium", value_parser = REASONING_LEVELS)]
    pub reasoning: String,
}

fn correlation(text: &str) -> Result<String, &'static str> {
    (1..=256).contains(&text.len()).then(|| text.into()).ok_or("it must have 1 to 256 bytes")
}

impl JobArgs {
    /// The invocation, with its request if that is an argument.
    pub fn into_invocation(self) -> Result<Invocation, Vec<Fault>> {
        let invalid = |word: &str, sentence| Fault::new(Code::RequestInvalid, word, sentence);
        let surplus =
            self.surplus.iter().map(|word| invalid(word, "A request is one argument. Quote it."));
        let mut faults: Vec<Fault> = surplus.collect();
        let options = [
            ("intelligence", self.intelligence),
            ("timeout", self.timeout),
            ("retries", self.retries),
            ("local-context", self.local_context),
        ];
        let options = options.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        let mut flags: Vec<(String, String)> = options.collect();
        for slot in &self.slots {
            match slot.split_once('=') {
                None => faults
                    .push(invalid(&format!("--{slot}"), "It is not a switch. Give it a value.")),
                Some((name, _)) if flags.iter().any(|(given, _)| given == name) => {
                    faults.push(invalid(&format!("--{name}"), "It is given twice. Keep one."));
                }
                Some((name, value)) => flags.push((name.into(), value.into())),
            }
        }
        let request = self.request.map(RequestSource::Argument);
        let invocation =
            Invocation { target: self.target, request, flags, workspace: self.workspace };
        if faults.is_empty() { Ok(invocation) } else { Err(faults) }
    }
}

/// Parses `words`. How to answer is worked out first, since an error needs it too.
pub fn parse(words: Vec<OsString>) -> (Out, Result<Cli, Error>) {
    let mut root = Cli::command();
    root.build();
    let options = || words.iter().take_while(|word| *word != "--");
    let (mut command, mut operation) = (&root, Vec::new());
    for word in options() {
        if let Some(subcommand) = command.find_subcommand(word) {
            operation.push(subcommand.get_name());
            command = subcommand;
        }
    }
    let json = options().any(|word| word == "--json" || word == "-j");
    let out = Out { json, operation: operation.join(".") };
    let takes_slots = command.get_arguments().any(|argument| argument.get_id() == "slots");
    let words = if takes_slots { name_slots(words, command) } else { words };
    let parsed = Cli::try_parse_from(words).map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => error.exit(),
        _ => Error::usage(&error),
    });
    (out, parsed)
}

/// Slots are flags that only the assembly knows, so each unknown `--name value` is handed to the
/// parser as `--slot:=name=value`. The assembly then refuses those that it does not declare.
fn name_slots(words: Vec<OsString>, command: &clap::Command) -> Vec<OsString> {
    let is_known =
        |name: &str| command.get_arguments().any(|argument| argument.get_long() == Some(name));
    let (mut words, mut named) = (words.into_iter().peekable(), Vec::new());
    while let Some(word) = words.next_if(|word| word != "--") {
        let flag = word.to_str().and_then(|word| word.strip_prefix("--"));
        let Some(flag) = flag.filter(|flag| !is_known(flag.split('=').next().unwrap_or(flag)))
        else {
            named.push(word);
            continue;
        };
        let mut slot = OsString::from(format!("--slot:={flag}"));
        let is_value =
            |word: &OsString| !flag.contains('=') && !word.to_string_lossy().starts_with('-');
        if let Some(value) = words.next_if(is_value) {
            slot.extend(["=".into(), value]);
        }
        named.push(slot);
    }
    named.into_iter().chain(words).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_slot_can_be_named_like_a_flag() {
        let mut root = Cli::command();
        root.build();
        let verbs = root.get_subcommands().flat_map(clap::Command::get_subcommands);
        let with_slots = verbs.filter(|verb| verb.get_arguments().any(|a| a.get_id() == "slots"));
        let flags: Vec<&str> = with_slots
            .flat_map(clap::Command::get_arguments)
            .filter_map(clap::Arg::get_long)
            .collect();
        assert!(flags.contains(&"script"));
        for flag in flags.into_iter().filter(|flag| !flag.contains(['-', ':'])) {
            assert!(lockgate_assembly::RESERVED_FLAGS.contains(&flag), "--{flag}");
        }
    }
}

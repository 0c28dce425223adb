//! The arguments that name a job, some of which only the assembly knows.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::PathBuf;

use clap::Args;
use lockgate_assembly::{Invocation, MAX_REQUEST_BYTES, OPTION_NAMES, RequestSource};
use lockgate_runtime::RunOptions;
use lockgate_source::{Code, Diagnostic};

use crate::commands::run_flags::{GrantFlags, LimitFlags};

/// What to run, and on what.
#[derive(Args)]
pub struct JobArgs {
    /// ./ASSEMBLY/FLOW, or NAME/FLOW for an assembly in the home
    pub target: String,
    /// The request's text, or @FILE [a run reads standard input without it]
    pub request: Option<String>,
    #[arg(hide = true)]
    surplus: Vec<String>,
    #[command(flatten)]
    options: JobOptions,
}

#[derive(Args)]
pub struct JobOptions {
    /// The workspace, which is the directory to work on. A run changes only its own view of it
    #[arg(long = "in", value_name = "DIR")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    agents: AgentOptions,
    /// Filled by `name_slots`.
    #[arg(long = "slot:", hide = true)]
    slots: Vec<String>,
}

/// The options for the agents of either format.
#[derive(Args)]
pub struct AgentOptions {
    /// Put every agent on this intelligence, those of subflows too
    #[arg(long, value_name = "NAME", conflicts_with = "intelligence")]
    only_intelligence: Option<String>,
    /// Use this intelligence for the workflow's own agents, and not those of an assembly's subflows
    #[arg(long, value_name = "NAME")]
    intelligence: Option<String>,
    /// The time that each agent gets, and in an assembly each gate and hook, in seconds or as in 10m or 1h
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    timeout: Option<String>,
    /// How many times an agent may try again when its work fails
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    retries: Option<String>,
    /// What to do with the workspace's AGENTS.md and skills: ignore, announce or use
    #[arg(long, value_name = "HOW")]
    local_context: Option<String>,
}

impl AgentOptions {
    /// The intelligence of every agent, and the other options as flags.
    pub fn into_parts(self) -> (Option<String>, Flags) {
        let Self { only_intelligence, intelligence, timeout, retries, local_context } = self;
        let options = OPTION_NAMES.into_iter().zip([intelligence, timeout, retries, local_context]);
        let given = options.filter(|(_, value)| value.is_some());
        (only_intelligence, given.map(|(name, value)| (name.into(), value)).collect())
    }
}

/// What a run that is thrown away may use.
#[derive(Args)]
pub struct Allowances {
    /// Filled by `name_slots`.
    #[arg(long = "slot:", hide = true)]
    pub slots: Vec<String>,
    #[command(flatten)]
    pub grants: GrantFlags,
    #[command(flatten)]
    pub limits: LimitFlags,
}

impl Allowances {
    /// The options of a run that has these allowances, on top of the options in `flags`.
    pub fn into_options(self, flags: Flags) -> Result<RunOptions, Vec<Diagnostic>> {
        Ok(RunOptions {
            flags: slot_flags(flags, &self.slots)?,
            grants: self.grants.into(),
            limits: self.limits.into(),
            ..RunOptions::default()
        })
    }
}

/// The options that ask for what `invocation` does, less its target.
pub fn options_of(invocation: Invocation) -> RunOptions {
    let Invocation { request, flags, workspace, only_intelligence, .. } = invocation;
    RunOptions { request, flags, workspace, only_intelligence, ..RunOptions::default() }
}

impl JobArgs {
    /// The invocation, with its request if that is an argument.
    pub fn into_invocation(self) -> Result<Invocation, Vec<Diagnostic>> {
        let sentence = "A request is one argument. Quote it.";
        let surplus =
            self.surplus.iter().map(|word| Diagnostic::new(Code::RequestInvalid, word, sentence));
        let faults: Vec<Diagnostic> = surplus.collect();
        let request = self.request.map(RequestSource::from_argument);
        match self.options.invocation(self.target) {
            Ok(invocation) if faults.is_empty() => Ok(Invocation { request, ..invocation }),
            other => Err(faults.into_iter().chain(other.err().into_iter().flatten()).collect()),
        }
    }
}

impl JobOptions {
    /// An invocation with no request.
    pub fn invocation(self, target: String) -> Result<Invocation, Vec<Diagnostic>> {
        let Self { workspace, agents, slots } = self;
        let (only_intelligence, given) = agents.into_parts();
        let flags = slot_flags(given, &slots)?;
        Ok(Invocation { target, request: None, flags, workspace, only_intelligence })
    }
}

type Flags = Vec<(String, Option<String>)>;

/// Adds what [`name_slots`] gathered to `flags`.
fn slot_flags(mut flags: Flags, slots: &[String]) -> Result<Flags, Vec<Diagnostic>> {
    let invalid = |word: &str, sentence| Diagnostic::new(Code::RequestInvalid, word, sentence);
    let mut faults = Vec::new();
    for slot in slots {
        let (name, value) =
            slot.split_once('=').map_or((slot.as_str(), None), |(name, value)| (name, Some(value)));
        if flags.iter().any(|(given, _)| given == name) {
            faults.push(invalid(&format!("--{name}"), "It is given twice. Keep one."));
        } else if value.is_none() && name == "in" {
            faults.push(invalid("--in", "Give it a directory."));
        }
        flags.push((name.into(), value.map(Into::into)));
    }
    if faults.is_empty() { Ok(flags) } else { Err(faults) }
}

/// Slots are flags that only the assembly knows, so each unknown `--name value` is handed to the
/// parser as `--slot:=name=value`. The assembly then refuses those that it does not declare. An
/// option with no value goes the same way, to be refused in the format's terms.
pub fn name_slots(argv: Vec<OsString>, command: &clap::Command) -> Vec<OsString> {
    let is_known =
        |name: &str| command.get_arguments().any(|argument| argument.get_long() == Some(name));
    let is_value = |word: &OsString| word != "-j" && !word.to_string_lossy().starts_with("--");
    let mut argv = argv.into_iter().peekable();
    let mut named = Vec::new();
    while let Some(word) = argv.next_if(|word| word != "--") {
        let flag = word.to_str().and_then(|word| word.strip_prefix("--")).filter(|flag| {
            let lacks_value = (OPTION_NAMES.contains(flag) || *flag == "in")
                && !argv.peek().is_some_and(is_value);
            lacks_value || !is_known(flag.split('=').next().unwrap_or(flag))
        });
        let Some(flag) = flag else {
            named.push(word);
            continue;
        };
        let mut slot = OsString::from(format!("--slot:={flag}"));
        if let Some(value) = argv.next_if(|word| !flag.contains('=') && is_value(word)) {
            slot.extend(["=".into(), value]);
        }
        named.push(slot);
    }
    named.into_iter().chain(argv).collect()
}

/// Reads one byte past the limit at most, which is enough to be refused.
pub fn read_request(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use crate::commands::args::Cli;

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
        // `run start` hands --model to a slot of that name, and the others are not among its flags.
        let is_apart = |flag: &str| {
            flag.contains(['-', ':']) || ["model", "project", "out", "jobs"].contains(&flag)
        };
        for flag in flags.into_iter().filter(|flag| !is_apart(flag)) {
            assert!(lockgate_assembly::RESERVED_FLAGS.contains(&flag), "--{flag}");
        }
    }
}

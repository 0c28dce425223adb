//! What the operator lets a run have beyond its slots.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use lockgate_assembly::{RUNTIME_VARIABLES, Slot};
use lockgate_record::Grant;
use lockgate_sandbox::fs::Revealed;
use lockgate_sandbox::{AllowedHost, Key};
use lockgate_source::{Code, Diagnostic};
use serde::Deserialize;

/// The flags, which are also the keys of `grants` in `lockgate.yaml`.
#[derive(Clone, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Grants (each can be repeated)")]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Grants {
    /// Open a git-ignored or secret path, from the top of the shared directory
    #[arg(long, value_name = "GLOB")]
    pub reveal: Vec<String>,
    /// Give gates, hooks and programs a variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Let gates and hooks make HTTP requests to a host
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_net: Vec<String>,
    /// Let gates and hooks run exactly this native command line. It runs code that the agent wrote,
    /// with your own authority. The sandbox's promises do not cover it
    #[arg(long, value_name = "COMMAND")]
    // Never a default, so it has no key in the settings.
    #[serde(skip)]
    pub unsafe_exec: Vec<String>,
    /// Let a flow file's `commit` write the run's changes to a new branch, lockgate/SLUG
    #[arg(long)]
    #[serde(skip)]
    pub allow_commit: bool,
    /// Whether a `commit` may take changes to files that other programs act on. Its flag belongs to
    /// the commands that can commit.
    #[arg(skip)]
    #[serde(skip)]
    pub force: bool,
    /// Its flag belongs to the job.
    #[arg(skip)]
    pub(crate) only_intelligence: Option<String>,
}

/// Grants that have been checked.
pub(crate) struct Granted {
    pub revealed: Revealed,
    pub env: Vec<(String, String)>,
    pub hosts: Arc<[AllowedHost]>,
    pub native: Native,
    pub force: bool,
    /// Those of the command line, as the record keeps them.
    pub flags: Vec<Grant>,
    reveal: Vec<String>,
}

/// What `--unsafe-exec` grants.
pub(crate) struct Native {
    /// Each as its words.
    pub commands: Vec<Vec<String>>,
    /// The operator's, less every provider's key.
    pub env: Vec<(OsString, OsString)>,
}

impl Native {
    fn new(lines: &[String], keys: &[String]) -> Result<Self, Diagnostic> {
        let commands = lines.iter().map(|line| {
            let words = shlex::split(line).filter(|words| is_one_command(words));
            let sentence = format!(
                "`{line}` is not one program and its arguments. No shell reads it, so it can have no \
                 `|`, `&&`, redirection or NAME=VALUE; give the flag once for each command."
            );
            words.ok_or(Diagnostic::new(Code::ValueInvalid, "--unsafe-exec", sentence))
        });
        let env = std::env::vars_os().filter(|(name, value)| {
            key_in(&name.to_string_lossy(), &value.to_string_lossy(), keys).is_none()
        });
        Ok(Self { commands: commands.collect::<Result<_, _>>()?, env: env.collect() })
    }

    /// The commands, as a shell takes them.
    pub fn lines(&self) -> Vec<String> {
        self.commands.iter().map(|words| command_line(words)).collect()
    }
}

pub(crate) fn command_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

fn is_one_command(words: &[String]) -> bool {
    let is_operator =
        |word: &String| ["|", "||", "&", "&&", ">", ">>", "<", "2>&1"].contains(&word.as_str());
    words.first().is_some_and(|program| !program.is_empty() && !program.contains('='))
        && !words.iter().any(is_operator)
}

fn invalid(flag: &str, why: String) -> Diagnostic {
    let sentence = format!("Correct the flag, or `grants` in lockgate.yaml: {why}.");
    Diagnostic::new(Code::ValueInvalid, flag, sentence)
}

impl Grants {
    pub(crate) fn revealed(&self, home: &Self) -> Result<Revealed, Diagnostic> {
        Revealed::new(&[home.reveal.as_slice(), &self.reveal].concat())
            .map_err(|error| invalid("--reveal", error.to_string()))
    }
}

impl Granted {
    /// Takes the flags on top of the home's grants. `keys` are the variables that hold providers' keys.
    pub fn new(
        flags: Grants,
        home: &Grants,
        keys: &[String],
        slots: &[(Slot, PathBuf)],
    ) -> Result<Self, Diagnostic> {
        let reveal = [home.reveal.as_slice(), &flags.reveal].concat();
        let revealed = flags.revealed(home)?;
        let hosts = home.allow_net.iter().chain(&flags.allow_net).map(|text| {
            text.parse().map_err(|form| invalid("--allow-net", format!("for `{text}`, {form}")))
        });
        let mut env: Vec<(String, String)> = Vec::new();
        for text in home.env.iter().chain(&flags.env) {
            let (name, value) = variable(text, keys, slots).map_err(|why| invalid("--env", why))?;
            env.retain(|(earlier, _)| *earlier != name);
            env.push((name, value));
        }
        let native = Native::new(&flags.unsafe_exec, keys)?;
        let hosts = hosts.collect::<Result<_, _>>()?;
        let names = flags
            .env
            .iter()
            .map(|text| text.split('=').next().unwrap_or_default().into())
            .collect();
        let given = [
            ("--reveal", flags.reveal),
            ("--env", names),
            ("--allow-net", flags.allow_net),
            ("--unsafe-exec", native.lines()),
            ("--allow-commit", Vec::from_iter(flags.allow_commit.then(String::new))),
            ("--force", Vec::from_iter(flags.force.then(String::new))),
        ];
        let force = flags.force;
        let flags = given.into_iter().flat_map(|(flag, values)| {
            values.into_iter().map(move |value| Grant { flag: flag.into(), value })
        });
        Ok(Self { revealed, env, hosts, native, force, flags: flags.collect(), reveal })
    }

    /// Whether this run has what an earlier one had.
    pub fn covers(&self, Grant { flag, value }: &Grant) -> bool {
        match flag.as_str() {
            "--reveal" => self.reveal.contains(value),
            "--env" => self.env.iter().any(|(name, _)| name == value),
            "--allow-net" => {
                value.parse().is_ok_and(|wanted| self.hosts.iter().any(|host| host.covers(&wanted)))
            }
            "--unsafe-exec" => self.native.lines().contains(value),
            _ => self.flags.iter().any(|given| given.flag == *flag),
        }
    }
}

fn variable(
    text: &str,
    keys: &[String],
    slots: &[(Slot, PathBuf)],
) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').map_or((text, None), |(n, v)| (n, Some(v.into())));
    if !name.starts_with(|c: char| !c.is_ascii_digit())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Err("a name is letters, digits and `_`, and does not start with a digit".into());
    }
    let is_declared = slots.iter().any(|(slot, _)| slot.variable() == name);
    if is_declared || RUNTIME_VARIABLES.contains(&name) {
        return Err(format!("${name} is set by Lockgate"));
    }
    let value = value.or_else(|| std::env::var(name).ok());
    if let Some(key) = key_in(name, value.as_deref().unwrap_or_default(), keys) {
        return Err(format!("${key} is a provider's key, which no guest can be given"));
    }
    let value =
        value.ok_or_else(|| format!("${name} is not set; set it, or write {name}=VALUE"))?;
    Ok((name.into(), value))
}

/// The one of `keys` that a variable is, or whose value it holds.
fn key_in<'a>(name: &str, value: &str, keys: &'a [String]) -> Option<&'a String> {
    keys.iter().find(|key| {
        let secret = std::env::var(key).unwrap_or_default();
        *key == name || !Key::is_placeholder_value(secret.trim()) && value.contains(secret.trim())
    })
}

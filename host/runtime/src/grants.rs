//! What the operator lets a run have beyond its slots.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use lockgate_assembly::{RUNTIME_VARIABLES, Slot};
use lockgate_home::{Secrets, Settings, StandingGrants};
use lockgate_record::{Grant, GrantKind};
use lockgate_sandbox::fs::Permission;
use lockgate_sandbox::{AllowedHost, ApiKey};
use lockgate_source::{Code, Diagnostic, Environment};
use lockgate_workspace::Revealed;

/// What one run may have beyond its slots. By default that is nothing.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// Globs of git-ignored or secret paths to open, from the top of a shared directory.
    pub reveal: Vec<String>,
    /// Variables for gates, hooks and programs: `NAME=VALUE`, or a `NAME` of the runtime's environment.
    pub env: Vec<String>,
    /// The hosts that gates and hooks may send HTTP requests to, each as `HOST` or `HOST:PORT`.
    pub allow_net: Vec<String>,
    /// The native programs that agents, gates, hooks and programs may run, confined, with any arguments.
    /// Each is a name on the runtime's `PATH`, an absolute path, or a path in the view.
    pub allow_exec: Vec<String>,
    /// Further folders of this machine's that those programs may read.
    pub exec_read: Vec<PathBuf>,
    /// The tools of the home's MCP servers that agents may call, each as `SERVER/TOOL` or `SERVER/*`.
    pub allow_tool: Vec<String>,
    /// The native command lines that gates and hooks may run. They run code that the agent wrote,
    /// with your own authority, and the sandbox's promises do not cover them.
    pub unsafe_exec: Vec<String>,
    /// Whether a flow file's `commit` may write the run's changes to a new branch.
    pub allow_commit: bool,
    /// Whether a `commit` may take changes to files that other programs act on, such as CI's.
    pub force: bool,
}

/// A run's own grants and the home's, once they have been checked.
pub(crate) struct Granted {
    pub revealed: Revealed,
    pub env: Vec<(String, String)>,
    pub hosts: Arc<[AllowedHost]>,
    pub exec: ExecGrant,
    pub tools: Vec<ToolGrant>,
    pub unconfined: UnconfinedCommands,
    pub force: bool,
    /// The run's own grants, as the record keeps them.
    pub own: Vec<Grant>,
    reveal: Vec<String>,
}

/// What `allow_exec` and `exec_read` grant.
pub(crate) struct ExecGrant {
    pub programs: Vec<String>,
    /// The programs that the home grants to every run.
    pub standing_programs: Vec<String>,
    pub readable: Vec<PathBuf>,
    /// Those of `readable` that the run itself was given.
    pub own_readable: Vec<PathBuf>,
}

impl ExecGrant {
    fn new(
        own: &Grants,
        home: &StandingGrants,
        environment: &Environment,
    ) -> Result<Self, Diagnostic> {
        let in_home =
            |path: &String| match path.strip_prefix("~/").zip(environment.home_directory()) {
                Some((rest, home)) => Ok(home.join(rest)),
                None if path.starts_with('/') => Ok(path.into()),
                None => {
                    let sentence =
                        format!("Start `{path}` with `/` or `~/`, in `grants` of lockgate.yaml.");
                    Err(Diagnostic::new(Code::ValueInvalid, "--exec-read", sentence))
                }
            };
        let standing = home.exec_read.iter().map(in_home).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            programs: programs_in(&own.allow_exec)?,
            standing_programs: programs_in(&home.allow_exec)?,
            readable: [standing.as_slice(), &own.exec_read].concat(),
            own_readable: own.exec_read.clone(),
        })
    }
}

/// The programs of a grant, any of whose entries may be a list with commas.
fn programs_in(entries: &[String]) -> Result<Vec<String>, Diagnostic> {
    let programs = entries.iter().flat_map(|entry| entry.split(',')).map(str::trim);
    let checked = programs.map(|program| {
        let name = program.rsplit('/').next().unwrap_or_default();
        let is_plain = !name.is_empty()
            && !name.starts_with('-')
            && !name.contains([' ', '\t', '\n', '\0', '=', '*']);
        let why = format!(
            "`{program}` is not a program's name or path; a grant covers all its arguments"
        );
        is_plain.then(|| program.to_owned()).ok_or(invalid(GrantKind::AllowExec, why))
    });
    checked.collect()
}

/// One tool of an MCP server, or all of them.
pub(crate) struct ToolGrant {
    pub server: String,
    pub tool: Option<String>,
}

impl ToolGrant {
    /// The grants in `entries`, any of which may be a list with commas.
    pub fn all_in(entries: &[String]) -> Result<Vec<Self>, Diagnostic> {
        let grants = entries.iter().flat_map(|entry| entry.split(',')).map(str::trim).map(|text| {
            let parts = text
                .split_once('/')
                .filter(|(server, tool)| !server.is_empty() && !tool.is_empty());
            let why = format!("`{text}` is neither SERVER/TOOL nor SERVER/*");
            let (server, tool) = parts.ok_or(invalid(GrantKind::AllowTool, why))?;
            Ok(Self { server: server.into(), tool: (tool != "*").then(|| tool.into()) })
        });
        grants.collect()
    }

    pub fn covers(&self, server: &str, tool: &str) -> bool {
        self.server == server && self.tool.as_ref().is_none_or(|own| own == tool)
    }
}

/// What `unsafe_exec` grants.
pub(crate) struct UnconfinedCommands {
    /// Each command's program and arguments.
    pub commands: Vec<Vec<String>>,
    /// The runtime's environment, less every provider's key.
    pub env: Vec<(OsString, OsString)>,
}

/// The name of each provider's key, and its value if it has one that is no placeholder.
struct KnownKeys(Vec<(String, Option<String>)>);

impl KnownKeys {
    fn new(settings: &Settings, secrets: &dyn Secrets) -> Self {
        let with_value = |name: String| {
            let value = secrets.key(&name).map(|key| key.trim().to_owned());
            (name, value.filter(|key| !ApiKey::is_placeholder_value(key)))
        };
        Self(settings.key_names().into_iter().map(with_value).collect())
    }

    /// The name of the key that a variable is, or that its value holds.
    fn found_in(&self, name: &str, value: &str) -> Option<&str> {
        let found = self.0.iter().find(|(key_name, key)| {
            key_name == name || key.as_ref().is_some_and(|key| value.contains(key))
        });
        found.map(|(key_name, _)| key_name.as_str())
    }
}

impl UnconfinedCommands {
    fn new(
        lines: &[String],
        environment: &Environment,
        keys: &KnownKeys,
    ) -> Result<Self, Diagnostic> {
        let commands = lines.iter().map(|line| {
            let argv = shlex::split(line).filter(|argv| is_one_command(argv));
            let sentence = format!(
                "`{line}` is not one program and its arguments. No shell reads it, so it can have no \
                 `|`, `&&`, redirection or NAME=VALUE; give the flag once for each command."
            );
            argv.ok_or(Diagnostic::new(Code::ValueInvalid, "--unsafe-exec", sentence))
        });
        let harmless = environment.iter().filter(|(name, value)| {
            keys.found_in(&name.to_string_lossy(), &value.to_string_lossy()).is_none()
        });
        let env = harmless.map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self { commands: commands.collect::<Result<_, _>>()?, env })
    }

    /// The commands, as a shell takes them.
    pub fn lines(&self) -> Vec<String> {
        self.commands.iter().map(|argv| command_line(argv)).collect()
    }
}

pub(crate) fn command_line(argv: &[String]) -> String {
    shlex::try_join(argv.iter().map(String::as_str)).unwrap_or_default()
}

fn is_one_command(argv: &[String]) -> bool {
    let is_operator =
        |word: &String| ["|", "||", "&", "&&", ">", ">>", "<", "2>&1"].contains(&word.as_str());
    argv.first().is_some_and(|program| !program.is_empty() && !program.contains('='))
        && !argv.iter().any(is_operator)
}

/// The kind of grant that gives a guest `permission`.
pub(crate) fn grant_for(permission: Permission) -> GrantKind {
    match permission {
        Permission::Host => GrantKind::AllowNet,
        Permission::Variable => GrantKind::Env,
        Permission::HiddenPath => GrantKind::Reveal,
        Permission::NativeCommand => GrantKind::UnsafeExec,
        Permission::NativeProgram => GrantKind::AllowExec,
    }
}

fn invalid(kind: GrantKind, why: String) -> Diagnostic {
    let sentence = format!("Correct the flag, or `grants` in lockgate.yaml: {why}.");
    Diagnostic::new(Code::ValueInvalid, kind.to_string(), sentence)
}

impl Grants {
    pub(crate) fn revealed(&self, home: &StandingGrants) -> Result<Revealed, Diagnostic> {
        Revealed::new(&[home.reveal.as_slice(), &self.reveal].concat())
            .map_err(|error| invalid(GrantKind::Reveal, error.to_string()))
    }

    /// These grants as the record keeps them, which is without any variable's value.
    fn to_record(&self, exec: &ExecGrant, unconfined: &UnconfinedCommands) -> Vec<Grant> {
        let names = self.env.iter().map(|text| text.split('=').next().unwrap_or_default().into());
        let by_kind = [
            (GrantKind::Reveal, self.reveal.clone()),
            (GrantKind::Env, names.collect()),
            (GrantKind::AllowNet, self.allow_net.clone()),
            (GrantKind::AllowExec, exec.programs.clone()),
            (
                GrantKind::AllowTool,
                self.allow_tool
                    .iter()
                    .flat_map(|it| it.split(','))
                    .map(|it| it.trim().into())
                    .collect(),
            ),
            (GrantKind::UnsafeExec, unconfined.lines()),
            (GrantKind::AllowCommit, Vec::from_iter(self.allow_commit.then(String::new))),
            (GrantKind::Force, Vec::from_iter(self.force.then(String::new))),
        ];
        let grants = by_kind.into_iter().flat_map(|(kind, values)| {
            values.into_iter().map(move |value| Grant { flag: kind.clone(), value })
        });
        grants.collect()
    }
}

impl Granted {
    /// Takes a run's `own` grants on top of those in `settings`.
    pub fn new(
        own: &Grants,
        settings: &Settings,
        environment: &Environment,
        secrets: &dyn Secrets,
        slots: &[(Slot, PathBuf)],
    ) -> Result<Self, Diagnostic> {
        let home = &settings.grants;
        let keys = KnownKeys::new(settings, secrets);
        let revealed = own.revealed(home)?;
        let mut env: Vec<(String, String)> = Vec::new();
        for text in home.env.iter().chain(&own.env) {
            let (name, value) = variable(text, environment, &keys, slots)
                .map_err(|why| invalid(GrantKind::Env, why))?;
            env.retain(|(earlier, _)| *earlier != name);
            env.push((name, value));
        }
        let exec = ExecGrant::new(own, home, environment)?;
        let unconfined = UnconfinedCommands::new(&own.unsafe_exec, environment, &keys)?;
        let hosts = home.allow_net.iter().chain(&own.allow_net).map(|text| {
            let host = text.parse();
            host.map_err(|form| invalid(GrantKind::AllowNet, format!("for `{text}`, {form}")))
        });
        Ok(Self {
            revealed,
            env,
            hosts: hosts.collect::<Result<_, _>>()?,
            force: own.force,
            own: own.to_record(&exec, &unconfined),
            exec,
            tools: ToolGrant::all_in(&[home.allow_tool.as_slice(), &own.allow_tool].concat())?,
            unconfined,
            reveal: [home.reveal.as_slice(), &own.reveal].concat(),
        })
    }

    /// Whether this run has a grant that an earlier one had.
    pub fn covers(&self, Grant { flag: kind, value }: &Grant) -> bool {
        match kind {
            GrantKind::Reveal => self.reveal.contains(value),
            GrantKind::Env => self.env.iter().any(|(name, _)| name == value),
            GrantKind::AllowNet => {
                value.parse().is_ok_and(|wanted| self.hosts.iter().any(|host| host.covers(&wanted)))
            }
            GrantKind::AllowExec => {
                self.exec.programs.iter().chain(&self.exec.standing_programs).any(|it| it == value)
            }
            GrantKind::AllowTool => value.split_once('/').is_some_and(|(server, tool)| {
                self.tools.iter().any(|grant| grant.covers(server, tool))
            }),
            GrantKind::UnsafeExec => self.unconfined.lines().contains(value),
            GrantKind::AllowCommit | GrantKind::Force => {
                self.own.iter().any(|grant| grant.flag == *kind)
            }
            GrantKind::Unknown(_) => false,
        }
    }
}

/// The name and value that one `env` grant gives, or why it cannot be given.
fn variable(
    text: &str,
    environment: &Environment,
    keys: &KnownKeys,
    slots: &[(Slot, PathBuf)],
) -> Result<(String, String), String> {
    let (name, value) = match text.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (text, environment.text(text)),
    };
    if !name.starts_with(|c: char| !c.is_ascii_digit())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Err("a name is letters, digits and `_`, and does not start with a digit".into());
    }
    let is_declared = slots.iter().any(|(slot, _)| slot.variable() == name);
    if is_declared || RUNTIME_VARIABLES.contains(&name) {
        return Err(format!("${name} is set by Lockgate"));
    }
    if let Some(key) = keys.found_in(name, value.unwrap_or_default()) {
        return Err(format!(
            "${key} is a provider's key or an MCP server's, which no guest can be given"
        ));
    }
    let value =
        value.ok_or_else(|| format!("${name} is not set; set it, or write {name}=VALUE"))?;
    Ok((name.into(), value.into()))
}

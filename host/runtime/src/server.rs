//! A provider's server, and the keys that the host sends it.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use lockgate_home::{Home, Provider, Secrets, Settings};
use lockgate_record::{REASON_BYTES, excerpt};
use lockgate_sandbox::{Credentials, CredentialsError, Endpoint, ProxySettings};
use lockgate_source::{Code, Diagnostic, Environment};
use lockgate_workspace::ProviderKeys;
use tokio::time::Instant;

const KEY_COMMAND_TIME: Duration = Duration::from_secs(60);
/// A key from a command is fetched again at this age, or when the server turns it down.
const KEY_LIFETIME: Duration = Duration::from_mins(5);

pub(crate) struct Server {
    pub endpoint: Endpoint,
    key_command: Option<KeyFetcher>,
}

/// What of the operator's a server is set up from.
pub(crate) struct Operator<'a> {
    pub home: &'a Home,
    pub environment: &'a Environment,
    pub secrets: &'a dyn Secrets,
}

/// The operator's `key-command`.
struct KeyFetcher {
    words: Vec<String>,
    header: String,
    environment: Environment,
    /// The home. In a stranger's repository, a command such as `npx` would run the stranger's code.
    folder: PathBuf,
    /// The keys that the run withholds from guests.
    withheld: ProviderKeys,
    /// When the key was last fetched. The lock is held while the command runs.
    fetched_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Server {
    /// Finds the keys of the provider `name`, and sees that its server answers.
    pub async fn connect(
        name: &str,
        provider: &Provider,
        operator: &Operator<'_>,
        withheld: &ProviderKeys,
    ) -> Result<Self, Diagnostic> {
        let refusal =
            |code, sentence| Diagnostic::new(code, Settings::shown(operator.home), sentence);
        let credentials = credentials_of(name, provider, operator);
        let credentials = credentials.map_err(|(code, sentence)| refusal(code, sentence))?;
        let proxies = ProxySettings::from_variables(|name| operator.environment.text(name));
        let endpoint =
            Endpoint::new(&provider.base_url, credentials, provider.stall_timeout(), &proxies);
        let endpoint = endpoint.map_err(|error| {
            refusal(
                Code::ValueInvalid,
                format!("the base-url of `{name}` cannot be used: {error:#}."),
            )
        })?;
        let key_command = provider.key_command.as_ref().map(|command| KeyFetcher {
            words: command.words(),
            header: provider.key_header().into(),
            environment: operator.environment.clone(),
            folder: operator.home.root.clone(),
            withheld: withheld.clone(),
            fetched_at: Default::default(),
        });
        let server = Self { endpoint, key_command };
        server.keep_key_fresh().await.map_err(|error| {
            refusal(Code::CredentialMissing, format!("`{name}` has no key, because {error:#}"))
        })?;
        server.endpoint.probe().await.map_err(|error| {
            let sentence = format!(
                "nothing answers at {}: {error}. Start the server, or correct the base-url of `{name}`.",
                provider.base_url
            );
            refusal(Code::ProviderUnreachable, sentence)
        })?;
        Ok(server)
    }

    pub fn has_key_command(&self) -> bool {
        self.key_command.is_some()
    }

    pub async fn keep_key_fresh(&self) -> anyhow::Result<()> {
        self.renew_key(|fetched_at| fetched_at.elapsed() > KEY_LIFETIME).await
    }

    /// Replaces the key that was turned down for a request of this time, unless that has been done.
    pub async fn replace_key(&self, sent_at: Instant) -> anyhow::Result<()> {
        self.renew_key(|fetched_at| fetched_at <= sent_at).await
    }

    async fn renew_key(&self, is_stale: impl FnOnce(Instant) -> bool) -> anyhow::Result<()> {
        let Some(command) = &self.key_command else { return Ok(()) };
        let mut fetched_at = command.fetched_at.lock().await;
        if fetched_at.is_none_or(is_stale) {
            let key = command.run().await.context("its key-command failed")?;
            let mut credentials = Credentials::clone(&self.endpoint.credentials());
            let set = credentials.set_key(&command.header, "[the key]".into(), &key);
            set.ok()
                .context("its key-command must print one line of ASCII, for a valid key-header")?;
            command.withheld.add(&key);
            self.endpoint.set_credentials(credentials);
            *fetched_at = Some(Instant::now());
        }
        Ok(())
    }
}

impl KeyFetcher {
    async fn run(&self) -> anyhow::Result<String> {
        let (program, arguments) = self.words.split_first().context("it is empty")?;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).env_clear().envs(self.environment.iter());
        command.current_dir(&self.folder).stdin(Stdio::null()).kill_on_drop(true);
        let ended = tokio::time::timeout(KEY_COMMAND_TIME, command.output()).await;
        let output = ended.ok().context("it did not end within 60 s")?.context(program.clone())?;
        let key = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        // A script that traces itself prints its keys.
        let is_secret = |line: &&str| {
            self.withheld.are_in(line.as_bytes()) || !key.is_empty() && line.contains(&key)
        };
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<&str> = stderr.lines().filter(|line| !is_secret(line)).collect();
        let complaint = excerpt(lines.join("\n").as_bytes(), REASON_BYTES);
        ensure!(output.status.success(), "{}. {complaint}", output.status);
        Ok(key)
    }
}

/// The provider's headers, and its key if that is in a variable.
fn credentials_of(
    name: &str,
    provider: &Provider,
    operator: &Operator,
) -> Result<Credentials, (Code, String)> {
    if provider.key_env.is_some() && provider.key_command.is_some() {
        return Err((
            Code::ValueInvalid,
            format!("give `{name}` a key-env or a key-command, not both."),
        ));
    }
    let secret =
        |variable: &str| operator.secrets.key(variable).unwrap_or_default().trim().to_owned();
    let missing = |variable: &str, what: &str| {
        let sentence = format!("set ${variable} to the {what} for `{name}`, as one line of ASCII.");
        (Code::CredentialMissing, sentence)
    };
    let mut credentials = Credentials::default();
    for (header, template) in &provider.headers {
        for variable in template.names() {
            let added = credentials.add_secret(format!("[${variable}]"), &secret(&variable));
            added.map_err(|_| missing(&variable, &format!("header `{header}`")))?;
        }
        credentials.set_header(header, &template.filled(secret)).map_err(|error| {
            (Code::ValueInvalid, format!("the header `{header}` of `{name}` {error}."))
        })?;
    }
    if let Some(variable) = &provider.key_env {
        let set =
            credentials.set_key(provider.key_header(), format!("[${variable}]"), &secret(variable));
        set.map_err(|error| match error {
            CredentialsError::Name => {
                (Code::ValueInvalid, format!("the key-header of `{name}` {error}."))
            }
            CredentialsError::Value => missing(variable, "key"),
        })?;
    }
    Ok(credentials)
}

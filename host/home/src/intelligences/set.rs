//! Defining an intelligence, by editing the home's two files in place.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, anyhow, bail, ensure};
use lockgate_assembly::Config;
use lockgate_sandbox::Endpoint;
use lockgate_source::{Diagnostic, parse_yaml};
use serde_json::{Value, json};
use yaml_edit::YamlFile;

use crate::home::{Home, SETTINGS_FILE, written_beside};
use crate::plugins::{PluginKind, Plugins};
use crate::providers::{AZURE, Provider};
use crate::settings::Settings;

pub struct IntelligenceChange {
    pub name: String,
    pub provider: String,
    pub model: String,
    /// The reasoning level. `None` keeps the current one, or else means `medium`.
    pub reasoning: Option<String>,
    /// The provider's plugin. `None` keeps the current one, or else means `openai`.
    pub plugin: Option<String>,
    /// The provider's URL, which is required if the home does not have the provider yet.
    pub base_url: Option<String>,
    /// The variable that holds the provider's key.
    pub key_env: Option<String>,
}

/// The result of applying an [`IntelligenceChange`].
pub struct IntelligenceSet {
    pub reasoning: String,
    /// The variable that the provider's key now comes from.
    pub key_env: Option<String>,
    /// The other intelligences whose provider was changed too.
    pub also_changed: Vec<String>,
}

impl IntelligenceChange {
    /// Writes the change, keeping the files' comments and other entries.
    pub fn apply(&self, home: &Home) -> anyhow::Result<IntelligenceSet> {
        for word in [&self.name, &self.provider, &self.model] {
            let is_plain =
                !word.is_empty() && word.trim() == word && !word.contains(char::is_control);
            ensure!(is_plain, "{word:?} cannot be a name");
        }
        let settings = Settings::read(home).map_err(to_error)?;
        let known = settings.provider(&self.provider);
        let (base_url, key_env) = self.binding(known.as_ref())?;
        let plugin = self.plugin(known.as_ref()).to_owned();
        ensure!(
            Plugins::of(home)?.has(&plugin, PluginKind::Provider),
            "there is no provider plugin `{plugin}`; see `lockgate plugin list`"
        );
        let mut others = Config::read(&home.root, &mut Vec::new()).intelligences;
        let before = others.remove(&self.name).map_or("medium", |row| row.reasoning);
        let reasoning = self.reasoning.clone().unwrap_or(before.into());
        let key_header = known.as_ref().and_then(|known| known.key_header.clone());
        let is_rebound = known.is_none_or(|known| {
            known.base_url != base_url || known.key_env != key_env || known.plugin != plugin
        });
        let relying = others.iter().find(|(_, row)| row.provider.is_none());
        if let Some((other, only)) =
            relying.and_then(|(name, row)| Some((name, settings.provider_of(row)?)))
        {
            ensure!(
                !is_rebound || *only == self.provider,
                "`{other}` names no provider, so a second one would break it; give it `provider: {only}` in config.yaml first"
            );
        }
        others.retain(|_, row| is_rebound && settings.provider_of(row) == Some(&self.provider));
        let mut edits = Vec::new();
        if is_rebound {
            let fields = [
                ("plugin", Some(plugin.as_str())),
                ("base-url", Some(&base_url)),
                ("key-env", key_env.as_deref()),
                ("key-header", key_header.as_deref()),
            ];
            edits.push(edited(
                &home.root.join(SETTINGS_FILE),
                "providers",
                &self.provider,
                &fields,
            )?);
        }
        let fields =
            [("provider", &self.provider), ("model", &self.model), ("reasoning", &reasoning)];
        let fields = fields.map(|(key, value)| (key, Some(value.as_str())));
        edits.push(edited(&home.root.join("config.yaml"), "intelligences", &self.name, &fields)?);
        home.create()?;
        for (path, text) in edits {
            let written = written_beside(&path, text).and_then(|file| Ok(file.persist(&path)?));
            written.with_context(|| format!("{} cannot be written", path.display()))?;
        }
        Ok(IntelligenceSet { reasoning, key_env, also_changed: others.into_keys().collect() })
    }

    /// The provider's plugin, after the change.
    fn plugin<'a>(&'a self, known: Option<&'a Provider>) -> &'a str {
        // OpenAI's own service needs Responses, but few of the servers that stand in for it have that.
        let is_openais_own = |known: &&Provider| {
            let preset = Provider::preset("openai").filter(|_| self.provider == "openai");
            preset.is_some_and(|it| (&it.plugin, &it.base_url) == (&known.plugin, &known.base_url))
        };
        // Azure's older URLs, which name a deployment, have only Chat Completions.
        let lacks_responses = |known: &&Provider| match &self.base_url {
            Some(url) if self.provider == AZURE => url.contains("/deployments/"),
            Some(_) => is_openais_own(known),
            None => false,
        };
        let kept = known.filter(|known| !lacks_responses(known));
        self.plugin.as_ref().or(kept.map(|known| &known.plugin)).map_or("openai", String::as_str)
    }

    /// The provider's base URL and key variable, after the change.
    fn binding(&self, known: Option<&Provider>) -> anyhow::Result<(String, Option<String>)> {
        let Some(base_url) = self.base_url.as_ref().or(known.map(|known| &known.base_url)) else {
            bail!(
                "the home has no provider `{}`; add --base-url, such as http://127.0.0.1:8080/v1, or use one of: {}",
                self.provider,
                Settings::preset_names()
            );
        };
        ensure!(
            !base_url.is_empty(),
            "`{}` needs --base-url, such as https://RESOURCE.openai.azure.com/openai/v1",
            self.provider
        );
        let origin = Endpoint::parse(base_url).context("--base-url")?.origin();
        if let Some(name) = &self.key_env {
            let is_name = !name.is_empty()
                && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
            ensure!(is_name, "--key-env takes a variable's name in capitals, not the key itself");
        }
        // A key does not follow its provider to another server unless the operator says so again.
        let stays = known.filter(|known| {
            known.base_url.is_empty()
                || Endpoint::parse(&known.base_url).is_ok_and(|url| url.origin() == origin)
        });
        let has_secrets = |it: &Provider| it.key_command.is_some() || !it.headers.is_empty();
        ensure!(
            stays.is_some() || !known.is_some_and(has_secrets),
            "`{}` has a key-command or headers, which would go to the new server; change its \
             base-url in lockgate.yaml yourself",
            self.provider
        );
        Ok((base_url.clone(), self.key_env.clone().or_else(|| stays?.key_env.clone())))
    }
}

/// Returns the path to write to, and the file's text with `fields` set or removed under `table` and
/// `name`.
fn edited(
    path: &Path,
    table: &str,
    name: &str,
    fields: &[(&str, Option<&str>)],
) -> anyhow::Result<(PathBuf, String)> {
    let shown = path.display().to_string();
    let before = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.with_context(|| format!("{shown} cannot be read"))?,
    };
    let mut wanted: Value = parse_yaml(&shown, &before).map_err(to_error)?;
    let row = [table, name].into_iter().try_fold(&mut wanted, |holder, key| {
        (holder.is_object() || holder.is_null()).then(|| &mut holder[key])
    });
    let row = row.with_context(|| format!("`{table}` in {shown} must be a table"))?;
    if !row.is_object() {
        *row = json!({});
    }
    for &(key, value) in fields {
        match value {
            Some(value) => row[key] = value.into(),
            None => drop(row.as_object_mut().and_then(|row| row.shift_remove(key))),
        }
    }
    let row = row.clone();
    let before = String::from_utf8_lossy(&before);
    let after = with_row(&before.replace("\r\n", "\n"), table, name, &row)
        .filter(|after| {
            parse_yaml::<Value>(&shown, after.as_bytes()).is_ok_and(|now| now == wanted)
        })
        .with_context(|| {
            format!("{shown} cannot be edited safely; add `{name}: {row}` under `{table}`")
        })?;
    let after = if before.contains("\r\n") { after.replace('\n', "\r\n") } else { after };
    // A file that is a link, as into a dotfiles repository, stays one.
    Ok((path.canonicalize().unwrap_or_else(|_| path.into()), after))
}

fn with_row(yaml: &str, table: &str, name: &str, row: &Value) -> Option<String> {
    let fresh = serde_saphyr::to_string(&json!({ table: { name: row } })).ok()?;
    let file = YamlFile::from_str(yaml).ok()?;
    let Some(root) = file.document().and_then(|document| document.as_mapping()) else {
        return Some(format!("{}\n{fresh}", yaml.trim_end()).trim_start().into());
    };
    let new_rows = YamlFile::from_str(&fresh).ok()?.document()?.as_mapping()?.get_mapping(table)?;
    let new_row = new_rows.get_mapping(name)?;
    match root.get_mapping(table).map(|rows| (rows.get_mapping(name), rows)) {
        None => root.set(table, new_rows),
        Some((None, rows)) => rows.set(name, new_row),
        Some((Some(old_row), _)) => {
            if row.get("key-env").is_none() {
                old_row.remove("key-env");
            }
            for (key, value) in row.as_object()? {
                value.as_str().into_iter().for_each(|value| old_row.set(key.as_str(), value));
            }
        }
    }
    Some(file.to_string())
}

fn to_error(diagnostic: Diagnostic) -> anyhow::Error {
    anyhow!("{}: {}", diagnostic.location(), diagnostic.sentence)
}

//! Binding an intelligence to its provider's plugin, server and key.

use lockgate_assembly::{Config, Intelligence};
use lockgate_home::{PluginKind, Plugins, Settings};
use lockgate_sandbox::plugin::Request;
use lockgate_sandbox::{ApiKey, Endpoint, ProxySettings};
use lockgate_source::{Code, Diagnostic};
use serde_json::Value;

use super::{Backend, BoundModel, blank_request};
use crate::runtime::Runtime;

/// Binds `row`, and sees that its server answers.
pub(crate) async fn bind_provider(
    row: &Intelligence,
    runtime: &Runtime,
    settings: &Settings,
    plugins: &Plugins,
) -> Result<BoundModel, Diagnostic> {
    let home = &runtime.home;
    let in_settings =
        |code, sentence: String| Diagnostic::new(code, Settings::shown(home), sentence);
    let unresolved = |problem: String| {
        let sentence = format!(
            "{problem} Define it again:\n\
             lockgate intelligence set NAME --provider PROVIDER --model MODEL --base-url URL"
        );
        let config = Config::shown(&home.root.join("config.yaml"));
        Diagnostic::new(Code::ModelUnresolved, config, sentence)
    };
    let name = settings.provider_of(row);
    let name = name.ok_or_else(|| unresolved("it names no provider.".into()))?;
    let provider = settings.provider(name);
    let provider = provider.ok_or_else(|| unresolved(format!("there is no provider `{name}`.")))?;
    if !plugins.has(&provider.plugin, PluginKind::Provider) {
        let sentence = format!(
            "there is no provider plugin `{}`. Add it:\nlockgate plugin add FILE",
            provider.plugin
        );
        return Err(in_settings(Code::ModelUnresolved, sentence));
    }
    let key = provider.key_env.as_ref().map(|variable| {
        let header = provider.key_header().parse().map_err(|_| {
            let sentence = format!("the key-header of `{name}` is not a header's name.");
            in_settings(Code::ValueInvalid, sentence)
        })?;
        let secret = runtime.secrets.key(variable).unwrap_or_default();
        ApiKey::new(variable, header, secret.trim()).ok_or_else(|| {
            let sentence =
                format!("set ${variable} to the key for `{name}`, as one line of ASCII.");
            in_settings(Code::CredentialMissing, sentence)
        })
    });
    let stall_timeout = provider.stall_timeout.map(|time| time.0);
    let proxies = ProxySettings::from_variables(|name| runtime.environment.text(name));
    let endpoint = Endpoint::new(&provider.base_url, key.transpose()?, stall_timeout, &proxies);
    let endpoint = endpoint.map_err(|error| {
        let sentence = format!("the base-url of `{name}` cannot be used: {error:#}.");
        in_settings(Code::ValueInvalid, sentence)
    })?;
    endpoint.probe().await.map_err(|error| {
        let sentence = format!(
            "nothing answers at {}: {error}. Start the server, or correct the base-url of `{name}`.",
            provider.base_url
        );
        in_settings(Code::ProviderUnreachable, sentence)
    })?;
    tracing::debug!(provider = name, plugin = provider.plugin, model = row.model, "bound a model");
    let request = Request {
        base_url: endpoint.base_url().into(),
        options: Value::Object(provider.options).to_string(),
        max_output_tokens: provider.max_output_tokens.map(Into::into),
        ..blank_request(&row.model, row.reasoning)
    };
    let backend = Backend::Plugin { name: provider.plugin, endpoint: endpoint.into() };
    Ok(BoundModel { provider: name.clone(), backend, reasoning: row.reasoning, request })
}

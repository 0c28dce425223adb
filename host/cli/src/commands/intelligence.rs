//! The `intelligence` commands.

use lockgate_home::{IntelligenceChange, IntelligenceSet, ListedIntelligence};
use lockgate_runtime::{Home, IntelligenceTrial, Runtime};

use crate::commands::args::SetArgs;
use crate::commands::run::block_on;
use crate::error::Error;
use crate::json::home::{IntelligenceDefined, IntelligenceTested};
use crate::out::{self, Out};
use crate::terminal::watching;
use crate::text;

pub fn set(args: SetArgs, home: &Home, out: &Out) -> Result<(), Error> {
    let SetArgs { name, provider, model, plugin, base_url, key_env, reasoning } = args;
    let change = IntelligenceChange { name, provider, model, reasoning, plugin, base_url, key_env };
    let IntelligenceSet { reasoning, key_env, also_changed } =
        change.apply(home).map_err(Error::home)?;
    let IntelligenceChange { name, provider, model, .. } = change;
    let data = IntelligenceDefined {
        name: &name,
        provider: &provider,
        model: &model,
        reasoning: &reasoning,
        key_env: key_env.as_deref(),
    };
    out.answer(data, || {
        let key = match &key_env {
            Some(variable) => format!("Its key is read from ${variable}."),
            None => "It is sent no key; --key-env names a variable that holds one.".into(),
        };
        let also = also_changed
            .iter()
            .map(|other| format!("\n`{other}` uses this provider too, so it changed as well."));
        format!(
            "The intelligence `{name}` is {model} at `{provider}`, in {}.\n{key}{}",
            home.root.display(),
            also.collect::<String>()
        )
    })
}

pub fn list(runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let rows = runtime.intelligences()?;
    if rows.is_empty() && !out.json {
        out::note("The home has none. See: lockgate intelligence set --help");
        return Ok(());
    }
    let heading = ["NAME", "MODEL", "REASONING", "PROVIDER", "PLUGIN", "KEY"].map(String::from);
    out.answer(&rows, || text::table([heading].into_iter().chain(rows.iter().map(cells))))
}

fn cells(row: &ListedIntelligence) -> [String; 6] {
    let unset = if row.key_is_set == Some(false) { " (not set)" } else { "" };
    let key = row.key_env.as_ref().map(|name| format!("${name}{unset}"));
    let missing = if row.plugin_is_missing { " (missing)" } else { "" };
    let plugin = row.plugin.as_ref().map(|name| format!("{name}{missing}"));
    let [provider, plugin, key] =
        [row.provider.clone(), plugin, key].map(|cell| cell.unwrap_or("-".into()));
    [row.name.clone(), row.model.clone(), row.reasoning.into(), provider, plugin, key]
}

pub fn test(name: &str, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let IntelligenceTrial { answer, tokens, time } =
        watching(out, |observer| block_on(runtime.try_intelligence(name, observer)))?;
    let reply = answer.map_err(|message| Error::dependency("provider-failed", message))?;
    let data =
        IntelligenceTested { name, reply: &reply, tokens, milliseconds: time.as_millis() as u64 };
    out.answer(data, || {
        let tokens =
            tokens.map_or("no count of tokens".into(), |count| text::counted(count, "token"));
        format!(
            "`{name}` answered in {:.1} s, with {tokens}:\n{}",
            time.as_secs_f64(),
            text::indented(&reply)
        )
    })
}

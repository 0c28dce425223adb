//! `intelligence set`.

use lockgate_runtime::{Home, IntelligenceChange, IntelligenceSet};
use serde_json::json;

use crate::args::SetArgs;
use crate::error::Error;
use crate::out::Out;

pub fn set(args: SetArgs, home: &Home, out: &Out) -> Result<(), Error> {
    let SetArgs { name, provider, model, base_url, key_env, reasoning } = args;
    let change = IntelligenceChange { name, provider, model, reasoning, base_url, key_env };
    let IntelligenceSet { reasoning, key_env, also_changed } =
        change.apply(home).map_err(Error::home)?;
    let IntelligenceChange { name, provider, model, .. } = change;
    let data = json!({
        "name": name,
        "provider": provider,
        "model": model,
        "reasoning": reasoning,
        "keyEnv": key_env,
    });
    out.answer(data, || {
        let key = match key_env {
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

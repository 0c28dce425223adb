//! `plugin install python3`.

use std::path::PathBuf;

use lockgate_home::{Plugin, Plugins};
use lockgate_runtime::Runtime;

use crate::commands::run::block_on;
use crate::error::Error;
use crate::json::home::PluginRow;
use crate::out::{self, Out};
use crate::scaffold::build_python;
use crate::terminal::watching;

pub const PYTHON_NAMES: [&str; 2] = ["python3", "python"];
const CHECK_PACKAGES: &str = include_str!("../../python/check_packages.py");

/// A path or a URL would have pip run the package's build script, outside any sandbox.
pub fn package(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let archives = [".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".tlz"];
    let is_name = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-=<>~![]*".contains(c))
        && !archives.iter().any(|end| text.to_ascii_lowercase().contains(end));
    is_name
        .then(|| text.into())
        .ok_or("write a package's name, with a version if you like, as in pypdf==6.1.0")
}

/// The file that has an interpreter's hash, and under it the packages that it was built with.
fn list_of_packages(runtime: &Runtime) -> PathBuf {
    runtime.home().root.join("python-packages.txt")
}

/// `wanted`, after the other packages of the interpreter that is installed now.
fn with_earlier(wanted: &[String], plugins: &Plugins, runtime: &Runtime) -> Vec<String> {
    let text = std::fs::read_to_string(list_of_packages(runtime)).unwrap_or_default();
    let installed = plugins.installed.get(PYTHON_NAMES[0]).map(|it| it.sha256.as_str());
    let earlier =
        text.lines().skip(1).filter(|_| text.lines().next() == installed).flat_map(package);
    let name = |it: &str| {
        it.split(['=', '<', '>', '~', '!', '['])
            .next()
            .map(|it| it.to_lowercase().replace(['_', '.'], "-"))
    };
    earlier
        .filter(|old| !wanted.iter().any(|new| name(new) == name(old)))
        .chain(wanted.iter().cloned())
        .collect()
}

pub fn install(wanted: &[String], runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let mut plugins = Plugins::of(runtime.home()).map_err(Error::home)?;
    let packages = with_earlier(wanted, &plugins, runtime);
    let folder = tempfile::tempdir().map_err(Error::io)?;
    let on_step = |step: &str| {
        if !out.json {
            out::note(step);
        }
    };
    let wasm = build_python(folder.path(), &packages, on_step)
        .map_err(|error| Error::dependency("build-failed", error))?;
    if !packages.is_empty() {
        let arguments = [PYTHON_NAMES[0], "-c", CHECK_PACKAGES].map(String::from);
        let tried = watching(out, |observer| {
            block_on(async { Ok(runtime.try_interpreter(&wasm, &arguments, observer).await?) })
        });
        tried?.map_err(|problems| {
            let message = format!("nothing was installed, because the sandbox runs only pure Python, and these cannot be imported:\n{}", problems.trim_end());
            Error::dependency("build-failed", message)
        })?;
    }
    for name in PYTHON_NAMES {
        watching(out, |observer| runtime.add_plugin(&mut plugins, &wasm, Some(name), observer))
            .map_err(|error| Error::request("plugin-invalid", format!("error: {error:#}")))?;
    }
    let Plugin { kind, sha256 } = &plugins.installed[PYTHON_NAMES[0]];
    std::fs::write(list_of_packages(runtime), format!("{sha256}\n{}", packages.join("\n")))
        .map_err(Error::io)?;
    out.answer(PluginRow::new(PYTHON_NAMES[0], *kind, Some(sha256)), || {
        let with = if packages.is_empty() { String::new() } else { format!(", with {}", packages.join(", ")) };
        format!(
            "Added the interpreter plugins `python3` and `python` (SHA-256 {sha256}){with}.\n\
             They run the scripts that start with `#!/usr/bin/env python3`, and the shell can call them."
        )
    })
}

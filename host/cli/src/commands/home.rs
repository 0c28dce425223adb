//! `home show`.

use std::path::Path;

use clap::Subcommand;
use lockgate_runtime::Home;

use crate::error::Error;
use crate::json::home::{HomeFacts, HomePath};
use crate::out::Out;
use crate::text;

#[derive(Subcommand)]
pub enum HomeCommand {
    /// Print the home's identity and paths. Nothing is made
    Show,
}

pub fn show(home: &Home, out: &Out) -> Result<(), Error> {
    if home.root.exists() && !home.root.is_dir() {
        return Err(Error::home(anyhow::anyhow!("{} is not a directory", home.root.display())));
    }
    let id = home.identity().map_err(|error| Error::integrity("installation-invalid", error))?;
    let mut rows = vec![
        ["home".into(), absolute(&home.root)],
        ["id".into(), id.as_deref().unwrap_or("none yet; the first run makes it").into()],
    ];
    let mut paths = Vec::new();
    for (name, path) in home.paths() {
        let shown = absolute(&path);
        let exists = path.exists();
        paths.push((name, HomePath { path: Some(shown.clone()), exists }));
        rows.push([name.into(), if exists { shown } else { format!("{shown} (absent)") }]);
    }
    // The format lists a file of credentials, and Lockgate has none.
    paths.push(("piAuth", HomePath { path: None, exists: false }));
    let data = HomeFacts {
        home: absolute(&home.root),
        initialized: id.is_some(),
        installation_id: id.as_deref(),
        paths,
    };
    out.answer(data, || text::table(rows))
}

fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap_or_else(|_| path.into()).to_string_lossy().into_owned()
}

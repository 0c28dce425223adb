//! `run report`.

use std::fs;
use std::path::{Path, PathBuf};

use lockgate_record::Run;
use lockgate_runtime::Home;

use crate::commands::run::read;
use crate::error::Error;
use crate::json::run::ReportWritten;
use crate::out::Out;
use crate::text::one_line;

pub fn report(prefix: &str, file: Option<PathBuf>, home: &Home, out: &Out) -> Result<(), Error> {
    let run = read::find(prefix, home)?;
    let file = file.unwrap_or_else(|| format!("./{}.html", run.id).into());
    let name = one_line(&file.to_string_lossy());
    if let Some(why) = why_unusable(&file, &run, home) {
        let message =
            format!("The report cannot go to {name}: {why}. Name another file with --out.");
        return Err(Error::request("value-invalid", message));
    }
    let page = crate::report::page(&run).into_string();
    let failed =
        |error| Error::dependency("io-failed", format!("{name} cannot be written: {error}"));
    fs::write(&file, &page).map_err(failed)?;
    out.answer(
        ReportWritten { run: &run.id, path: &file.to_string_lossy(), bytes: page.len() },
        || name,
    )
}

fn why_unusable(file: &Path, run: &Run, home: &Home) -> Option<&'static str> {
    // A link could lead anywhere, and one can come with a run that was downloaded.
    if file.symlink_metadata().is_ok_and(|there| !there.is_file()) {
        return Some("it is not a regular file");
    }
    let folder = std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?;
    let is_in = |run: &Path| run.canonicalize().is_ok_and(|run| folder.starts_with(run));
    (is_in(&run.folder) || is_in(&home.runs()))
        .then_some("nothing may be added to a run's directory")
}

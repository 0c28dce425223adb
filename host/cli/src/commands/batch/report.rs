//! `batch report`.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use lockgate_batch::read_results;
use lockgate_runtime::Home;
use lockgate_workspace::real;
use serde::Serialize;

use crate::error::Error;
use crate::out::Out;
use crate::report::batch::BatchReport;
use crate::text::one_line;

#[derive(Serialize)]
struct PageWritten<'a> {
    path: &'a str,
    bytes: usize,
}

pub fn report(
    files: &[PathBuf],
    page: Option<PathBuf>,
    home: &Home,
    out: &Out,
) -> Result<(), Error> {
    let page = page.or_else(|| Some(files.first()?.with_extension("html"))).unwrap_or_default();
    let name = one_line(&page.to_string_lossy());
    if page.symlink_metadata().is_ok_and(|there| !there.is_file() || !may_be_replaced(&page)) {
        let message = format!(
            "The report cannot go to {name}, which is there already and is no HTML page. Name another with --out."
        );
        return Err(Error::request("value-invalid", message));
    }
    let mut report = BatchReport::new(std::path::absolute(home.runs()).map_err(Error::io)?);
    let mut seen = HashSet::new();
    for file in files.iter().filter(|file| seen.insert(real(file))) {
        let label = (files.len() > 1).then(|| file.to_string_lossy());
        let add = |result, _: &[u8]| {
            report.add(result, label.as_deref());
            Ok(())
        };
        read_results(file, add).map_err(|fault| Error::run_refused(vec![fault]))?;
    }
    let text = report.page().into_string();
    fs::write(&page, &text).map_err(|error| {
        Error::dependency("io-failed", format!("{name} cannot be written: {error}"))
    })?;
    out.answer(PageWritten { path: &page.to_string_lossy(), bytes: text.len() }, || name)
}

/// `--out` names the results in `batch run`, so it is easily given those here too.
fn may_be_replaced(file: &Path) -> bool {
    let mut start = Vec::new();
    let read = fs::File::open(file).and_then(|file| file.take(1).read_to_end(&mut start));
    read.is_ok() && matches!(start[..], [] | [b'<'])
}

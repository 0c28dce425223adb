//! `batch report`.

use std::fs;
use std::path::PathBuf;

use lockgate_batch::read_results;
use lockgate_runtime::Home;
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
    let is_of_results = files.iter().any(|file| {
        file.canonicalize().is_ok_and(|it| page.canonicalize().is_ok_and(|page| page == it))
    });
    if is_of_results || page.symlink_metadata().is_ok_and(|there| !there.is_file()) {
        let message = format!(
            "The report cannot go to {name}, which is a file of results or no regular file. Name another with --out."
        );
        return Err(Error::request("value-invalid", message));
    }
    let mut report = BatchReport::new(std::path::absolute(home.runs()).map_err(Error::io)?);
    for file in files {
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

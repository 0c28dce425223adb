//! `run verify` and `run export`.

use std::path::Path;

use lockgate_record::{Run, SEAL_FILE, Verification, open_in, sha256_of};
use lockgate_runtime::Home;

use super::read;
use crate::error::Error;
use crate::json::error::{FileProblem, FileProblems};
use crate::json::run::{RunExported, RunVerified};
use crate::out::Out;
use crate::text::{counted, one_line};

const MAX_LISTED: usize = 50;

pub fn verify(typed: &str, home: &Home, out: &Out) -> Result<(), Error> {
    let run = read::locate(typed, home)?;
    let files = verified_file_count(&run)?;
    let seal = open_in(&run.folder, SEAL_FILE).and_then(sha256_of).map_err(Error::io)?;
    out.answer(RunVerified { run: &run.id, files, seal: &seal }, || {
        let id = one_line(&run.id);
        let files = counted(files, "file");
        format!("{id}: all {files} are as they were sealed.\nThe seal's SHA-256 is {seal}")
    })
}

pub fn export(typed: &str, folder: &Path, home: &Home, out: &Out) -> Result<(), Error> {
    let run = read::locate(typed, home)?;
    let shown = folder.to_string_lossy();
    let files = verified_file_count(&run)?;
    let unwritable =
        |error| Error::dependency("io-failed", format!("{shown} cannot be made: {error}"));
    lockgate_record::export(&run.folder, folder).map_err(unwritable)?;
    out.answer(RunExported { run: &run.id, folder: &shown, files }, || {
        one_line(&format!("{} is copied to {shown}. It holds the conversations, so read it before you publish it.", run.id))
    })
}

/// The number of the run's files, if nothing is wrong with any.
fn verified_file_count(run: &Run) -> Result<usize, Error> {
    let Verification { files, problems } = Verification::of(run).map_err(Error::io)?;
    if problems.is_empty() {
        return Ok(files);
    }
    let lines = problems.iter().take(MAX_LISTED).map(|(path, problem)| format!("{path} {problem}"));
    let more =
        (problems.len() > MAX_LISTED).then(|| format!("and {} more", problems.len() - MAX_LISTED));
    let lines: String = lines.chain(more).map(|line| format!("\n  {}", one_line(&line))).collect();
    let message = format!("the run {} fails its check:{lines}", one_line(&run.id));
    let problems = problems.iter().map(|(path, problem)| FileProblem { path, problem }).collect();
    Err(Error::integrity("run-altered", message).with_details(FileProblems { problems }))
}

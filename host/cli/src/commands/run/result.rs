//! Printing how a run went, once it has ended.

use std::fs::File;
use std::io::Read;

use lockgate_record::{Kept, Run, open_kept};
use lockgate_runtime::{Home, RunResult};
use lockgate_workspace::Changes;

use super::resume::resume_command;
use crate::error::Error;
use crate::json::result::{self, MAX_RESULT_BYTES};
use crate::json::run::NotLanded;
use crate::{describe, out};

pub fn print_text(finished: &RunResult, home: &Home) -> Result<(), Error> {
    describe::denied(&finished.summary).iter().for_each(|line| out::note(line));
    if let Some(output) = output_of(finished) {
        return out::print_output(open(finished, output)?);
    }
    out::note(&describe::ending(&finished.ending));
    let run = Run::read_alone(&finished.folder);
    out::note(&format!("See:    lockgate run show {}", run.id));
    if let Some(command) = resume_command(&run, home) {
        out::note(&format!("Resume: {command}"));
    }
    Ok(())
}

pub fn print_json(finished: &RunResult) -> Result<(), Error> {
    let not_landed = not_landed(finished)?;
    let output = output_of(finished);
    let small = output.filter(|output| output.bytes <= MAX_RESULT_BYTES as u64);
    let content = small.map(|output| read(finished, output)).transpose()?;
    let line = result::line(finished, not_landed, output, content).map_err(Error::io)?;
    out::print_exact(line.as_bytes())
}

fn not_landed(finished: &RunResult) -> Result<Option<NotLanded>, Error> {
    if finished.summary.unlanded.is_empty() {
        return Ok(None);
    }
    let run = Run::read_alone(&finished.folder);
    let changes = Changes::of(&run).map_err(|error| Error::integrity("record-invalid", error))?;
    Ok(NotLanded::of(&run, &changes.unlanded))
}

fn output_of(finished: &RunResult) -> Option<&Kept> {
    finished.summary.output.as_ref().filter(|_| finished.ending.is_success())
}

fn open(finished: &RunResult, output: &Kept) -> Result<File, Error> {
    open_kept(&finished.folder, output).map_err(|error| Error::integrity("output-altered", error))
}

fn read(finished: &RunResult, output: &Kept) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    open(finished, output)?.read_to_end(&mut bytes).map_err(Error::io)?;
    Ok(bytes)
}

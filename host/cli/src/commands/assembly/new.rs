//! `assembly new`.

use std::path::Path;

use lockgate_source::{Code, Diagnostic};

use crate::error::Error;
use crate::json::NewFolder;
use crate::out::Out;
use crate::scaffold;

pub fn new(folder: &Path, out: &Out) -> Result<(), Error> {
    scaffold::assembly(folder).map_err(|error| {
        let sentence = format!("No assembly can be made there: {error}. Name a new folder.");
        Error::assembly_invalid(vec![Diagnostic::new(
            Code::RequestInvalid,
            folder.to_string_lossy(),
            sentence,
        )])
    })?;
    let is_path = folder.starts_with(".") || folder.starts_with("..");
    let folder = if is_path { folder.into() } else { Path::new(".").join(folder) };
    let quoted = |inside| {
        shlex::try_quote(&folder.join(inside).to_string_lossy()).unwrap_or_default().into_owned()
    };
    out.answer(NewFolder { path: &folder.to_string_lossy() }, || {
        format!(
            "Made an assembly in {}\nTry it, with scripted replies in place of a model:\n\n  \
             lockgate run start {} 'What is a gate?' --script {}",
            folder.display(),
            quoted("main"),
            quoted("sample/replies.json")
        )
    })
}

//! `flow new`.

use std::path::Path;

use lockgate_source::{Code, Diagnostic};

use crate::error::Error;
use crate::json::NewFolder;
use crate::out::Out;
use crate::scaffold;

pub fn new(typed: &Path, out: &Out) -> Result<(), Error> {
    let is_of_file = typed.extension().is_some_and(|extension| extension == "md");
    let folder = if is_of_file { typed.with_extension("") } else { typed.into() };
    let file = scaffold::flow(&folder).map_err(|error| {
        let sentence = format!("No flow can be made there: {error}. Name a new folder.");
        Error::flow_invalid(vec![Diagnostic::new(
            Code::RequestInvalid,
            folder.to_string_lossy(),
            sentence,
        )])
    })?;
    let quoted =
        |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    out.answer(NewFolder { path: &folder.to_string_lossy() }, || {
        format!(
            "Made the flow {}\nTry it, with scripted replies in place of a model:\n\n  \
             lockgate flow run {} 'What is a gate?' --script {}",
            file.display(),
            quoted(&file),
            quoted(&folder.join("sample/replies.json"))
        )
    })
}

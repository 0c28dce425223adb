//! Reading a flow's input as the type that the flow declares.

use lockgate_assembly::MAX_REQUEST_BYTES;
use lockgate_flowfile::Checked;
use lockgate_record::ImageKind;
use lockgate_source::{Code, Diagnostic};
use serde_json::Value;

use crate::error::StartError;

pub(crate) fn input_of(checked: &Checked, bytes: &[u8]) -> Result<Value, StartError> {
    let schema = &checked.flow.input;
    let read = || {
        if bytes.len() > MAX_REQUEST_BYTES {
            return Err("It passes the limit of 4 MiB. Share large files with --in.".to_owned());
        }
        if let Some(kind) = ImageKind::of(bytes).filter(|_| schema.is_string()) {
            return Ok(image_mention(kind).into());
        }
        let text =
            str::from_utf8(bytes).or(Err("It is not UTF-8."))?.trim_start_matches('\u{FEFF}');
        if schema.is_string() {
            return Ok(text.replace("\r\n", "\n").into());
        }
        // An enum's value needs no quotes.
        let value = serde_json::from_str(text).unwrap_or_else(|_| text.trim().into());
        schema
            .check(&value)
            .map(|()| value)
            .map_err(|why| format!("It must be JSON of the type {schema}: {why}"))
    };
    read().map_err(|sentence| {
        StartError::Refused(vec![Diagnostic::new(Code::RequestInvalid, "input", sentence)])
    })
}

/// The value of an input that is an image. Each agent that is shown this value is shown the image.
pub(super) fn image_mention(kind: ImageKind) -> String {
    format!("[The image $INPUT/request.{}]", kind.extension)
}

//! YAML, read within limits.

use serde::de::DeserializeOwned;

use crate::diagnostic::{Code, Diagnostic};
use crate::encoding::{BOM_SENTENCE, has_bom};

const MAX_YAML_BYTES: usize = 1 << 20;
const MAX_YAML_NODES: usize = 100_000;

/// Parses YAML 1.2 within the limits that hold for every file that Lockgate reads.
pub fn parse_yaml<T: DeserializeOwned>(path: &str, yaml: &[u8]) -> Result<T, Diagnostic> {
    let invalid = |sentence: String| Diagnostic::new(Code::FrontmatterInvalid, path, sentence);
    if yaml.len() > MAX_YAML_BYTES {
        let sentence = "Its YAML passes the limit of 1 MiB. Move long text to the body.";
        return Err(Diagnostic::new(Code::LimitExceeded, path, sentence));
    }
    if has_bom(yaml) {
        return Err(invalid(BOM_SENTENCE.into()));
    }
    let yaml = str::from_utf8(yaml).map_err(|error| {
        let line = yaml[..error.valid_up_to()].split(|byte| *byte == b'\n').count() as u64;
        invalid("Its YAML is not UTF-8. Save it as UTF-8.".into()).at_line(Some(line))
    })?;
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_YAML_NODES,
            max_total_scalar_bytes: 4 * MAX_YAML_BYTES,
        },
    };
    serde_saphyr::from_str_with_options(yaml, options).map_err(|error| {
        let words = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        // The parser counts lines from the fence, so its own position would mislead.
        let words = words.split(" at line ").next().unwrap_or_default();
        let diagnostic = match is_limit(&error) {
            true => {
                Diagnostic::new(Code::LimitExceeded, path, format!("{words}. Use fewer aliases."))
            }
            false => invalid(format!("Fix its YAML: {words}.")),
        };
        diagnostic.at_line(error.location().map(|at| at.line()))
    })
}

fn is_limit(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget};
    match error {
        AliasError { error, .. } => is_limit(error),
        _ => matches!(error, Budget { .. } | AliasReplayLimitExceeded { .. }),
    }
}

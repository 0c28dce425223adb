//! YAML, read within limits.

use serde::de::DeserializeOwned;

use crate::diagnostic::{Code, Diagnostic};
use crate::encoding::{BOM_SENTENCE, first_line_not_utf8, has_bom};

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
    let text = str::from_utf8(yaml).map_err(|_| {
        invalid("Its YAML is not UTF-8. Save it as UTF-8.".into())
            .at_line(first_line_not_utf8(yaml))
    })?;
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_YAML_NODES,
            max_total_scalar_bytes: 4 * MAX_YAML_BYTES,
        },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        // The parser counts lines from the fence, so its own position would mislead.
        let message = message.split(" at line ").next().unwrap_or_default();
        let diagnostic = if is_limit(&error) {
            Diagnostic::new(Code::LimitExceeded, path, format!("{message}. Use fewer aliases."))
        } else {
            invalid(format!("Fix its YAML: {message}."))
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

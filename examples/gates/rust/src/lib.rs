//! A gate: each path that the output cites in backticks must exist in `$PWD`.

use std::path::Path;
use std::{env, fs};

use lockgate_sdk::gate::{Guest, Verdict, export};

struct Gate;
export!(Gate);

impl Guest for Gate {
    // A panic is a fault, and never a verdict.
    fn judge(output: String) -> Verdict {
        let pwd = env::var("PWD").expect("$PWD is set");
        if fs::read_dir(&pwd).expect("$PWD can be listed").next().is_none() {
            return Verdict::Blocked("$PWD is empty. Share a directory with --in.".into());
        }
        let bytes = fs::read(output).expect("the output can be read");
        let text = String::from_utf8_lossy(&bytes);
        let cited = text.split('`').skip(1).step_by(2).filter(|span| is_path(span));
        let missing: String = cited
            .filter(|path| !Path::new(&pwd).join(path).exists())
            .map(|path| format!("`{path}` does not exist. Correct it or take it out.\n"))
            .collect();
        if missing.is_empty() { Verdict::Pass } else { Verdict::Reject(missing) }
    }
}

/// Whether it looks like `src/main.rs`: relative, with a slash, and in plain characters.
fn is_path(span: &str) -> bool {
    span.find('/').is_some_and(|at| at > 0)
        && span.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
}

//! Finds an assembly's folder from the word that names the assembly and a flow.

use std::path::{Component, Path, PathBuf};

use lockgate_source::{Code, Diagnostic};

pub(crate) struct ResolvedTarget {
    pub root: PathBuf,
    /// The assembly's name in the home, or else its folder's name.
    pub name: String,
    pub flow: Option<String>,
}

pub(crate) fn resolve(typed: &str, home: &Path) -> Result<ResolvedTarget, Diagnostic> {
    let is_path = matches!(typed.split('/').next(), Some("" | "." | "..")) && !typed.is_empty();
    let is_name = Path::new(typed).components().all(|part| matches!(part, Component::Normal(_)));
    if !is_path && (!is_name || typed.is_empty()) {
        let sentence = "A name cannot be empty or hold `..`. Start a path with `./`.";
        return Err(Diagnostic::new(Code::RequestInvalid, typed, sentence));
    }
    let reading = |assembly: &str, flow: Option<&str>| {
        // Of `/main`, nothing is left before the slash, and an empty path would mean this folder.
        let assembly = if assembly.is_empty() { "/" } else { assembly };
        let root = if is_path { assembly.into() } else { home.join("assemblies").join(assembly) };
        let folder = || Some(root.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
        let name = folder().filter(|_| is_path).unwrap_or_else(|| assembly.into());
        ResolvedTarget { root, name, flow: flow.map(Into::into) }
    };
    let trimmed = typed.trim_end_matches('/');
    let whole = reading(trimmed, None);
    let split = trimmed.rsplit_once('/').map(|(assembly, flow)| reading(assembly, Some(flow)));
    if let Some(split) = &split
        && let Some(flow) = &split.flow
        && whole.holds("ASSEMBLY.md")
        && split.holds("ASSEMBLY.md")
        && !flow.starts_with('.')
        && split.holds(&format!("flows/{flow}"))
    {
        let sentence = format!(
            "It names both an assembly, and the flow `{flow}` of the assembly `{}`. Rename one.",
            split.name
        );
        return Err(Diagnostic::new(Code::RequestInvalid, typed, sentence));
    }
    // A folder with only `flows/` is an assembly that lacks its ASSEMBLY.md, and is refused as one.
    let mut readings: Vec<ResolvedTarget> = [Some(whole), split].into_iter().flatten().collect();
    let position = |entry| readings.iter().position(|target| target.holds(entry));
    match position("ASSEMBLY.md").or_else(|| position("flows")) {
        Some(position) => Ok(readings.swap_remove(position)),
        None => Err(Diagnostic::new(Code::AssemblyUnknown, typed, advice(trimmed, is_path))),
    }
}

/// Whether `typed` names an assembly, or a flow of one, well formed or not.
pub fn is_assembly(typed: &str, home: &Path) -> bool {
    resolve(typed, home).is_ok_and(|target| target.holds("ASSEMBLY.md"))
}

/// Returns `typed`, with `flow` added if `typed` names an assembly and none of its flows.
pub fn with_flow(typed: &str, flow: Option<&str>, home: &Path) -> String {
    match (resolve(typed, home), flow) {
        (Ok(ResolvedTarget { flow: None, .. }), Some(flow)) => {
            format!("{}/{flow}", typed.trim_end_matches('/'))
        }
        _ => typed.into(),
    }
}

impl ResolvedTarget {
    fn holds(&self, entry: &str) -> bool {
        self.root.join(entry).symlink_metadata().is_ok()
    }
}

fn advice(typed: &str, is_path: bool) -> String {
    match typed.rsplit_once("/flows/") {
        Some((assembly, flow)) if is_path => format!("Leave `flows/` out: {assembly}/{flow}"),
        _ if is_path => "No ASSEMBLY.md is there. Write the target as ./ASSEMBLY/FLOW.".into(),
        _ => format!("The home has no such assembly. For a folder here, write ./{typed}"),
    }
}

//! Taking one flow out of a source, with the flows, agents and skills that it uses.

use std::fs;
use std::path::{Path, PathBuf};

use lockgate_assembly::Snapshot;
use lockgate_flowfile::{Catalogue, LinkRule};
use lockgate_source::Code;

use super::{Refusable, refusal, trouble};

/// The name and the files of the flow at `path`, which is its file or a folder that has only one.
/// `shown` is the source as it was given.
pub(super) fn read(
    path: &Path,
    shown: &str,
    link_rule: &LinkRule,
) -> Refusable<(String, Snapshot)> {
    let file = if path.is_dir() { only_flow_in(path, shown)? } else { path.into() };
    let checked =
        Catalogue::shipped().with_link_rule(link_rule.clone()).check(&file.to_string_lossy())?;
    let copy = tempfile::tempdir().and_then(|copy| checked.write_to(copy.path()).map(|()| copy));
    let copy = copy.map_err(|error| trouble(&std::env::temp_dir(), error))?;
    Ok((checked.flow.name.clone(), Snapshot::of_folder(copy.path())?))
}

fn only_flow_in(folder: &Path, shown: &str) -> Refusable<PathBuf> {
    if folder.join("ASSEMBLY.md").is_file() {
        return Err(refusal(
            Code::UnknownFlow,
            shown,
            "That is an assembly. Use `lockgate assembly install`.",
        ));
    }
    let flows = flows_in(folder);
    let listed = flows
        .iter()
        .take(20)
        .map(|path| format!("\n{}", shlex::try_quote(&format!("#{path}")).unwrap_or_default()));
    let sentence = match flows.as_slice() {
        [only] => return Ok(folder.join(only)),
        [] => "No flow is in its `flows` or `.pi/flows`. Name a flow's file with `#`.".into(),
        _ => {
            format!("It has several flows. Put one of these after it:{}", String::from_iter(listed))
        }
    };
    Err(refusal(Code::UnknownFlow, shown, &sentence))
}

/// The flow files in the usual folders under `folder`, by their paths from it.
pub(super) fn flows_in(folder: &Path) -> Vec<String> {
    let in_place = |place: &str| {
        // A link could lead out of the source.
        let real = folder.join(place).canonicalize().ok().filter(|it| it.starts_with(folder));
        let entries = real.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        Vec::from_iter(
            names
                .filter(|name| name.ends_with(".md") && name != "README.md")
                .map(|name| format!("{place}/{name}")),
        )
    };
    let mut flows = [in_place(".pi/flows"), in_place("flows")].concat();
    flows.sort();
    flows
}

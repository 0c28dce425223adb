//! Git's `includeIf`. The library does not know the condition `hasconfig`, and follows no condition
//! at all in a file that a variable names.

use std::path::{Path, PathBuf};

use git2::{ConfigEntry, ConfigLevel, Repository};
use globset::GlobBuilder;
use lockgate_source::Environment;

use super::config_files::{file_at, in_home};

/// The file that `entry` includes, if it is an `includeIf` whose condition holds.
pub(super) fn included_file(
    git: &Repository,
    entry: &ConfigEntry,
    environment: &Environment,
) -> Option<PathBuf> {
    let name = str::from_utf8(entry.name_bytes()).ok()?;
    let condition = name.strip_prefix("includeif.")?.strip_suffix(".path")?;
    let path = str::from_utf8(entry.has_value().then(|| entry.value_bytes())?).ok()?;
    let folder = folder_of(git, entry.level(), environment).unwrap_or_default();
    holds(git, condition, &folder, environment)?.then(|| folder.join(in_home(path, environment)))
}

/// The folder of the settings at `level`, which their relative paths start from.
fn folder_of(git: &Repository, level: ConfigLevel, environment: &Environment) -> Option<PathBuf> {
    match level {
        ConfigLevel::System | ConfigLevel::XDG | ConfigLevel::Global => {
            Some(file_at(level, environment)?.parent()?.into())
        }
        _ => Some(git.commondir().into()),
    }
}

fn holds(
    git: &Repository,
    condition: &str,
    folder: &Path,
    environment: &Environment,
) -> Option<bool> {
    let (kind, pattern) = condition.split_once(':')?;
    let matches = |pattern: &str, text: &Path| {
        let mut glob = GlobBuilder::new(pattern);
        glob.literal_separator(true).case_insensitive(kind == "gitdir/i");
        glob.build().is_ok_and(|glob| glob.compile_matcher().is_match(text))
    };
    let all_under = if pattern.ends_with('/') { "**" } else { "" };
    match kind {
        "gitdir" | "gitdir/i" => {
            let whole = match pattern.strip_prefix("./") {
                Some(inside) => folder.join(inside),
                None => Path::new("**").join(in_home(pattern, environment)),
            };
            let data: PathBuf = git.path().components().collect();
            Some(matches(&format!("{}{all_under}", whole.to_str()?), &data))
        }
        "onbranch" => {
            let head = git.find_reference("HEAD").ok()?;
            let branch = str::from_utf8(head.symbolic_target_bytes()?).ok()?;
            Some(matches(&format!("refs/heads/{pattern}{all_under}"), branch.as_ref()))
        }
        "hasconfig" => {
            let pattern = pattern.strip_prefix("remote.*.url:")?;
            let mut has_it = false;
            let settings = git.config().ok()?;
            let check = |url: &ConfigEntry| {
                has_it |= url.has_value()
                    && matches(
                        pattern,
                        String::from_utf8_lossy(url.value_bytes()).as_ref().as_ref(),
                    );
            };
            settings.entries(Some(r"^remote\..*\.url$")).ok()?.for_each(check).ok()?;
            Some(has_it)
        }
        _ => None,
    }
}

//! Where the user's and the system's git settings are, by the caller's variables.

use std::fs::File;
use std::path::{Path, PathBuf};

use git2::{Config, ConfigLevel};
use lockgate_source::Environment;

const NO_FILE: &str = "/dev/null";

/// Makes `git` read the files that `environment` leads to, in the place of those that the library
/// has found through the process's own variables.
pub(super) fn use_files_of(
    environment: &Environment,
    git: &git2::Repository,
) -> Result<(), git2::Error> {
    let mut config = git.config()?;
    let mut replace = |level, file: &Path| config.add_file(file, level, true);
    if let Some(global) = environment.get("GIT_CONFIG_GLOBAL") {
        replace(ConfigLevel::Global, global.as_ref())?;
        replace(ConfigLevel::XDG, NO_FILE.as_ref())?;
    } else {
        let found =
            [(ConfigLevel::Global, Config::find_global()), (ConfigLevel::XDG, Config::find_xdg())];
        for (level, found) in found {
            let wanted = file_at(level, environment).filter(|file| file.exists());
            // The library follows `includeIf` only in a file that it found itself, so that one
            // stays.
            if wanted != found.ok() {
                let readable = wanted.filter(|file| File::open(file).is_ok());
                replace(level, readable.as_deref().unwrap_or(NO_FILE.as_ref()))?;
            }
        }
    }
    let no_system = environment.text("GIT_CONFIG_NOSYSTEM");
    if no_system.is_some_and(|value| Config::parse_bool(value) == Ok(true)) {
        replace(ConfigLevel::System, NO_FILE.as_ref())?;
    } else if let Some(system) = environment.get("GIT_CONFIG_SYSTEM") {
        replace(ConfigLevel::System, system.as_ref())?;
    }
    Ok(())
}

/// The file of the settings at `level`, or `None` for a repository's own levels.
pub(super) fn file_at(level: ConfigLevel, environment: &Environment) -> Option<PathBuf> {
    let named = |variable| environment.get(variable).map(PathBuf::from);
    match level {
        ConfigLevel::System => named("GIT_CONFIG_SYSTEM").or_else(|| Config::find_system().ok()),
        ConfigLevel::XDG => in_xdg_folder("config", environment),
        ConfigLevel::Global => named("GIT_CONFIG_GLOBAL")
            .or_else(|| Some(environment.home_directory()?.join(".gitconfig"))),
        _ => None,
    }
}

/// The path of `name` in git's folder under `$XDG_CONFIG_HOME`, which is `~/.config` by default.
pub(super) fn in_xdg_folder(name: &str, environment: &Environment) -> Option<PathBuf> {
    let usual = || Some(environment.home_directory()?.join(".config"));
    Some(environment.path("XDG_CONFIG_HOME").or_else(usual)?.join("git").join(name))
}

/// Expands a leading `~/` in `path`.
pub(super) fn in_home(path: &str, environment: &Environment) -> PathBuf {
    let expanded = || {
        let inside = path.strip_prefix("~/")?;
        Some(environment.home_directory()?.join(inside))
    };
    expanded().unwrap_or_else(|| path.into())
}

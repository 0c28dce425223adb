//! Cargo's home, less its tokens.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use toml::{Table, Value};

use super::shown::Shown;
use crate::launch::Tier;

const PARTS: [&str; 3] = ["bin", "git", "registry"];
const SETTINGS_FILE: &str = "config.toml";

pub(super) struct CargoHome {
    path: PathBuf,
    /// What the operator's settings say of where crates come from. Without that, Cargo would not
    /// find those that it has downloaded from a mirror.
    sources: Option<String>,
}

impl CargoHome {
    pub fn show(path: PathBuf, shown: &mut Shown) -> Self {
        PARTS.iter().for_each(|part| shown.add(&path.join(part)));
        let settings =
            [SETTINGS_FILE, "config"].iter().find_map(|it| fs::read_to_string(path.join(it)).ok());
        Self { sources: settings.as_deref().and_then(sources_in), path }
    }

    /// The settings file that the namespace tier has in place of the real one.
    pub fn settings_file(&self) -> Option<(PathBuf, String)> {
        Some((self.path.canonicalize().ok()?.join(SETTINGS_FILE), self.sources.clone()?))
    }

    /// The path for `CARGO_HOME`. Cargo builds every crate again if that has moved, so it stays where
    /// it can. In the Landlock tier Cargo would find the real settings there, and fail to read them.
    pub fn path_in(&self, tier: Tier, home: &Path) -> io::Result<PathBuf> {
        if tier == Tier::Namespaces {
            return Ok(self.path.clone());
        }
        let own = home.join(".cargo");
        fs::create_dir(&own)?;
        let parts = PARTS.iter().filter(|part| self.path.join(part).exists());
        { parts }.try_for_each(|part| symlink(self.path.join(part), own.join(part)))?;
        self.sources.iter().try_for_each(|text| fs::write(own.join(SETTINGS_FILE), text))?;
        Ok(own)
    }
}

/// Cuts Cargo's settings down to the addresses of sources and registries.
fn sources_in(settings: &str) -> Option<String> {
    let is_address = |key: &str, value: &Value| {
        ["replace-with", "registry", "index", "directory", "local-registry"].contains(&key)
            // An address may have a password in it.
            && value.as_str().is_some_and(|text| !text.contains(['@', '?']))
    };
    let mut settings: Table = settings.parse().ok()?;
    settings.retain(|key, value| ["source", "registries"].contains(&key) && value.is_table());
    for (_, sources) in settings.iter_mut() {
        let sources = sources.as_table_mut()?;
        sources.retain(|_, source| source.is_table());
        for (_, source) in sources.iter_mut() {
            source.as_table_mut()?.retain(|key, value| is_address(key, value));
        }
    }
    (!settings.is_empty()).then(|| settings.to_string())
}

#[cfg(test)]
mod tests {
    use super::sources_in;

    #[test]
    fn only_the_addresses_of_sources_are_kept() {
        let settings = "[registry]\ntoken = 'a'\n[env]\nKEY = 'b'\n\
            [source.crates-io]\nreplace-with = 'own'\n\
            [registries.own]\nindex = 'sparse+https://example.com/'\ntoken = 'c'\n\
            [registries.other]\nindex = 'https://me:d@example.com/'\n";
        let kept = "[registries.other]\n\n[registries.own]\nindex = \"sparse+https://example.com/\"\n\n\
            [source.crates-io]\nreplace-with = \"own\"\n";
        assert_eq!(sources_in(settings).unwrap(), kept);
        assert_eq!(sources_in("[registry]\ntoken = 'a'"), None);
    }
}

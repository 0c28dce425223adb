//! Which paths of a user's directory a guest may not have.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use std::sync::LazyLock;

const SECRETS: &[&str] = &[
    ".env*",
    "*.{pem,key,p12,pfx,jks,keystore,ppk,tfstate}",
    "id_{rsa,dsa,ecdsa,ed25519}{,_*}",
    ".{netrc,npmrc,pypirc,pgpass,git-credentials,vault-token}",
    ".{ssh,gnupg,aws,azure,kube}/**",
    ".docker/config.json",
    ".config/{gcloud,gh}/**",
    ".cargo/credentials{,.toml}",
    ".pi/agent/auth.json",
    "credentials.json",
];
const NOT_SECRETS: &[&str] = &[".env*.{example,sample,template,dist}", "*.pub"];

static SECRET_PATHS: LazyLock<GlobSet> = LazyLock::new(|| at_any_depth(SECRETS));
static NOT_SECRET_PATHS: LazyLock<GlobSet> = LazyLock::new(|| at_any_depth(NOT_SECRETS));

/// The rules go by name, in any letter case, whether or not the path exists.
pub(super) struct Screen {
    /// In lower case, relative to the directory.
    absent: Vec<String>,
}

impl Screen {
    pub fn new(absent: impl Iterator<Item = String>) -> Self {
        Self { absent: absent.map(|path| path.to_lowercase()).collect() }
    }

    /// Why `path` does not exist for a guest and cannot be made, if that is so.
    pub fn absence(&self, path: &str) -> Option<&'static str> {
        if super::split(path).1.eq_ignore_ascii_case(".git") {
            return Some("it is git's own data");
        }
        let is_ours = self.absent.contains(&path.to_lowercase());
        is_ours.then_some("it belongs to the assembly, the home or the cache")
    }

    /// Whether a file at `path` is listed but can be neither read nor written.
    pub fn is_secret(&self, path: &str) -> bool {
        SECRET_PATHS.is_match(path) && !NOT_SECRET_PATHS.is_match(path)
    }
}

fn at_any_depth(patterns: &[&str]) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = format!("**/{pattern}");
        let mut glob = GlobBuilder::new(&pattern);
        glob.case_insensitive(true).literal_separator(true).empty_alternates(true);
        set.add(glob.build().expect("the patterns above are valid"));
    }
    set.build().expect("the patterns above are valid")
}

//! Which paths of a user's directory a guest may not have, by their names.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

const SECRETS: &[&str] = &[
    "{,#}.env*",
    "*.env",
    ".dev.vars",
    "*.{pem,key,p8,p12,pfx,jks,keystore,ppk,kdbx,tfstate}{,~,.bak,.backup,.old,.orig}",
    "id_{rsa,dsa,ecdsa,ed25519}{,~,_*,-*,.*}",
    ".{netrc,npmrc,pypirc,pgpass,git-credentials,vault-token,dockercfg,s3cfg,boto,htpasswd}",
    ".{ssh,gnupg,aws,azure,kube,oci}/**",
    ".docker/config.json",
    ".config/{gcloud,gh}/**",
    ".{cargo,gem}/credentials{,.toml}",
    ".yarnrc.yml",
    "{,.}composer/auth.json",
    ".m2/settings.xml",
    ".{pi/agent,codex}/auth.json",
    "{,.,application_default_}credentials{.json,.tfrc.json}",
    "{service-account,service_account,client_secret}*.json",
    "kubeconfig",
];
const NOT_SECRETS: &[&str] =
    &[".env*.{example,sample,template,dist}", "{example,sample,template}.env", "*.pub"];

static SECRET_PATHS: LazyLock<GlobSet> = LazyLock::new(|| at_any_depth(SECRETS));
static NOT_SECRET_PATHS: LazyLock<GlobSet> = LazyLock::new(|| at_any_depth(NOT_SECRETS));

/// The rules go by name, in any letter case, whether or not the path exists.
pub(super) struct Screen {
    /// Its own name counts too, so that sharing `.aws` itself opens nothing.
    root: PathBuf,
    /// In lower case, relative to the directory.
    absent: Vec<String>,
    pub revealed: Revealed,
}

impl Screen {
    pub fn new(root: &Path, absent: impl Iterator<Item = String>, revealed: Revealed) -> Self {
        Self {
            root: root.into(),
            absent: absent.map(|path| path.to_lowercase()).collect(),
            revealed,
        }
    }

    /// Why `path` does not exist for a guest and cannot be made, if that is so. No grant lifts it.
    pub fn absence(&self, path: &str) -> Option<&'static str> {
        if super::split(path).1.eq_ignore_ascii_case(".git") {
            return Some("it is git's own data");
        }
        let is_ours = self.absent.contains(&path.to_lowercase());
        is_ours.then_some("it belongs to the assembly, the home or the cache")
    }

    /// Whether a file at `path` is listed but can be neither read nor written.
    pub fn is_secret(&self, path: &str) -> bool {
        SECRET_PATHS.is_match(self.root.join(path))
            && !NOT_SECRET_PATHS.is_match(path)
            && !self.revealed.paths.is_match(path)
    }
}

/// The paths that the operator has opened, from the top of each shared directory.
#[derive(Clone, Default)]
pub struct Revealed {
    paths: GlobSet,
    /// The folders on the way to them.
    ways: GlobSet,
}

impl Revealed {
    pub fn new(globs: &[String]) -> anyhow::Result<Self> {
        let (mut paths, mut ways) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for written in globs {
            let pattern = written.trim_start_matches("./").trim_end_matches('/');
            anyhow::ensure!(
                pattern.split('/').all(|name| !matches!(name, "" | "." | "..")),
                "`{written}` must be a path or a glob from the top of the shared directory"
            );
            paths.add(glob(pattern)?);
            // `**/name` would otherwise lay bare every ignored folder.
            let ends = pattern.match_indices('/').filter(|_| !pattern.starts_with("**"));
            let folders = ends.map(|(end, _)| glob(&pattern[..end]));
            folders.flatten().for_each(|folder| _ = ways.add(folder));
        }
        Ok(Self { paths: paths.build()?, ways: ways.build()? })
    }

    /// Whether `path` is shown even if git ignores it. Opening a folder opens no secret file in it.
    pub(super) fn shows(&self, path: &str, is_folder: bool) -> bool {
        let mut holders = Path::new(path).ancestors().filter(|path| *path != Path::new(""));
        holders.any(|path| self.paths.is_match(path)) || (is_folder && self.ways.is_match(path))
    }
}

fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

/// Matches paths that end as one of `patterns` does, in any letter case.
///
/// # Panics
/// On a pattern that is not a glob, so they must be constants.
pub fn at_any_depth(patterns: &[&'static str]) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = format!("**/{pattern}");
        let mut glob = GlobBuilder::new(&pattern);
        glob.case_insensitive(true).literal_separator(true).empty_alternates(true);
        set.add(glob.build().expect("the patterns are valid"));
    }
    set.build().expect("the patterns are valid")
}

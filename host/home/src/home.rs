//! Where Lockgate keeps things.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use lockgate_record::{HostPaths, Run};
use lockgate_source::Environment;
use lockgate_workspace::real;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use uuid::Uuid;

pub const SETTINGS_FILE: &str = "lockgate.yaml";
pub const PLUGINS_FOLDER: &str = "plugins";
const INSTALLATION_FILE: &str = "installation.json";
const INSTALLATION_KIND: &str = "bot.installation";

/// The format's home, and the compile cache that goes with it.
#[derive(Clone)]
pub struct Home {
    pub root: PathBuf,
    pub cache: PathBuf,
}

/// A home at this path, with its compile cache in the folder `cache` inside it.
impl<P: Into<PathBuf>> From<P> for Home {
    fn from(root: P) -> Self {
        let root = root.into();
        Self { cache: root.join("cache"), root }
    }
}

impl Home {
    /// The home that the `lockgate` command would use: the one at `named`, or else where
    /// `environment` says. Nothing is created.
    pub fn locate(named: Option<PathBuf>, environment: &Environment) -> anyhow::Result<Self> {
        let standard = |name, usual| {
            environment.path(name).or_else(|| Some(environment.home_directory()?.join(usual)))
        };
        let root = named.or_else(|| environment.path("BOT_HOME"));
        let root = root.or_else(|| Some(standard("XDG_DATA_HOME", ".local/share")?.join("bot")));
        let cache = standard("XDG_CACHE_HOME", ".cache").map(|cache| cache.join("lockgate"));
        let (root, cache) = root.zip(cache).context("there is no home directory; set $HOME")?;
        Ok(Self { root, cache })
    }

    pub fn runs(&self) -> PathBuf {
        self.root.join("runs")
    }

    /// Each place that Lockgate uses, by name.
    pub fn paths(&self) -> [(&'static str, PathBuf); 7] {
        [
            ("config", self.root.join("config.yaml")),
            ("settings", self.root.join(SETTINGS_FILE)),
            ("runs", self.runs()),
            ("assemblies", self.root.join("assemblies")),
            ("plugins", self.root.join(PLUGINS_FOLDER)),
            ("installation", self.root.join(INSTALLATION_FILE)),
            ("cache", self.cache.clone()),
        ]
    }

    /// The home's identity, if a run has made it.
    pub fn identity(&self) -> anyhow::Result<Option<String>> {
        let path = self.root.join(INSTALLATION_FILE);
        path.exists().then(|| read_identity(&path)).transpose()
    }

    /// Whether `run` is one of this home's. Any other may be a stranger's.
    pub fn holds(&self, run: &Run) -> bool {
        run.folder.parent().is_some_and(|runs| real(runs) == real(&self.runs()))
    }

    /// Where `run` had its directories. It is `None` for a run from outside this home, which may
    /// not name this machine's paths.
    pub fn host_paths_of(&self, run: &Run) -> Option<HostPaths> {
        HostPaths::of(&run.folder).ok()?.filter(|_| self.holds(run))
    }

    pub fn create(&self) -> anyhow::Result<()> {
        self.make_folder("")
            .with_context(|| format!("the home {} cannot be made", self.root.display()))
    }

    pub(crate) fn make_folder(&self, path: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.root.join(path))
    }

    /// Returns the home's identity, and makes it if there is none. If two runs race to make it,
    /// both get the winner's.
    pub fn installation_id(&self) -> anyhow::Result<String> {
        let path = self.root.join(INSTALLATION_FILE);
        if !path.exists() {
            let id = Uuid::new_v4();
            let line =
                json!({ "schemaVersion": 1, "kind": INSTALLATION_KIND, "installationId": id });
            let file = written_beside(&path, format!("{line}\n"));
            match file.and_then(|file| Ok(file.persist_noclobber(&path)?)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(error).context(format!("{} cannot be written", path.display()));
                }
                _ => {}
            }
        }
        read_identity(&path)
    }
}

fn read_identity(path: &Path) -> anyhow::Result<String> {
    let bytes = fs::read(path).with_context(|| format!("{} cannot be read", path.display()))?;
    let record: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let id = uuid_in(&record).filter(|_| record["kind"] == INSTALLATION_KIND);
    id.with_context(|| format!("{} is damaged; delete it to get a new one", path.display()))
}

/// The format does not fix the name of the member that holds the identity.
fn uuid_in(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Uuid::parse_str(text).is_ok().then(|| text.clone()),
        Value::Object(members) => members.values().find_map(uuid_in),
        _ => None,
    }
}

/// Writes `content` to an owner-only temporary file that is synced and ready to be renamed to
/// `path`.
pub(crate) fn written_beside(path: &Path, content: impl AsRef<[u8]>) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(content.as_ref())?;
    file.as_file().sync_all()?;
    Ok(file)
}

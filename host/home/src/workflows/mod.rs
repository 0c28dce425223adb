//! The assemblies that the home holds. The tree under `assemblies/` is the only index.

mod source;

use std::path::{Path, PathBuf};
use std::{fs, io};

use lockgate_assembly::Snapshot;
use lockgate_record::{EventTime, HostPaths, live_runs};
use lockgate_source::{Code, Diagnostic, Environment};
use tempfile::TempDir;

use crate::home::Home;
use source::WorkflowSource;

/// The file that says where an installed assembly came from, and when, on two lines.
const SOURCE_FILE: &str = ".bot-source";

pub struct WorkflowStore<'a> {
    pub home: &'a Home,
    /// The variables that git gets when it clones a source.
    pub environment: &'a Environment,
}

pub struct StoredWorkflow {
    pub name: String,
    pub folder: PathBuf,
    pub origin: Origin,
}

impl StoredWorkflow {
    /// The workflow's source, without any login that the URL holds.
    pub fn shown_source(&self) -> Option<String> {
        let Origin::Installed { source, .. } = &self.origin else { return None };
        source.as_deref().map(source::without_login)
    }
}

pub enum Origin {
    /// A copy. One that was put there by hand has no source.
    Installed {
        source: Option<String>,
        updated: Option<String>,
    },
    Linked {
        target: PathBuf,
        is_broken: bool,
    },
}

pub enum Updated {
    Changed,
    /// The copy is as it was, for this reason.
    Unchanged(&'static str),
}

type Refusable<T> = Result<T, Vec<Diagnostic>>;

impl WorkflowStore<'_> {
    fn root(&self) -> PathBuf {
        self.home.root.join("assemblies")
    }

    /// Every assembly, by name.
    pub fn list(&self) -> Refusable<Vec<StoredWorkflow>> {
        let mut stored = Vec::new();
        let mut namespaces = vec![PathBuf::new()];
        while let Some(namespace) = namespaces.pop() {
            let folder = self.root().join(&namespace);
            let entries = match fs::read_dir(&folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>),
            };
            for entry in entries.map_err(|error| trouble(&folder, error))? {
                let name = namespace.join(entry.file_name());
                match self.stored_at(&name.to_string_lossy()) {
                    _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                    Some(assembly) => stored.push(assembly),
                    None if entry.path().is_dir() => namespaces.push(name),
                    None => {}
                }
            }
        }
        stored.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(stored)
    }

    /// Copies an assembly from `PATH` or `GIT-URL`, with an optional `#subdir`.
    pub fn install(&self, source: &str, name: Option<&str>) -> Refusable<StoredWorkflow> {
        let source = WorkflowSource::parse(source)?;
        let name = name.map_or_else(|| source.default_name(), Into::into);
        let folder = self.free_place(&name)?;
        let snapshot = source.fetch(self.environment)?;
        let copy = self.staged(&snapshot, &source)?;
        self.publish(&name, |folder| fs::rename(copy.path().join("new"), folder))
            .map_err(|error| trouble(&folder, error))?;
        self.find(&name)
    }

    /// Makes `name` stand for the working tree at `path`.
    pub fn link(&self, path: &Path, name: Option<&str>) -> Refusable<StoredWorkflow> {
        let target = path.canonicalize().ok().filter(|target| target.is_dir());
        let target = target.ok_or_else(|| {
            refusal(Code::PathMissing, &path.to_string_lossy(), "It is not a folder.")
        })?;
        let name = name
            .map_or_else(|| target.file_name().unwrap_or_default().to_string_lossy(), Into::into);
        let folder = self.free_place(&name)?;
        self.publish(&name, |folder| std::os::unix::fs::symlink(&target, folder))
            .map_err(|error| trouble(&folder, error))?;
        self.find(&name)
    }

    /// Fetches `stored` again. The old copy stays until the new one is whole, and stays for good if
    /// `diagnose` refuses the new one alone.
    pub fn update(
        &self,
        stored: &StoredWorkflow,
        diagnose: impl Fn(&Path) -> Vec<Diagnostic>,
    ) -> Refusable<Updated> {
        let source = match &stored.origin {
            Origin::Linked { .. } => {
                return Ok(Updated::Unchanged("it is a link, so it is always current"));
            }
            Origin::Installed { source: Some(source), .. } => WorkflowSource::parse(source)?,
            Origin::Installed { source: None, .. } => {
                let sentence =
                    "It has no source to fetch from. Remove it, and install it from one.";
                return Err(refusal(Code::SourceUnknown, &stored.name, sentence));
            }
        };
        self.check_idle(stored)?;
        let snapshot = source.fetch(self.environment)?;
        let is_same =
            Snapshot::of_folder(&stored.folder).is_ok_and(|old| old.hash() == snapshot.hash());
        let copy = self.staged(&snapshot, &source)?;
        let new = copy.path().join("new");
        let old = copy.path().join("old");
        let diagnostics = diagnose(&new);
        if !diagnostics.is_empty() && diagnose(&stored.folder).is_empty() {
            let sentence = "Its source now has faults, so the working copy is kept.";
            return Err(
                [refusal(Code::RequestInvalid, &stored.name, sentence), diagnostics].concat()
            );
        }
        let swapped = fs::rename(&stored.folder, &old).and_then(|()| {
            fs::rename(new, &stored.folder)
                .or_else(|error| fs::rename(&old, &stored.folder).and(Err(error)))
        });
        swapped.map_err(|error| trouble(&stored.folder, error))?;
        Ok(if is_same { Updated::Unchanged("its source is the same") } else { Updated::Changed })
    }

    /// Removes the copy, or the link but never its target.
    pub fn remove(&self, stored: &StoredWorkflow) -> Refusable<()> {
        self.check_idle(stored)?;
        // Moved aside first, so that an interruption cannot leave half an assembly under the name.
        let removed = TempDir::with_prefix_in(".removing-", self.root()).and_then(|aside| {
            fs::rename(&stored.folder, aside.path().join("old")).and_then(|()| aside.close())
        });
        removed.map_err(|error| trouble(&stored.folder, error))?;
        for namespace in namespaces(&stored.name).rev() {
            // This fails, as it should, for a namespace that holds more.
            let _ = fs::remove_dir(self.root().join(namespace));
        }
        Ok(())
    }

    pub fn find(&self, name: &str) -> Refusable<StoredWorkflow> {
        self.check_name(name)?;
        let sentence = "The home has no such assembly. See `lockgate assembly list`.";
        self.stored_at(name).ok_or_else(|| refusal(Code::AssemblyUnknown, name, sentence))
    }

    fn stored_at(&self, name: &str) -> Option<StoredWorkflow> {
        let folder = self.root().join(name);
        let is_assembly = folder.join("ASSEMBLY.md").is_file();
        let origin = match fs::read_link(&folder) {
            Ok(target) => Origin::Linked { target, is_broken: !is_assembly },
            Err(_) if !is_assembly => return None,
            Err(_) => {
                let provenance = fs::read_to_string(folder.join(SOURCE_FILE)).unwrap_or_default();
                let mut lines = provenance.lines().map(String::from);
                Origin::Installed { source: lines.next(), updated: lines.next() }
            }
        };
        Some(StoredWorkflow { name: name.into(), folder, origin })
    }

    /// A name must stay in the home, and not lead into another assembly or through a link.
    fn check_name(&self, name: &str) -> Refusable<()> {
        if name
            .split('/')
            .any(|part| part.is_empty() || part.starts_with('.') || part.contains(char::is_control))
        {
            let sentence = "No part of an assembly's name may be empty or start with a dot.";
            return Err(refusal(
                Code::RequestInvalid,
                if name.is_empty() { "--name" } else { name },
                sentence,
            ));
        }
        match namespaces(name).find(|namespace| self.stored_at(namespace).is_some()) {
            Some(outer) => Err(refusal(
                Code::RequestInvalid,
                name,
                &format!("That is inside the assembly `{outer}`."),
            )),
            None => Ok(()),
        }
    }

    fn free_place(&self, name: &str) -> Refusable<PathBuf> {
        self.check_name(name)?;
        let folder = self.root().join(name);
        let sentence =
            "The home has that name already. Remove it first, or give another with --name.";
        folder
            .symlink_metadata()
            .map_or(Ok(folder), |_| Err(refusal(Code::RequestInvalid, name, sentence)))
    }

    fn check_idle(&self, stored: &StoredWorkflow) -> Refusable<()> {
        let live =
            live_runs(&self.home.runs()).map_err(|error| trouble(&self.home.runs(), error))?;
        let folder = stored.folder.canonicalize().ok();
        // A run that does not say yet may be of any assembly.
        let user = live.iter().find(|run| {
            let paths = HostPaths::of(&run.folder).ok().flatten();
            paths.is_none_or(|paths| Some(Path::new(&paths.assembly)) == folder.as_deref())
        });
        user.map_or(Ok(()), |run| {
            Err(refusal(
                Code::AssemblyInUse,
                &stored.name,
                &format!("Wait for the run {} to end.", run.id),
            ))
        })
    }

    /// A hidden folder in the home that holds the whole copy as `new`.
    fn staged(&self, snapshot: &Snapshot, source: &WorkflowSource) -> Refusable<TempDir> {
        let stage = || {
            self.home.make_folder("assemblies")?;
            let staging = TempDir::with_prefix_in(".staging-", self.root())?;
            let new = staging.path().join("new");
            fs::create_dir(&new)?;
            snapshot.write_to(&new)?;
            fs::write(new.join(SOURCE_FILE), format!("{source}\n{}\n", EventTime::now()))?;
            Ok(staging)
        };
        stage().map_err(|error| trouble(&self.root(), error))
    }

    fn publish(&self, name: &str, put: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        self.home.make_folder(&format!(
            "assemblies/{}",
            namespaces(name).next_back().unwrap_or_default()
        ))?;
        put(&self.root().join(name))
    }
}

/// The namespaces that `name` is inside. For `a/b/c` they are `a` and `a/b`.
fn namespaces(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}

fn refusal(code: Code, path: &str, sentence: &str) -> Vec<Diagnostic> {
    vec![Diagnostic::new(code, path, sentence)]
}

fn trouble(path: &Path, error: io::Error) -> Vec<Diagnostic> {
    refusal(Code::PathMissing, &path.to_string_lossy(), &format!("It cannot be used: {error}."))
}

//! The workflows that are installed in the home. Each format's folder is its only index.

mod flow_files;
mod source;

use std::path::{Path, PathBuf};
use std::{fs, io};

use lockgate_assembly::Snapshot;
use lockgate_flowfile::{INSTALLED_FOLDER, LinkRule};
use lockgate_record::{EventTime, HostPaths, live_runs};
use lockgate_source::{Code, Diagnostic, Environment};
use tempfile::TempDir;

use crate::home::Home;
use source::{Fetched, WorkflowSource};

/// The file that says where an installed workflow came from, and when, on two lines. A third line
/// has the commit that it is pinned to, if it is.
const SOURCE_FILE: &str = ".bot-source";

pub struct WorkflowStore<'a> {
    pub home: &'a Home,
    /// The variables that git gets when it clones a source.
    pub environment: &'a Environment,
    pub format: WorkflowFormat,
}

pub enum WorkflowFormat {
    Assembly,
    /// A flow file, whose source's links are held to this rule.
    Flow(LinkRule),
}

impl WorkflowFormat {
    fn folder(&self) -> &'static str {
        if let Self::Assembly = self { "assemblies" } else { INSTALLED_FOLDER }
    }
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
        pinned: Option<String>,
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
        self.home.root.join(self.format.folder())
    }

    /// Every workflow, by name.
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

    /// Copies a workflow from `PATH` or `GIT-URL`, with an optional `#PATH` inside it. `pin` is a tag, a
    /// branch or a commit to take it from. A flow goes by its own name.
    pub fn install(
        &self,
        source: &str,
        name: Option<&str>,
        pin: Option<&str>,
    ) -> Refusable<StoredWorkflow> {
        let source = WorkflowSource::parse(source)?;
        let name = name.map_or_else(|| source.default_name(), Into::into);
        if let WorkflowFormat::Assembly = self.format {
            // This saves a clone.
            self.free_place(&name)?;
        }
        let fetched = source.fetch(&self.format, pin, self.environment)?;
        let name = fetched.own_name.clone().unwrap_or(name);
        let folder = self.free_place(&name)?;
        let copy = self.staged(&fetched, &source)?;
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
            Origin::Installed { pinned: Some(_), .. } => {
                return Ok(Updated::Unchanged(
                    "it is pinned to a commit; to move it, remove it and install it again",
                ));
            }
            Origin::Installed { source: Some(source), .. } => WorkflowSource::parse(source)?,
            Origin::Installed { source: None, .. } => {
                let sentence =
                    "It has no source to fetch from. Remove it, and install it from one.";
                return Err(refusal(Code::SourceUnknown, &stored.name, sentence));
            }
        };
        self.check_idle(stored)?;
        let fetched = source.fetch(&self.format, None, self.environment)?;
        if fetched.own_name.as_ref().is_some_and(|name| *name != stored.name) {
            return Err(refusal(
                Code::UnknownFlow,
                &stored.name,
                "Its source now has another flow in its place.",
            ));
        }
        let is_same = Snapshot::of_folder(&stored.folder)
            .is_ok_and(|old| old.hash() == fetched.snapshot.hash());
        let copy = self.staged(&fetched, &source)?;
        let new = copy.path().join("new");
        let old = copy.path().join("old");
        let diagnostics = diagnose(&new);
        if !diagnostics.is_empty() && diagnose(&stored.folder).is_empty() {
            let sentence = "Its source now has faults, so the installed copy is kept.";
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
        let (code, sentence) = match self.format {
            WorkflowFormat::Assembly => (
                Code::AssemblyUnknown,
                "The home has no such assembly. See `lockgate assembly list`.",
            ),
            WorkflowFormat::Flow(_) => {
                (Code::UnknownFlow, "No flow of that name is installed. See `lockgate flow list`.")
            }
        };
        self.stored_at(name).ok_or_else(|| refusal(code, name, sentence))
    }

    fn stored_at(&self, name: &str) -> Option<StoredWorkflow> {
        let folder = self.root().join(name);
        let is_workflow = match self.format {
            WorkflowFormat::Assembly => folder.join("ASSEMBLY.md").is_file(),
            WorkflowFormat::Flow(_) => folder.join(format!("flows/{name}.md")).is_file(),
        };
        let origin = match fs::read_link(&folder) {
            Ok(target) => Origin::Linked { target, is_broken: !is_workflow },
            Err(_) if !is_workflow => return None,
            Err(_) => {
                let provenance = fs::read_to_string(folder.join(SOURCE_FILE)).unwrap_or_default();
                let mut lines = provenance.lines().map(String::from);
                Origin::Installed {
                    source: lines.next(),
                    updated: lines.next(),
                    pinned: lines.next(),
                }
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
        let sentence = match self.format {
            WorkflowFormat::Assembly => {
                "The home has that name already. Remove it first, or give another with --name."
            }
            WorkflowFormat::Flow(_) => {
                "A flow of that name is installed already. Update it, or remove it first."
            }
        };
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
    fn staged(&self, fetched: &Fetched, source: &WorkflowSource) -> Refusable<TempDir> {
        let stage = || {
            self.home.make_folder(self.format.folder())?;
            let staging = TempDir::with_prefix_in(".staging-", self.root())?;
            let new = staging.path().join("new");
            fs::create_dir(&new)?;
            fetched.snapshot.write_to(&new)?;
            let pinned: String =
                fetched.commit.iter().map(|commit| format!("{commit}\n")).collect();
            fs::write(new.join(SOURCE_FILE), format!("{source}\n{}\n{pinned}", EventTime::now()))?;
            Ok(staging)
        };
        stage().map_err(|error| trouble(&self.root(), error))
    }

    fn publish(&self, name: &str, put: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        self.home.make_folder(&format!(
            "{}/{}",
            self.format.folder(),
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

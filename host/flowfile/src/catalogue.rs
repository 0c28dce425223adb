//! Finds a flow by its name or its path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lockgate_source::{Code, Diagnostic};

use crate::Checked;
use crate::load::{FlowLoader, retired};
use crate::place::{SearchRoot, is_plain_name, resolved};
use crate::problem::Problem;

/// The places where flows, agents and skills are found. If two places have one name, the later
/// place wins.
#[derive(Default)]
pub struct Catalogue {
    places: Vec<SearchRoot>,
}

pub struct ListedFlow {
    pub name: String,
    /// Where the flow was found: `shipped`, `home` or `project`.
    pub place: &'static str,
    pub file: String,
    pub checked: Result<Checked, Vec<Diagnostic>>,
}

impl Catalogue {
    /// A catalogue of the shipped files, then the home's, then those under `.pi/` in `project`.
    pub fn new(home: &Path, project: Option<&Path>) -> Self {
        let root = resolved(home);
        let shown = from_here(&root).unwrap_or_else(|| home.into());
        let home = SearchRoot { confined: false, ..SearchRoot::folder("home", root, shown) };
        let project = project.map(|project| {
            let root = resolved(project).join(".pi");
            let shown = from_here(&root).unwrap_or_else(|| ".pi".into());
            SearchRoot::folder("project", root, shown)
        });
        Self { places: [SearchRoot::shipped(), home].into_iter().chain(project).collect() }
    }

    /// A catalogue that holds only a run's copy of [`Checked::sources`].
    pub fn of_snapshot(folder: PathBuf) -> Self {
        Self { places: vec![SearchRoot::folder("snapshot", resolved(&folder), PathBuf::new())] }
    }

    /// Reads and checks a flow. `target` is a name, or a path if it has a `/` or ends in `.md`.
    pub fn check(&self, target: &str) -> Result<Checked, Vec<Diagnostic>> {
        if target.contains('/') || target.ends_with(".md") {
            return self.check_path(target);
        }
        FlowLoader::new(&self.places).check(target)
    }

    fn check_path(&self, target: &str) -> Result<Checked, Vec<Diagnostic>> {
        let refuse = |why| Err(vec![Problem::new(Code::UnknownFlow, why).at(target, "")]);
        let path = Path::new(target);
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".md"));
        let (Some(name), Some(typed)) = (name.filter(|it| is_plain_name(it)), path.parent()) else {
            return refuse("A flow's file name ends in `.md` and does not start with a dot.");
        };
        if path.symlink_metadata().is_err() {
            return refuse("There is no such file.");
        }
        let folder = resolved(typed);
        let mut roots = self.places.iter().filter_map(|place| place.root.as_ref());
        if roots.any(|root| root.join("pipelines") == folder) {
            return Err(vec![retired(target)]);
        }
        let shown = from_here(&folder).unwrap_or_else(|| typed.into());
        let mut places = self.places.clone();
        places.extend(folder.parent().map(|above| {
            let shown = from_here(above).unwrap_or_else(|| above.into());
            SearchRoot { flows: None, ..SearchRoot::folder("path", above.into(), shown) }
        }));
        places.push(SearchRoot { flows: Some(""), ..SearchRoot::folder("path", folder, shown) });
        FlowLoader::new(&places).check(name)
    }

    /// Lists each flow that no other hides, and each file left in a `pipelines/`, in name order.
    pub fn list(&self) -> Vec<ListedFlow> {
        let mut listed = Vec::new();
        let mut winners = BTreeMap::new();
        for place in &self.places {
            for name in place.stems("pipelines") {
                winners.remove(&name);
                let file = place.show(Path::new(&format!("pipelines/{name}.md")));
                let checked = Err(vec![retired(&file)]);
                listed.push(ListedFlow { name, place: place.label, file, checked });
            }
            winners.extend(place.stems("flows").into_iter().map(|name| (name, place)));
        }
        listed.extend(winners.into_iter().map(|(name, place)| ListedFlow {
            place: place.label,
            file: place.show(Path::new(&format!("flows/{name}.md"))),
            checked: FlowLoader::new(&self.places).check(&name),
            name,
        }));
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        listed
    }
}

/// Makes `path` relative to the current directory, if it is under that.
fn from_here(path: &Path) -> Option<PathBuf> {
    Some(path.strip_prefix(std::env::current_dir().ok()?).ok()?.into())
}

//! Finds a flow by its name or its path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lockgate_source::{Code, Diagnostic};

use crate::Checked;
use crate::load::{FlowLoader, retired};
use crate::place::{FIRST_SNAPSHOT, LinkRule, SNAPSHOT, SearchRoot, is_plain_name, resolved};
use crate::problem::Problem;

/// The places where flows, agents and skills are found. If two places have one name, the later
/// place wins.
#[derive(Default)]
pub struct Catalogue {
    places: Vec<SearchRoot>,
    /// The folder of installed flows, as a place.
    installed: Option<SearchRoot>,
    link_rule: Option<LinkRule>,
}

/// The folder of the home that has a folder for each installed flow, with its own agents and skills.
pub const INSTALLED_FOLDER: &str = "installed-flows";

pub struct ListedFlow {
    pub name: String,
    /// Where the flow was found: `shipped`, `installed`, `home` or `project`.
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
        let installed = Some(home.inside("installed", INSTALLED_FOLDER));
        let project = project.map(|project| {
            let root = resolved(project).join(".pi");
            let shown = from_here(&root).unwrap_or_else(|| ".pi".into());
            SearchRoot::folder("project", root, shown)
        });
        let places = [SearchRoot::shipped(), home].into_iter().chain(project).collect();
        Self { places, installed, link_rule: None }
    }

    /// A catalogue of the shipped files alone.
    pub fn shipped() -> Self {
        Self { places: vec![SearchRoot::shipped()], ..Self::default() }
    }

    /// Lets a link lead to any file of its project that `rule` says is shown. Without this, a link
    /// cannot leave its place, and a skill can have none.
    pub fn with_link_rule(mut self, rule: LinkRule) -> Self {
        for place in self.places.iter_mut().filter(|place| place.confined) {
            place.project =
                place.root.as_deref().map(|root| (project_of(root).into(), rule.clone()));
        }
        Self { link_rule: Some(rule), ..self }
    }

    /// A catalogue that holds only a run's copy of [`Checked::sources`].
    pub fn of_snapshot(folder: PathBuf) -> Self {
        let place = SearchRoot::folder(SNAPSHOT, resolved(&folder), PathBuf::new());
        Self { places: vec![place], ..Self::default() }
    }

    /// As [`Self::of_snapshot`], for a run whose rules had none of Claude Code's keys and names.
    pub fn of_first_snapshot(folder: PathBuf) -> Self {
        let place = SearchRoot::folder(FIRST_SNAPSHOT, resolved(&folder), PathBuf::new());
        Self { places: vec![place], ..Self::default() }
    }

    /// Reads and checks a flow. `target` is a name, or a path if it has a `/` or ends in `.md`.
    pub fn check(&self, target: &str) -> Result<Checked, Vec<Diagnostic>> {
        if target.contains('/') || target.ends_with(".md") {
            return self.check_path(target);
        }
        match self.installed_place(target) {
            Some(place) => FlowLoader::new(&[place]).check(target),
            None => FlowLoader::new(&self.places).check(target),
        }
    }

    /// Whether `target` names a flow, well formed or not.
    pub fn has(&self, target: &str) -> bool {
        if target.contains('/') || target.ends_with(".md") {
            return target.ends_with(".md") && Path::new(target).is_file();
        }
        let file = format!("flows/{target}.md");
        self.installed_place(target).is_some()
            || self.places.iter().any(|it| it.holds(file.as_ref()))
    }

    /// The folder of the installed flow `name`, unless the home or the project has its own of that name.
    fn installed_place(&self, name: &str) -> Option<SearchRoot> {
        let file = PathBuf::from(format!("flows/{name}.md"));
        let is_overridden = self.places.iter().any(|it| it.root.is_some() && it.holds(&file));
        let place = self.installed.as_ref()?.inside("installed", name);
        (is_plain_name(name) && !is_overridden && place.holds(&file)).then_some(place)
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
        let project =
            |root: &Path| self.link_rule.clone().map(|rule| (project_of(root).to_owned(), rule));
        let own_project =
            project(folder.parent().filter(|_| folder.ends_with("flows")).unwrap_or(&folder));
        let mut places = self.places.clone();
        places.extend(folder.parent().map(|above| {
            let shown = from_here(above).unwrap_or_else(|| above.into());
            SearchRoot {
                flows: None,
                project: project(above),
                ..SearchRoot::folder("path", above.into(), shown)
            }
        }));
        places.push(SearchRoot {
            flows: Some(""),
            project: own_project,
            ..SearchRoot::folder("path", folder, shown)
        });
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
        let installed = self.installed.iter().flat_map(|all| all.names("".as_ref()));
        let installed: Vec<_> =
            installed.filter_map(|it| Some((self.installed_place(&it)?, it))).collect();
        winners.extend(installed.iter().map(|(place, name)| (name.clone(), place)));
        listed.extend(winners.into_iter().map(|(name, place)| ListedFlow {
            place: place.label,
            file: place.show(Path::new(&format!("flows/{name}.md"))),
            checked: self.check(&name),
            name,
        }));
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        listed
    }
}

impl Checked {
    /// Writes the sources into `folder`, where [`Catalogue::of_snapshot`] can check them again.
    pub fn write_to(&self, folder: &Path) -> std::io::Result<()> {
        self.sources.iter().try_for_each(|(inside, bytes)| {
            let file = folder.join(inside);
            std::fs::create_dir_all(file.parent().unwrap_or(folder))?;
            std::fs::write(file, bytes)
        })
    }
}

/// The folder that holds the place at `root`, if that is a project's hidden folder such as `.pi`.
fn project_of(root: &Path) -> &Path {
    let is_of_project = [".pi", ".claude"].iter().any(|name| root.ends_with(name));
    root.parent().filter(|_| is_of_project).unwrap_or(root)
}

/// Makes `path` relative to the current directory, if it is under that.
fn from_here(path: &Path) -> Option<PathBuf> {
    Some(path.strip_prefix(std::env::current_dir().ok()?).ok()?.into())
}

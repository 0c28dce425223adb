//! Finding flows, with the links among their files held to the rules of a view.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_assembly::is_assembly;
use lockgate_flowfile::{Catalogue, LinkRule, LinkTarget};
use lockgate_home::Settings;
use lockgate_sandbox::fs::Overlay;
use lockgate_workspace::Revealed;
use parking_lot::Mutex;

use crate::directories::SharedPaths;
use crate::error::StartError;
use crate::options::Workflow;
use crate::runtime::Runtime;

impl Runtime {
    /// The shipped flows, the home's, and those under `.pi/` in `project`.
    pub fn catalogue(&self, project: Option<&Path>) -> Catalogue {
        Catalogue::new(&self.home.root, project).with_link_rule(self.link_rule())
    }

    /// Finds `target`, which is of either format. A flow file is read and checked, with those of
    /// `project` among the candidates. What is no flow file is taken for an assembly.
    pub fn find(&self, target: &str, project: Option<&Path>) -> Result<Workflow, StartError> {
        let catalogue = self.catalogue(project);
        if is_assembly(target, &self.home.root) || !catalogue.has(target) {
            return Ok(Workflow::assembly(target));
        }
        Ok(Workflow::CheckedFlow(catalogue.check(target).map_err(StartError::Flow)?.into()))
    }

    /// Judges what a link leads to as a run with no grant would.
    pub fn link_rule(&self) -> LinkRule {
        let runtime = self.clone();
        let views = Mutex::<HashMap<PathBuf, Option<Arc<Overlay>>>>::default();
        Arc::new(move |top, inside| {
            let view =
                views.lock().entry(top.into()).or_insert_with(|| runtime.plain_view(top)).clone();
            let Some((view, path)) = view.zip(inside.to_str()) else { return LinkTarget::Withheld };
            if view.file(path).is_some() || view.is_folder(path) {
                return LinkTarget::Shown;
            }
            // Opening a pipe would wait for ever.
            let file = Some(top.join(inside)).filter(|it| it.is_file()).map(std::fs::File::open);
            match file.map(|file| view.secret_in(path, file?)) {
                None | Some(Ok(None)) => LinkTarget::Ignored,
                Some(_) => LinkTarget::Withheld,
            }
        })
    }

    fn plain_view(&self, top: &Path) -> Option<Arc<Overlay>> {
        let keys = Settings::read(&self.home).ok()?.keys(&*self.secrets);
        let paths = SharedPaths { workspace: Some(top.into()), ..SharedPaths::default() };
        Some(paths.open(self, &Revealed::new(&[]).ok()?, &keys).ok()?.view_to_read())
    }
}

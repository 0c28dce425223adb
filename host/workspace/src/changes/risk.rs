//! The files that other programs act on unasked, so that a change to one can run code outside.

use std::path::{Path, PathBuf};

use globset::GlobSet;
use lockgate_sandbox::fs::{Difference, PathVersion};
use lockgate_source::Environment;
use walkdir::{DirEntry, WalkDir};

use super::path_in_repository;
use crate::git::Checkout;
use crate::paths::{at_any_depth, real};

const UNKNOWN: &str = "git's data cannot be read, so this may be among its hooks";
const UNIGNORES: &str = "ignore rules, which also keep files from later runs";
const GIT: &str = "git or git-hook configuration";

const KINDS: [(&str, &[&str]); 4] = [
    (
        "CI configuration",
        &[
            ".{github,gitlab,gitea,forgejo,circleci,buildkite,woodpecker,teamcity,semaphore,tekton,ci}{,/**}",
            ".{gitlab-ci,travis,drone,cirrus,woodpecker,appveyor}.{yml,yaml}",
            "{azure-pipelines,bitbucket-pipelines,appveyor,cloudbuild,buildspec}*.{yml,yaml}",
            "Jenkinsfile*",
        ],
    ),
    (
        "editor or shell configuration",
        &[
            ".{vscode,idea,zed,helix,fleet,devcontainer,cargo}{,/**}",
            ".{devcontainer.json,exrc,vimrc,nvimrc,nvim.lua,lazy.lua,dir-locals.el,envrc}",
            ".{bashrc,bash_profile,profile,zshrc,zshenv,zprofile}",
            "{,.}{mise,rust-analyzer}.toml",
            "*.{code-workspace,sublime-project}",
        ],
    ),
    (
        GIT,
        &[
            ".{husky,githooks,git-hooks,lefthook}{,/**}",
            ".{gitattributes,gitmodules,gitconfig,lfsconfig,pre-commit-config.yaml,lintstagedrc*}",
            "{,.}lefthook*.{yml,yaml,toml,json}",
        ],
    ),
    (
        "agent configuration",
        &[
            ".{agents,claude,codex,cursor,gemini,windsurf,continue,roo,kiro,kilocode,junie,amazonq,pi,opencode}{,/**}",
            ".{cursorrules,windsurfrules,clinerules,aider*}{,/**}",
            "{AGENT,AGENTS,CLAUDE,GEMINI}{,.local,.override}.md",
            "{,.}mcp.json",
            "opencode.json{,c}",
        ],
    ),
];

/// Git does not show these, and programs load what they find in them.
const INSTALLED: &[&str] = &[
    "{.venv,venv,site-packages,__pycache__,node_modules,.direnv,.tox,.gradle,.terraform}{,/**}",
    "target/{debug,release}/**",
    ".yarn/{plugins,releases}/**",
];

pub(super) struct Risks {
    /// The workspace's own path in its repository, which may be `.github`.
    within: PathBuf,
    by_name: Vec<(&'static str, GlobSet)>,
    /// Ordinary paths that are such files all the same, through a link or git's `core.hooksPath`.
    by_place: Vec<(&'static str, PathBuf)>,
}

impl Risks {
    pub fn new(workspace: Option<&Path>, environment: &Environment) -> Self {
        let kinds = KINDS.iter().chain(&[("installed code, which git does not show", INSTALLED)]);
        let by_name = kinds.map(|(kind, patterns)| (*kind, at_any_depth(patterns))).collect();
        let within = workspace.map(path_in_repository).unwrap_or_default();
        let mut risks = Self { within, by_name, by_place: Vec::new() };
        let Some(root) = workspace else { return risks };
        let hooks = Checkout::around(root)
            .and_then(|found| found.map(|it| it.hooks(environment)).transpose());
        let Ok(hooks) = hooks else {
            return Self { by_place: vec![(UNKNOWN, "".into())], ..risks };
        };
        let hooks = hooks.into_iter().flat_map(|hooks| links_under(&hooks).chain([hooks]));
        let links = links_under(root)
            .filter_map(|link| Some((risks.of(link.strip_prefix(root).ok()?.to_str()?)?, link)));
        let places = hooks.map(|path| (GIT, path)).chain(links).filter_map(|(kind, path)| {
            // What does not exist yet counts too.
            let target =
                path.read_link().map_or(path.clone(), |to| path.with_file_name("").join(to));
            let inside = real(&target).strip_prefix(root).ok()?.to_string_lossy().to_lowercase();
            Some((kind, inside.into()))
        });
        risks.by_place = places.collect();
        risks
    }

    /// What kind of file a change to `path` is to. `texts` gives both sides, if they are text.
    pub fn of_change(
        &self,
        path: &str,
        texts: impl FnOnce() -> Option<(String, String)>,
    ) -> Option<&'static str> {
        let name = path.rsplit('/').next().unwrap_or_default();
        let may_unignore = || {
            name.eq_ignore_ascii_case(".gitignore")
                && texts().is_none_or(|(old, new)| loses_a_rule(&old, &new))
        };
        self.of(path).or_else(|| may_unignore().then_some(UNIGNORES))
    }

    fn of(&self, path: &str) -> Option<&'static str> {
        let lower = PathBuf::from(path.to_lowercase());
        let by_name = self.by_name.iter().find(|(_, names)| names.is_match(self.within.join(path)));
        let by_place = || self.by_place.iter().find(|(_, place)| lower.starts_with(place));
        // With a `HEAD`, git may take a folder for a bare repository, and obey its `config`.
        let is_head = Path::new(path).ends_with("HEAD");
        by_name
            .map(|risk| risk.0)
            .or_else(|| by_place().map(|risk| risk.0))
            .or(is_head.then_some(GIT))
    }
}

/// Whether `new` lacks one of the ignore rules of `old`, or has a further negation.
fn loses_a_rule(old: &str, new: &str) -> bool {
    let mut old_rules =
        old.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    let mut added = new.lines().filter(|line| old_rules.next_if_eq(line).is_none());
    added.any(|line| line.contains('!') && !line.starts_with('#')) || old_rules.next().is_some()
}

/// Fails, naming them, if some of the `changes` that a commit would take need `--force`.
pub fn refuse_risky(
    workspace: Option<&Path>,
    changes: &[Difference],
    environment: &Environment,
) -> anyhow::Result<()> {
    let risks = Risks::new(workspace, environment);
    let text = |version: &Option<PathVersion>| match version {
        Some(PathVersion::File { content, .. }) => {
            std::io::read_to_string(content.file.reader()).ok()
        }
        Some(PathVersion::Link(_)) => None,
        Some(PathVersion::Folder) | None => Some(String::new()),
    };
    let lines = changes.iter().filter_map(|Difference { path, before, after }| {
        Some(format!("\n{path}: {}", risks.of_change(path, || text(before).zip(text(after)))?))
    });
    let lines: String = lines.collect();
    anyhow::ensure!(
        lines.is_empty(),
        "Nothing was committed, because other programs act on these. Read them with `run diff`, \
         and then resume with --force:{lines}"
    );
    Ok(())
}

/// A package manager's links lead to ordinary source, so its folders are left out.
fn links_under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let installed = at_any_depth(INSTALLED);
    let entries = WalkDir::new(folder).min_depth(1).into_iter().filter_entry(move |entry| {
        entry.file_name() != ".git" && !installed.is_match(entry.file_name())
    });
    entries.flatten().filter(DirEntry::path_is_symlink).map(DirEntry::into_path)
}

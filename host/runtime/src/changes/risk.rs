//! The files that other programs act on unasked, so that a change to one can run code outside.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use globset::GlobSet;
use lockgate_sandbox::fs::at_any_depth;

const GIT: &str = "git or git-hook configuration";

const KINDS: [(&str, &[&str]); 4] = [
    (
        "CI configuration",
        &[
            ".{github,gitlab,gitea,forgejo,circleci,buildkite,woodpecker,teamcity,ci}{,/**}",
            ".{gitlab-ci,travis,drone,cirrus,woodpecker,appveyor}.{yml,yaml}",
            "{azure-pipelines,bitbucket-pipelines,appveyor,cloudbuild,buildspec}*.{yml,yaml}",
            "Jenkinsfile*",
        ],
    ),
    (
        "editor or shell configuration",
        &[
            ".{vscode,idea,zed,helix,fleet,devcontainer,cargo}{,/**}",
            ".{devcontainer.json,exrc,vimrc,nvimrc,nvim.lua,dir-locals.el,envrc}",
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
            ".{agents,claude,codex,cursor,gemini,windsurf,continue,roo,kiro,pi,opencode}{,/**}",
            ".{cursorrules,windsurfrules,clinerules,aider*}{,/**}",
            "{AGENTS,CLAUDE,GEMINI}{,.local,.override}.md",
            "{,.}mcp.json",
            "opencode.json{,c}",
        ],
    ),
];

pub(super) struct Risks {
    by_name: Vec<(&'static str, GlobSet)>,
    /// Ordinary paths that are such files all the same, through a link or git's `core.hooksPath`.
    by_place: Vec<(&'static str, PathBuf)>,
}

impl Risks {
    pub fn new(workspace: Option<&Path>) -> Self {
        let by_name =
            KINDS.iter().map(|(kind, patterns)| (*kind, at_any_depth(patterns))).collect();
        let mut risks = Self { by_name, by_place: Vec::new() };
        let Some(root) = workspace else { return risks };
        let named =
            entries(root).filter_map(|path| Some((risks.of(path.file_name()?.to_str()?)?, path)));
        let folders: Vec<_> = named.chain(hooks_folder(root).map(|path| (GIT, path))).collect();
        for (kind, folder) in folders {
            let real =
                entries(&folder).chain([folder.clone()]).flat_map(|path| path.canonicalize());
            // A hooks folder that does not exist yet counts too.
            let inside = real.chain([folder.clone()]).filter_map(|path| {
                Some(path.strip_prefix(root).ok()?.to_string_lossy().to_lowercase().into())
            });
            risks.by_place.extend(inside.map(|path| (kind, path)));
        }
        risks
    }

    pub fn of(&self, path: &str) -> Option<&'static str> {
        let lower = PathBuf::from(path.to_lowercase());
        let by_name = self.by_name.iter().find(|(_, names)| names.is_match(path));
        let by_place = || self.by_place.iter().find(|(_, place)| lower.starts_with(place));
        // With a `HEAD`, git may take a folder for a bare repository, and obey its `config`.
        let is_head = Path::new(path).ends_with("HEAD");
        by_name
            .map(|risk| risk.0)
            .or_else(|| by_place().map(|risk| risk.0))
            .or(is_head.then_some(GIT))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Git is asked in the user's own directory, and this command runs nothing from it.
fn hooks_folder(root: &Path) -> Option<PathBuf> {
    let mut git = Command::new("git");
    git.args(["rev-parse", "--path-format=absolute", "--git-path", "hooks"]).current_dir(root);
    let answer = git.stdin(Stdio::null()).output().ok().filter(|answer| answer.status.success());
    let named = answer.map(|answer| String::from_utf8_lossy(&answer.stdout).trim_end().into());
    named.or_else(|| Some(root.join(".git/hooks")))
}

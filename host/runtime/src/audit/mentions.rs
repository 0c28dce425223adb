//! The variables, hosts and Python packages that a script's text names. What a script works out as it
//! runs cannot be seen here.

use std::collections::BTreeSet;

use regex::Regex;

/// The top-level modules of Python's standard library.
const PYTHON_LIBRARY: &str = include_str!("python-library.txt");
/// The variables that a shell sets for itself, beside those that start with `BASH`.
const OF_THE_SHELL: &str = "EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME HOME HOSTNAME IFS LANG LC_ALL \
    LINENO OLDPWD OPTARG OPTIND OSTYPE PATH PIPESTATUS PPID RANDOM REPLY SECONDS SHELL UID USER";
/// The modules whose packages have other names.
const PACKAGES: [(&str, &str); 12] = [
    ("PIL", "pillow"),
    ("attr", "attrs"),
    ("bs4", "beautifulsoup4"),
    ("cv2", "opencv-python"),
    ("dateutil", "python-dateutil"),
    ("docx", "python-docx"),
    ("dotenv", "python-dotenv"),
    ("fitz", "pymupdf"),
    ("frontmatter", "python-frontmatter"),
    ("pptx", "python-pptx"),
    ("sklearn", "scikit-learn"),
    ("yaml", "pyyaml"),
];

#[derive(Default)]
pub(super) struct Mentions {
    pub variables: BTreeSet<String>,
    /// The variables that it has a default for.
    pub optional_variables: BTreeSet<String>,
    /// The host of each URL, with its port if it has one.
    pub hosts: BTreeSet<String>,
    /// The top-level modules that it imports, less the standard library's.
    pub modules: BTreeSet<String>,
}

pub(super) struct ScriptReader {
    /// It matches escapes, quotations and comments too, so that those can be told apart.
    shell_parts: Regex,
    shell_reads: Regex,
    shell_sets: Regex,
    other_reads: Regex,
    imports: Regex,
    urls: Regex,
}

impl ScriptReader {
    pub fn new() -> Result<Self, regex::Error> {
        Ok(Self {
            shell_parts: Regex::new(r#"(?s)\\.|"(?:\\.|[^"\\])*"|'[^']*'|(?:^|\s)#[^\n]*"#)?,
            shell_reads: Regex::new(r"\$(?:\{#?([A-Z][A-Z0-9_]*)(:?[-=+])?|([A-Z][A-Z0-9_]*)\b)")?,
            shell_sets: Regex::new(
                r"\b([A-Z][A-Z0-9_]*)\+?=([^\s;]*)|\b(?:for|read|mapfile|getopts) ([^\n;<|]*)",
            )?,
            other_reads: Regex::new(
                r#"(?:environ\[|(environ\.get\(|getenv\()|process\.env[.\[])\s*["']?([A-Z][A-Z0-9_]*)\b"#,
            )?,
            imports: Regex::new(
                r"(?m)^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+)(?:[#;].*)?\r?$)",
            )?,
            urls: Regex::new(
                r#"https?://(?:[^/\s@"']*@)?([A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?)(?:[/\s"'`?;)]|$)"#,
            )?,
        })
    }

    pub fn read(&self, interpreter: &str, bytes: &[u8]) -> Mentions {
        let text = String::from_utf8_lossy(bytes);
        let is_comment =
            |line: &&str| ["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark));
        let code = Vec::from_iter(text.lines().filter(|line| !is_comment(line))).join("\n");
        let mut found = Mentions::default();
        found.hosts.extend(self.urls.captures_iter(&code).map(|url| url[1].to_ascii_lowercase()));
        if ["sh", "bash", "dash", "zsh"].contains(&interpreter) {
            self.read_shell(&code, &mut found);
        } else {
            self.other_reads
                .captures_iter(&code)
                .for_each(|read| found.add(&read[2], read.get(1).is_some()));
        }
        if interpreter.starts_with("python") {
            let lists = self
                .imports
                .captures_iter(&code)
                .filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str()));
            let names = lists
                .flat_map(|list| list.split(','))
                .flat_map(|it| it.trim().split(['.', ' ']).next());
            let is_foreign = |name: &&str| {
                !name.is_empty() && !PYTHON_LIBRARY.split_whitespace().any(|it| it == *name)
            };
            found.modules =
                BTreeSet::from_iter(names).into_iter().filter(is_foreign).map(Into::into).collect();
        }
        found.optional_variables.retain(|name| !found.variables.contains(name));
        found
    }

    fn read_shell(&self, code: &str, found: &mut Mentions) {
        let expanded = self.shell_parts.replace_all(code, |part: &regex::Captures| {
            if part[0].starts_with('"') { part[0].replace("\\$", "") } else { " ".into() }
        });
        let mut own: BTreeSet<&str> = OF_THE_SHELL.split_whitespace().collect();
        for set in self.shell_sets.captures_iter(&expanded) {
            // `NAME=${NAME:-usual}` still takes the operator's value.
            let name = set
                .get(1)
                .map(|it| it.as_str())
                .filter(|name| !set[2].contains(&format!("${{{name}")));
            own.extend(
                name.into_iter()
                    .chain(set.get(3).into_iter().flat_map(|it| it.as_str().split_whitespace())),
            );
        }
        let mut with_default = BTreeSet::new();
        for read in self.shell_reads.captures_iter(&expanded) {
            let Some(name) = read.get(1).or(read.get(3)).map(|it| it.as_str()) else { continue };
            with_default.extend(read.get(2).map(|_| name));
            if !own.contains(name) && !name.starts_with("BASH") {
                found.add(name, with_default.contains(name));
            }
        }
    }
}

impl Mentions {
    fn add(&mut self, variable: &str, is_optional: bool) {
        let names = if is_optional { &mut self.optional_variables } else { &mut self.variables };
        names.insert(variable.into());
    }
}

/// The name under which `module` is most likely installed.
pub(super) fn package_of(module: &str) -> &str {
    PACKAGES.into_iter().find(|(known, _)| *known == module).map_or(module, |(_, package)| package)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(interpreter: &str, text: &str) -> [String; 4] {
        let found = ScriptReader::new().unwrap().read(interpreter, text.as_bytes());
        [found.variables, found.optional_variables, found.hosts, found.modules]
            .map(|it| Vec::from_iter(it).join(" "))
    }

    #[test]
    fn a_shell_script_needs_the_variables_that_it_reads_and_does_not_set() {
        let script = "# It isn't $NOTED, see https://docs.example.org\nOWN=1; LEVEL=${LEVEL:-3}\n\
            for EACH in a; do echo \"it's $TOKEN $OWN $EACH \\$KEPT\" $LEVEL; done # $AFTER\n\
            awk '{ print $NF }'; curl \"https://u:p@API.example.com:8443/x\" \"https://$HOST/\"";
        assert_eq!(read("bash", script), ["HOST TOKEN", "LEVEL", "api.example.com:8443", ""]);
    }

    #[test]
    fn a_python_script_needs_what_it_imports_beside_the_standard_library() {
        let script = "import os, yaml as y\r\nfrom pypdf.errors import X\r\nfrom . import own\r\n\
            os.environ['KEY']; os.getenv(\"MODE\")\r\n";
        assert_eq!(read("python3", script), ["KEY", "MODE", "", "pypdf yaml"]);
    }
}

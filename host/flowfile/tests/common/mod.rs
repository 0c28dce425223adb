//! A home and a project on disk.

// Each test file uses a part of this.
#![allow(dead_code)]

use std::fs;
use std::path::PathBuf;

use lockgate_flowfile::{Catalogue, Checked};
use lockgate_source::Diagnostic;

pub struct World(tempfile::TempDir);

impl World {
    /// Makes a home that has the agents `reader` and `writer`.
    pub fn new() -> Self {
        let world = Self(tempfile::Builder::new().prefix("моя папка ").tempdir().unwrap());
        world.agent("reader", "");
        world.agent("writer", "tools: read, write");
        world
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn agent(&self, name: &str, keys: &str) {
        let text = format!("---\nname: {name}\ndescription: Helps\n{keys}\n---\nBe brief.\n");
        self.write(&format!("home/agents/{name}.md"), text);
    }

    pub fn flow(&self, name: &str, input: &str, nodes: &str, sections: &str) {
        self.write(&format!("home/flows/{name}.md"), flow(name, input, nodes, sections));
    }

    pub fn catalogue(&self) -> Catalogue {
        Catalogue::new(&self.path("home"), Some(&self.path("project")))
    }

    pub fn checked(&self, target: &str) -> Checked {
        self.catalogue().check(target).unwrap_or_else(|diagnostics| panic!("{diagnostics:#?}"))
    }

    pub fn diagnostics(&self, target: &str) -> Vec<Diagnostic> {
        self.catalogue().check(target).err().unwrap_or_default()
    }
}

/// `nodes` start on line 6. `sections` are ids, each of which gets two lines of the body.
pub fn flow(name: &str, input: &str, nodes: &str, sections: &str) -> String {
    let body: String = sections.split_whitespace().map(|id| format!("## {id}\nWork.\n")).collect();
    format!("---\nname: {name}\ndescription: A test\ninput: {input}\nnodes:\n{nodes}\n---\n{body}")
}

/// Writes each diagnostic as `code at line`, with commas between.
pub fn brief(diagnostics: &[Diagnostic]) -> String {
    let each =
        diagnostics.iter().map(|it| format!("{} {} {}", it.code, it.at, it.line.unwrap_or(0)));
    each.collect::<Vec<_>>().join(", ")
}

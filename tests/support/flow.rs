use std::process::Command;

use serde_json::Value;

use super::{Case, Ran, git};

impl Case {
    /// Writes `flows/NAME.md`, with a section for each of the `agents` nodes.
    pub fn flow_file(&self, name: &str, nodes: &str, agents: &[&str]) -> &Self {
        let keys = format!("name: {name}\ndescription: A flow\ninput: string\nnodes:\n{nodes}");
        let sections: String = agents.iter().map(|id| format!("## {id}\nDo {id}.\n\n")).collect();
        self.document(&format!("flows/{name}.md"), &keys, &sections)
    }

    /// The command that runs `flow` on the input `go`, with scripted `replies`.
    pub fn flow_command(&self, flow: &str, replies: Value, flags: &[&str]) -> Command {
        self.file("replies.json", replies.to_string());
        self.command(&[&["flow", "run", flow, "go", "--script", "replies.json"], flags].concat())
    }

    pub fn run_flow(&self, flow: &str, replies: Value, flags: &[&str]) -> Ran {
        self.run(&mut self.flow_command(flow, replies, flags))
    }

    /// Makes `repo/` a repository, with all that is in it committed.
    pub fn commit_repo(&self) -> &Self {
        let repo = self.path("repo");
        git(&repo, &["init", "-q", "-b", "main"]);
        git(&repo, &["config", "user.name", "Tester"]);
        git(&repo, &["config", "user.email", "tester@example.com"]);
        git(&repo, &["add", "-A"]);
        git(&repo, &["commit", "-qm", "Start"]);
        self
    }

    /// What git prints in `repo/`.
    pub fn git_says(&self, words: &[&str]) -> String {
        let ran = Command::new("git").args(words).current_dir(self.path("repo")).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap().trim_end().into()
    }
}

impl Ran {
    /// The paths of the visits that have an `event`.
    pub fn visits(&self, event: &str) -> Vec<String> {
        self.events(event).iter().map(|line| line["stage"].as_str().unwrap().into()).collect()
    }

    /// The visits that asked a model, once for each reply, in name order.
    pub fn paid(&self) -> Vec<String> {
        let mut paid = self.visits("turn");
        paid.sort();
        paid
    }

    /// What the agent at `path` was first told.
    pub fn first_turn(&self, path: &str) -> String {
        self.read(&format!("stages/{path}/1/first-turn.txt"))
    }

    /// The kind of error that the visit at `path` ended with, or `ok`.
    #[track_caller]
    pub fn ending_of(&self, path: &str) -> String {
        let end = self.events("visit_end").into_iter().find(|end| end["stage"] == path);
        let end = end.unwrap_or_else(|| panic!("{path} did not end: {}", self.stderr));
        end["error"]["kind"].as_str().unwrap_or("ok").into()
    }
}

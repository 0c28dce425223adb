//! The examples that end each command's help.

use clap::Command;

/// Each starts with its command's name. A group of commands shows the first that is under it.
const EXAMPLES: &[&str] = &[
    "run start ./my-bot/main 'Fix the typos' --in .",
    "run start ./my-bot/main @request.txt --script replies.json",
    "run resume last --in .",
    "run replay runs/typical --against ./my-bot",
    "run verify last",
    "run export last runs/typical",
    "run show last",
    "run report last --out report.html",
    "run diff last --stat",
    "run apply last -- src",
    "run list --cause exhausted --since 2h",
    "run session last 01-draft",
    "run check last gate",
    "run checklist last",
    "run output last 01-draft",
    "run request last",
    "run events last",
    "run record last",
    "run search 'permission denied'",
    "run prune --older-than 30d --dry-run",
    "assembly new my-bot",
    "assembly check ./my-bot/main",
    "assembly plan ./my-bot/main --mermaid",
    "assembly audit ./their-bot/main",
    "assembly install https://example.com/their-bot.git --ref v1",
    "assembly link ./my-bot",
    "assembly update their-bot",
    "assembly remove their-bot",
    "assembly list",
    "flow run explore 'Where are retries handled?' --in .",
    "flow dry-run split 'Why?' --answers answers.yaml",
    "flow list",
    "flow check my-flow/flows/my-flow.md",
    "flow audit build --in .",
    "flow plan build",
    "flow new my-flow",
    "flow install 'https://example.com/flows.git#flows/mend.md'",
    "flow update mend",
    "flow remove mend",
    "batch run ./my-bot/main items.jsonl --out results.jsonl --max-cost 20",
    "batch report small.jsonl large.jsonl --out comparison.html",
    "gate try my-bot/flows/main/01-answer/gate.sh answer.txt",
    "intelligence set default --provider anthropic --model MODEL",
    "intelligence list",
    "intelligence test default",
    "model list anthropic",
    "mcp list",
    "mcp serve review --in .",
    "plugin new gate my-gate --lang go",
    "plugin install python3 --with pyyaml",
    "plugin add count-words.wasm",
    "plugin list",
    "plugin warm",
    "plugin remove count-words",
    "home show",
    "doctor",
    "completions bash",
];

/// Adds the examples to the help of `command`, whose words are `path`, and of all under it.
pub fn with_examples(command: Command, path: &[&str]) -> Command {
    let is_own = |example: &&str| example.split(' ').take(path.len()).eq(path.iter().copied());
    let most = if command.has_subcommands() { 1 } else { usize::MAX };
    let lines =
        EXAMPLES.iter().copied().filter(is_own).take(most).map(|it| format!("\n  lockgate {it}"));
    let earlier = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    let help = format!("{earlier}Example:{}", String::from_iter(lines));
    command.after_help(help).mut_subcommands(|inner| {
        let name = inner.get_name().to_owned();
        with_examples(inner, &[path, &[&name]].concat())
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::commands::args::Cli;

    #[test]
    fn each_command_has_an_example_that_is_accepted() {
        let mut commands = vec![with_examples(Cli::command(), &[])];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("Example:\n  lockgate "), "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
        for example in EXAMPLES {
            let words = shlex::split(&format!("lockgate {example}")).unwrap();
            Cli::command().try_get_matches_from(words).expect(example);
        }
    }
}

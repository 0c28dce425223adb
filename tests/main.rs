//! End-to-end tests. Each one sets up a folder and drives the `lockgate` binary in it.

mod support;

mod anthropic;
mod assembly_check;
mod bash_answers;
mod budgets;
mod changes;
mod checks;
mod commands;
mod conformance;
mod containers;
mod endings;
mod examples;
mod fanout;
mod gate_try;
mod gemini;
mod grants;
mod hooks;
mod hostile;
mod https;
mod isolation;
mod library;
mod local_model;
mod plan;
mod plugins;
mod prompt;
mod properties;
mod provider;
mod record;
mod refusals;
mod responses;
mod shell;
mod subflows;
mod tools;
mod unsafe_exec;
mod workspace;

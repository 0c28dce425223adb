//! End-to-end tests. Each one sets up a folder and drives the `lockgate` binary in it.

mod support;

mod checks;
mod commands;
mod endings;
mod examples;
mod hooks;
mod isolation;
mod local_model;
mod prompt;
mod provider;
mod record;
mod refusals;
mod shell;
mod tools;
mod workspace;

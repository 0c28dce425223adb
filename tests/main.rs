//! End-to-end tests. Each one sets up a folder and drives the `lockgate` binary in it.

mod support;

mod anthropic;
mod applying;
mod assembly_check;
mod authors_meaning;
mod bash_answers;
mod budgets;
mod changes;
mod checks;
mod commands;
mod compaction;
mod conformance;
mod containers;
mod conversations;
mod cost;
mod differential;
mod embedding;
mod endings;
mod examples;
#[cfg(target_os = "linux")]
mod exec;
#[cfg(target_os = "linux")]
mod exec_git;
#[cfg(target_os = "linux")]
mod exec_guards;
#[cfg(target_os = "linux")]
mod exec_history;
#[cfg(target_os = "linux")]
mod exec_toolchains;
mod fanout;
mod flow_bounds;
mod flow_build;
mod flow_resume_replay;
mod flow_reuse;
mod flow_runs;
mod flow_views;
mod gate_try;
mod gemini;
mod git;
mod grants;
mod hooks;
mod hostile;
mod https;
mod images;
mod isolation;
mod kept_work;
mod killed;
mod languages;
mod listing;
mod local_model;
mod logging;
mod loose_calls;
mod modes;
mod plan;
mod plugins;
mod pool;
mod prompt;
mod properties;
mod provider;
mod rate_limits;
mod reading;
mod record;
mod recorded_streams;
mod refusals;
mod released;
mod replay;
mod report;
mod responses;
mod resume;
mod secrets;
mod shell;
mod subflows;
mod timeout_flag;
mod tools;
mod unsafe_exec;
mod vendors;
mod verify;
mod view;
mod workflow_store;
mod workspace;

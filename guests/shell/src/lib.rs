//! The shell: the agent's `bash` tool, and the interpreter for `sh` and `bash` scripts.

mod audit;
mod commands;
mod curl;
mod fs;
mod notices;
mod script;
mod session;
mod tool;

struct Shell;
lockgate_sdk::tool::export!(Shell);
wasip2::cli::command::export!(Shell);

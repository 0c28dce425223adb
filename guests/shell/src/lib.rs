//! The shell: the agent's `bash` tool, and the interpreter for `sh` and `bash` scripts.

mod audit;
mod certain;
mod commands;
mod fault;
mod fs;
mod programs;
mod script;
mod session;
mod tool;
mod utilities;

struct Shell;
lockgate_sdk::tool::export!(Shell);
wasip2::cli::command::export!(Shell);

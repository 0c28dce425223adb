//! The shell: the agent's `bash` tool, and the interpreter for `sh` and `bash` scripts.

mod audit;
mod bc;
mod complaints;
mod curl;
mod diff;
mod fault;
mod fs;
mod programs;
mod script;
mod session;
mod tool;

struct Shell;
lockgate_sdk::tool::export!(Shell);
wasip2::cli::command::export!(Shell);

//! The flags that give a run its grants and its budgets.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use clap::Args;
use lockgate_runtime::{Dollars, Grants, Limits, Size, TimeLimit};

#[derive(Args)]
#[command(next_help_heading = "Grants (each can be repeated)")]
pub struct GrantFlags {
    /// Open a git-ignored or secret path, from the top of the workspace or of a slot
    #[arg(long, value_name = "GLOB")]
    reveal: Vec<String>,
    /// Give gates, hooks and program stages a variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Let gates and hooks make HTTP requests to a host
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_net: Vec<String>,
    /// Let agents, gates, hooks and program stages run these native programs, confined, as in cargo,git
    #[arg(long, value_name = "PROGRAM[,PROGRAM]")]
    allow_exec: Vec<String>,
    /// Let those programs read one more folder of this machine
    #[arg(long, value_name = "DIR")]
    exec_read: Vec<PathBuf>,
    /// Let agents call a tool of an MCP server that lockgate.yaml names, or with SERVER/* all of them
    #[arg(long, value_name = "SERVER/TOOL")]
    allow_tool: Vec<String>,
    /// Let gates and hooks run exactly this native command line. It runs code that the agent wrote,
    /// with your own authority. The sandbox's promises do not cover it
    #[arg(long, value_name = "COMMAND")]
    unsafe_exec: Vec<String>,
    /// Let a flow file's `commit` write the run's changes to a new branch, lockgate/SLUG
    #[arg(long)]
    allow_commit: bool,
}

impl From<GrantFlags> for Grants {
    fn from(flags: GrantFlags) -> Self {
        let GrantFlags {
            reveal,
            env,
            allow_net,
            allow_exec,
            exec_read,
            allow_tool,
            unsafe_exec,
            allow_commit,
        } = flags;
        Self {
            reveal,
            env,
            allow_net,
            allow_exec,
            exec_read,
            allow_tool,
            unsafe_exec,
            allow_commit,
            force: false,
        }
    }
}

// These are also the keys of `limits` in `lockgate.yaml`.
#[derive(Args)]
#[command(next_help_heading = "Budgets for the whole run")]
pub struct LimitFlags {
    /// Model tokens [default: 10000000]
    #[arg(long, value_name = "COUNT")]
    max_tokens: Option<NonZeroU64>,
    /// What the models may cost, in US dollars, as in 2.50 [default: no limit]
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<Dollars>,
    /// Model replies [default: 10000]
    #[arg(long, value_name = "COUNT")]
    max_turns: Option<NonZeroU64>,
    /// How many times stages may start [default: 2000]
    #[arg(long, value_name = "COUNT")]
    max_stages: Option<NonZeroU64>,
    /// Stages at work at once; the others wait [default: 64]
    #[arg(long, value_name = "COUNT")]
    max_agents: Option<NonZeroU32>,
    /// What guests write, and the run's record [default: 4GiB]
    #[arg(long, value_name = "SIZE")]
    max_disk: Option<Size>,
    /// One guest's memory [default: 512MiB]
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<Size>,
    /// All guests' memory together, and each native command's [default: 4GiB]
    #[arg(long, value_name = "SIZE")]
    max_total_memory: Option<Size>,
    /// The run's time, as in 90, 20m or 2h [default: 24h]
    #[arg(long, value_name = "TIME")]
    deadline: Option<TimeLimit>,
    /// The time to compile the workflow's .wasm files [default: 5m]
    #[arg(long, value_name = "TIME")]
    max_compile_time: Option<TimeLimit>,
}

impl From<LimitFlags> for Limits {
    fn from(flags: LimitFlags) -> Self {
        Self {
            max_tokens: flags.max_tokens,
            max_cost: flags.max_cost,
            max_turns: flags.max_turns,
            max_stages: flags.max_stages,
            max_agents: flags.max_agents,
            max_disk: flags.max_disk,
            max_memory: flags.max_memory,
            max_total_memory: flags.max_total_memory,
            deadline: flags.deadline,
            max_compile_time: flags.max_compile_time,
        }
    }
}

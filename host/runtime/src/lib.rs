//! Runs AI-agent workflows that you did not write, with every acting part in a WebAssembly sandbox.
//! The `lockgate` command is one caller of this crate, and your program can be another.
//!
//! 1. Build one [`Runtime`], and keep it. Its runs share its WebAssembly engine and compiled code.
//! 2. [`Runtime::prepare`] does all that can refuse a run, and leaves nothing behind if it does.
//! 3. [`Prepared::start`] returns a [`RunHandle`], which gives the run's events and its result.
//!
//! This example runs an assembly of one stage on a [`Model`] that is written in Rust:
//!
//! ```
//! use lockgate_runtime::model::{self, Failure, Message, Reply, Request};
//! use lockgate_runtime::{Model, RunOptions, Runtime, Workflow, async_trait, block_on, json};
//!
//! struct Greeter;
//!
//! #[async_trait]
//! impl Model for Greeter {
//!     async fn reply(&self, request: &Request) -> Result<Reply, Failure> {
//!         Ok(match request.messages.last() {
//!             Some(Message::User(_)) => {
//!                 model::tool_call("write", json!({ "path": "$OUTPUT", "content": "Hello." }))
//!             }
//!             _ => model::text("Done."),
//!         })
//!     }
//! }
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     lockgate_runtime::serve_as_helper();
//! #   let folder = tempfile::tempdir()?;
//! #   std::env::set_current_dir(&folder)?;
//!     std::fs::create_dir_all("bot/flows/main")?;
//!     std::fs::write("bot/ASSEMBLY.md", "---\n---\nYou greet people.")?;
//!     std::fs::write("bot/flows/main/FLOW.md", "---\ndescription: Greets\n---\n")?;
//!     std::fs::write("bot/flows/main/01-greet.md", "---\n---\nGreet the sender.")?;
//!
//!     let runtime = Runtime::builder().home("home").model("default", Greeter).build()?;
//!     let result = block_on(async {
//!         let options = RunOptions::with_request("Hi!");
//!         let prepared = runtime.prepare(Workflow::assembly("./bot/main"), options).await?;
//!         prepared.start().result().await
//!     })??;
//!     assert_eq!(result.read_output()?, Some(b"Hello.".to_vec()));
//!     Ok(())
//! }
//! ```
//!
//! The crate reads no environment variable and writes to no terminal. It has only the variables and
//! keys that you give to its [builder](RuntimeBuilder), and it logs through the `tracing` crate.

mod agent;
mod artifact;
mod assembly;
mod assembly_copy;
mod audit;
mod batch;
mod batch_state;
mod bounded;
mod budget;
mod catalogue;
mod context;
mod directories;
mod engine;
mod error;
mod exec;
mod failure;
mod files;
mod flow;
mod gate_trial;
mod grants;
mod guests;
mod handle;
mod helper;
mod history;
mod intelligence_trial;
mod limits;
mod log;
mod mcp;
pub mod model;
mod model_list;
mod models;
mod native;
mod observer;
mod options;
mod plugins;
mod prepare;
mod rate_limit;
mod replay;
mod resume;
mod run;
mod runtime;
mod server;
mod stop;
mod surroundings;
mod tool;
mod tools;
mod user_prompt;
mod workflow;

pub use anyhow;
pub use assembly::assembly_plan;
pub use async_trait::async_trait;
pub use audit::{Audit, IntelligenceNeed, ProgramNeeds};
pub use batch::{Batch, BatchInput};
pub use batch_state::BatchHalt;
pub use error::StartError;
pub use flow::{DryRun, DryRunEvent, dry_run, flow_plan, short_time};
pub use gate_trial::{GateTrial, Judged};
pub use grants::Grants;
pub use guests::unrunnable_programs;
pub use handle::{RunEvent, RunHandle, block_on};
pub use helper::serve_as_helper;
pub use intelligence_trial::IntelligenceTrial;
pub use limits::RunLimits;
pub use lockgate_assembly::{LocalContext, RequestSource};
pub use lockgate_confine::{Confinement, Tier, Trials};
pub use lockgate_flowfile::Choice;
pub use lockgate_home as home;
pub use lockgate_home::{Dollars, Home, Limits, Secrets, Size, TimeLimit};
pub use lockgate_record as record;
pub use lockgate_source::{Code, Diagnostic, Environment};
pub use lockgate_workspace as workspace;
pub use mcp::ListedTool;
pub use model::Model;
pub use model_list::ListedModel;
pub use native::WHAT_TO_ENABLE;
pub use observer::{Observer, RunPreview};
pub use options::{RunOptions, Workflow};
pub use prepare::Prepared;
pub use replay::{ReplayDifference, Replayed};
pub use run::RunResult;
pub use runtime::{Runtime, RuntimeBuilder};
pub use serde_json::{Value, json};
pub use stop::{Signal, StopHandle};
pub use tool::{Tool, offered_name};
pub use user_prompt::{PromptForm, UserAnswer, UserPrompt};

/// The readers of the two workflow formats, whose types [`Runtime::check`] and [`dry_run`] take.
pub mod formats {
    pub use lockgate_assembly as assembly;
    pub use lockgate_flowfile as flowfile;
}

//! The home is the directory where an operator's settings, plugins, workflows and runs are kept.
//! This crate reads and writes all but the runs. It compiles and runs nothing.

mod home;
mod intelligences;
mod limits;
mod mcp;
mod models;
mod plugins;
mod providers;
mod secrets;
mod settings;
mod workflows;

pub use home::{Home, PLUGINS_FOLDER, SETTINGS_FILE};
pub use intelligences::{
    IntelligenceChange, IntelligenceSet, ListedIntelligence, list_intelligences,
};
pub use limits::{Dollars, Limits, Size, TimeLimit};
pub use mcp::{McpServer, McpTransport, USUAL_SERVER_VARIABLES};
pub use models::{ModelName, ModelSettings, Price, Rate};
pub use plugins::{Plugin, PluginKind, Plugins, RemovedPlugin};
pub use providers::{HeaderTemplate, KeyCommand, Provider};
pub use secrets::Secrets;
pub use settings::{Settings, StandingGrants};
pub use workflows::{Origin, StoredWorkflow, Updated, WorkflowFormat, WorkflowStore};

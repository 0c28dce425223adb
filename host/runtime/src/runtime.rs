//! The long-lived owner of what runs share, and its builder.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use lockgate_assembly::{Config, Intelligence};
use lockgate_home::{Home, Plugins, Secrets, Settings};
use lockgate_sandbox::plugin::Decision;
use lockgate_source::Environment;
use parking_lot::Mutex;

use crate::batch_state::BatchState;
use crate::engine::Engine;
use crate::error::StartError;
use crate::helper::Helper;
use crate::model::Model;
use crate::rate_limit::RateLimiter;
use crate::tool::{Tool, offered_name};

/// What the record calls the provider of a [`Model`].
pub(crate) const RUST_PROVIDER: &str = "rust";

/// Runs any number of workflows, one after another or at once. A clone shares the same engine.
///
/// Its async methods need a Tokio runtime, such as that of [`crate::block_on`]. The home's settings
/// and plugins are read afresh for each run.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) home: Home,
    pub(crate) environment: Environment,
    pub(crate) secrets: Arc<dyn Secrets>,
    pub(crate) helper: Helper,
    /// The caller's models, by the name of the intelligence that each is.
    pub(crate) models: BTreeMap<String, Arc<dyn Model>>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    /// This is set in the clone that runs a batch.
    pub(crate) batch: Option<Arc<BatchState>>,
    /// The engine is made when a guest is first needed, so that checking a workflow costs none.
    engine: Arc<Mutex<Option<Arc<Engine>>>>,
    /// Each provider's limiter, by the provider's name.
    rate_limiters: Arc<Mutex<BTreeMap<String, Arc<RateLimiter>>>>,
}

/// Sets up a [`Runtime`]. Only the home must be given. By default a runtime has no environment
/// variables, no keys, and only the models and tools of its home.
#[derive(Default)]
pub struct RuntimeBuilder {
    home: Option<Home>,
    environment: Environment,
    secrets: Option<Arc<dyn Secrets>>,
    helper_program: Option<PathBuf>,
    models: BTreeMap<String, Arc<dyn Model>>,
    tools: Vec<Arc<dyn Tool>>,
}

impl RuntimeBuilder {
    /// Sets where settings, plugins and runs are kept. Give a path, or a [`Home`] to name the
    /// compile cache apart. The first run makes the directory.
    pub fn home(self, home: impl Into<Home>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    /// Sets the variables that the `env` and `unsafe_exec` grants pass on, and that git's settings
    /// and HTTP proxies are found by. No guest sees one without a grant.
    pub fn environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    /// Sets where providers' keys come from. Without this, they come from [`Self::environment`].
    pub fn secrets(self, secrets: impl Secrets + 'static) -> Self {
        Self { secrets: Some(Arc::new(secrets)), ..self }
    }

    /// Makes `model` the intelligence of this name, in place of the home's. A stage that names no
    /// intelligence uses `default`.
    pub fn model(mut self, intelligence: &str, model: impl Model + 'static) -> Self {
        self.models.insert(intelligence.into(), Arc::new(model));
        self
    }

    /// Gives `tool` to every agent of an assembly, and to each agent of a flow file that lists it.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Names a `lockgate` binary of this same version to be the helper process. It is for a program
    /// that cannot call [`crate::serve_as_helper`], such as a test.
    pub fn helper_program(self, program: impl Into<PathBuf>) -> Self {
        Self { helper_program: Some(program.into()), ..self }
    }

    /// Makes the runtime. Nothing is read, written or compiled yet.
    pub fn build(self) -> Result<Runtime, StartError> {
        self.tools.iter().try_for_each(|tool| check_tool_name(tool.name()))?;
        Ok(Runtime {
            home: self.home.context("a runtime needs a home; call `home` on its builder")?,
            secrets: self.secrets.unwrap_or_else(|| Arc::new(self.environment.clone())),
            environment: self.environment,
            helper: Helper::new(self.helper_program),
            models: self.models,
            tools: self.tools,
            batch: None,
            engine: Arc::default(),
            rate_limiters: Arc::default(),
        })
    }
}

/// Providers refuse a request with any other name, and a workflow cannot work without its controls.
fn check_tool_name(name: &str) -> anyhow::Result<()> {
    ensure!(
        !name.is_empty() && offered_name(name) == name,
        "{name:?} cannot be a tool's name; use 1 to 64 letters, digits, `_` and `-`"
    );
    ensure!(
        !Decision::NAMES.contains(&name),
        "`{name}` is a control tool; give yours another name"
    );
    Ok(())
}

impl Runtime {
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub(crate) fn for_batch(&self, state: Arc<BatchState>) -> Self {
        Self { batch: Some(state), ..self.clone() }
    }

    pub(crate) fn engine(&self) -> anyhow::Result<Arc<Engine>> {
        let mut slot = self.engine.lock();
        let engine = match slot.take() {
            Some(engine) => engine,
            None => {
                Engine::new(&self.home.cache, self.helper.clone(), self.batch.is_some())?.into()
            }
        };
        Ok(slot.insert(engine).clone())
    }

    pub(crate) fn read_home(&self) -> Result<(Config, Settings, Plugins), StartError> {
        let mut diagnostics = Vec::new();
        let config = Config::read(&self.home.root, &mut diagnostics);
        match Settings::read(&self.home).map_err(|diagnostic| diagnostics.push(diagnostic)) {
            Ok(settings) if diagnostics.is_empty() => {
                Ok((config, settings, Plugins::of(&self.home)?))
            }
            _ => Err(StartError::Refused(diagnostics)),
        }
    }

    pub(crate) fn rate_limiter(&self, provider: &str) -> Arc<RateLimiter> {
        self.rate_limiters.lock().entry(provider.into()).or_default().clone()
    }

    /// The intelligences that the caller's models define.
    pub(crate) fn own_intelligences(&self) -> BTreeMap<String, Intelligence> {
        let row = |name: &String| Intelligence {
            provider: Some(RUST_PROVIDER.into()),
            model: name.clone(),
            reasoning: "medium",
        };
        self.models.keys().map(|name| (name.clone(), row(name))).collect()
    }
}

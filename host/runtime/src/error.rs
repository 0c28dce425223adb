//! Why a run does not start.

use lockgate_source::Diagnostic;

/// Why there is no run. A run that starts and then fails has an ending instead.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Something is wrong with the assembly, the options or the home.
    #[error("the run is refused:{}", listed(.0))]
    Refused(Vec<Diagnostic>),
    /// Something is wrong with the flow file.
    #[error("the flow is refused:{}", listed(.0))]
    Flow(Vec<Diagnostic>),
    /// The file of scripted replies cannot be used.
    #[error("{0:#}")]
    Script(anyhow::Error),
    /// The run to resume or to replay is not in a state for that.
    #[error("{0}")]
    Unfit(String),
    /// The files of the run to resume or to replay are missing or altered.
    #[error("the run is damaged: {0}")]
    Damaged(String),
    /// The home, the cache or the machine failed.
    #[error("{0:#}")]
    Host(#[from] anyhow::Error),
}

impl From<Diagnostic> for StartError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Refused(vec![diagnostic])
    }
}

impl From<tokio::task::JoinError> for StartError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Host(error.into())
    }
}

fn listed(diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().map(|diagnostic| format!("\n{diagnostic}")).collect()
}

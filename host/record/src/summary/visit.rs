//! One visit to a stage or a container, folded from its events.

use super::FlowVisit;
use crate::event::{Attempt, Ending, Entry, Event, LoopEnd, NodeKind};
use crate::lineage::ChildRun;

pub struct VisitSummary {
    /// The attempt that the visit's first event names.
    pub at: Attempt,
    pub activity: Option<Activity>,
    /// Whether a loop or a fan-out has said that it is over.
    pub is_closed: bool,
    /// A failure that no stage's ending tells of.
    pub failure: Option<VisitFailure>,
    /// The child runs that the visit has started.
    pub calls: Vec<ChildRun>,
    /// The call number and the name of each of a fan-out's items, started or not.
    pub items: Vec<(u32, String)>,
    /// The item whose failure is the fan-out's.
    pub failed_item: Option<String>,
    /// Why the stage ran again, though the run that this one resumes had finished it.
    pub not_carried: Option<String>,
    /// What became of the visit's copy of the view, if it had one.
    pub copy: Option<CopyOutcome>,
    /// What a flow file's run records of the node. An assembly's run has none.
    pub flow: Option<FlowVisit>,
    /// The position of the visit's stage in `Summary::stages`. A container has none.
    pub(super) stage: Option<usize>,
    /// The lines of the record that hold the visit's events, counted from 0.
    pub(crate) lines: Vec<usize>,
}

/// What a visit was last seen to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    AskingPerson,
    AskingModel(String),
    WaitingToRetry,
    WaitingForRateLimit,
    RunningGuest(String),
    /// The agent called this tool, which runs outside the sandbox.
    CallingTool(String),
    RunningNative(Vec<String>),
    CallingSubflows,
}

#[derive(Clone, Debug, PartialEq)]
pub enum VisitFailure {
    /// A fan-out, or the run itself, ended here.
    Ended(Ending),
    /// A loop made its last repeat while its agent wanted to go on, for this reason.
    OutOfRepeats(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum CopyOutcome {
    Landed,
    /// Only the first copy that cannot land has a reason. Those after it are not tried.
    NotLanded {
        refused: Option<String>,
    },
}

impl VisitSummary {
    pub(super) fn new(at: &Attempt) -> Self {
        Self {
            at: at.clone(),
            activity: None,
            is_closed: false,
            failure: None,
            calls: Vec::new(),
            items: Vec::new(),
            failed_item: None,
            not_carried: None,
            copy: None,
            flow: None,
            stage: None,
            lines: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, entry: &Entry, line: usize) {
        self.lines.push(line);
        if let Some(activity) = Activity::shown_by(&entry.event) {
            self.activity = Some(activity);
        }
        let failure_in =
            |ending: &Ending| (!ending.is_success()).then(|| VisitFailure::Ended(ending.clone()));
        match &entry.event {
            Event::VisitStart(start) if self.flow.is_none() => {
                self.flow = Some(FlowVisit::new(&self.at.stage, start, entry.ts));
            }
            Event::ChildStart { .. } => self.calls.extend(ChildRun::started_by(entry)),
            Event::NotCarried { reason } => self.not_carried = Some(reason.clone()),
            Event::CopyLanded { landed: true, .. } => self.copy = Some(CopyOutcome::Landed),
            Event::CopyLanded { refused, .. } => {
                self.copy = Some(CopyOutcome::NotLanded { refused: refused.clone() });
            }
            Event::LoopDone { ended_by, reason, .. } => {
                self.is_closed = true;
                // At the limit, a reason is that of an agent who wanted to go on.
                let reason = reason.clone().filter(|_| *ended_by == LoopEnd::Limit);
                self.failure = reason.map(VisitFailure::OutOfRepeats);
            }
            Event::FanoutStart(start) => {
                let name = |item| format!("{}[{item}]", start.subflow);
                self.items = start.plan.iter().map(|one| (one.call, name(&one.item))).collect();
            }
            Event::FanoutDone { ending, selected, .. } => {
                self.is_closed = true;
                self.failure = failure_in(ending);
                self.failed_item = selected.clone();
            }
            Event::RunEnd { ending, .. } if self.failure.is_none() => {
                self.failure = failure_in(ending);
            }
            _ => {}
        }
    }
}

impl Activity {
    fn shown_by(event: &Event) -> Option<Self> {
        Some(match event {
            Event::VisitStart(start) if start.kind == NodeKind::Ask => Self::AskingPerson,
            Event::ProviderStart { model, .. } => Self::AskingModel(model.clone()),
            Event::ProviderRetry { rate_limited: true, .. } | Event::RateLimitWait { .. } => {
                Self::WaitingForRateLimit
            }
            Event::ProviderRetry { .. } => Self::WaitingToRetry,
            Event::GuestCall { guest, .. } => Self::RunningGuest(guest.clone()),
            Event::ExternalCall { tool } => Self::CallingTool(tool.clone()),
            Event::UnsafeExec { command, .. } | Event::NativeStart { command } => {
                Self::RunningNative(command.clone())
            }
            Event::ChildStart { .. } => Self::CallingSubflows,
            _ => return None,
        })
    }
}

//! The Temporal workflow of one start, which keeps some items in flight until all are done.

use std::time::Duration;

use futures::future::select_all;
use serde::{Deserialize, Serialize};
use temporalio_client::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{ActivityCancellationType, ActivityOptions, WorkflowContext, WorkflowResult};

use crate::activity::{ItemActivities, ItemCall, ItemEnd};
use crate::job::{StartId, Stopped};

/// A workflow's history is bounded, so it goes on as a new one after this many items.
const PAGE_ITEMS: u32 = 1000;
/// A worker that is silent for this long is taken to be lost.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(20);
/// A run is bounded by its worker's own `deadline`. Temporal wants some bound too.
const RUN_TIMEOUT: Duration = Duration::from_hours(24 * 30);
const MAX_ATTEMPTS: u32 = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub id: StartId,
    pub next_index: u32,
    pub count: u32,
    /// How many items may be in flight.
    pub jobs: u16,
    pub dollars_left: Option<f64>,
}

#[workflow]
#[derive(Default)]
pub struct BatchWorkflow;

#[workflow_methods]
impl BatchWorkflow {
    #[run(name = "LockgateBatch")]
    pub async fn run(
        context: &mut WorkflowContext<Self>,
        plan: Plan,
    ) -> WorkflowResult<Option<Stopped>> {
        let mut plan = plan;
        let page_end = plan.count.min(plan.next_index + PAGE_ITEMS);
        let mut in_flight = Vec::new();
        let mut stopped = None;
        loop {
            while stopped.is_none()
                && plan.next_index < page_end
                && in_flight.len() < plan.jobs.into()
            {
                if plan.dollars_left.is_some_and(|left| left < 1e-9) {
                    stopped = Some(Stopped::Spent);
                    break;
                }
                let call = ItemCall {
                    id: plan.id.clone(),
                    index: plan.next_index,
                    dollars_left: plan.dollars_left,
                };
                in_flight.push(Box::pin(context.execute_activity(
                    ItemActivities::run_item,
                    call,
                    options(),
                )));
                plan.next_index += 1;
            }
            if in_flight.is_empty() {
                break;
            }
            // This polls them in order, so a replay of the history takes the same course.
            let (ended, _, rest) = select_all(in_flight).await;
            in_flight = rest;
            let why = match ended {
                Ok(ItemEnd { dollars, stopped }) => {
                    plan.dollars_left = plan.dollars_left.map(|left| left - dollars);
                    stopped
                }
                Err(_) => Some(Stopped::Broken),
            };
            let cancelled =
                context.cancellation_token().is_cancelled().then_some(Stopped::Cancelled);
            stopped = cancelled.or(stopped).or(why);
        }
        if stopped.is_none() && plan.next_index < plan.count {
            context.continue_as_new(plan, Default::default())?;
        }
        Ok(stopped)
    }
}

fn options() -> ActivityOptions {
    ActivityOptions::with_start_to_close_timeout(RUN_TIMEOUT)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(RetryPolicy::builder().maximum_attempts(MAX_ATTEMPTS).build())
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .build()
}

//! Recording what each reply cost, and counting that against the run's budgets.

use lockgate_record::{Event, ModelTurn};
use lockgate_sandbox::plugin::{self, Content, Finish, Reply, Usage};

use super::AgentLoop;
use super::weight::Weight;
use crate::exec::StageContext;
use crate::failure::Outcome;
use crate::models;

impl AgentLoop {
    pub(super) fn record_reply(&self, stage: &StageContext, reply: &Reply) -> Outcome<()> {
        self.bill(stage, self.turn_of(reply), Some(reply))
    }

    pub(super) fn record_summary(&self, stage: &StageContext, reply: &Reply) -> Outcome<()> {
        self.bill(stage, ModelTurn { summary: true, ..self.turn_of(reply) }, Some(reply))
    }

    /// A reply that failed is recorded only if the server said that it is billed.
    pub(super) fn record_failed_reply(
        &self,
        stage: &StageContext,
        failure: &plugin::Failure,
    ) -> Outcome<()> {
        if failure.usage.is_none() && failure.cost.is_none() {
            return Ok(());
        }
        self.bill(stage, self.turn("error", failure.usage, failure.cost), None)
    }

    fn turn_of(&self, reply: &Reply) -> ModelTurn {
        let has_call = reply.parts.iter().any(|part| matches!(part.content, Content::ToolCall(_)));
        let stop = match reply.finish {
            Finish::CutOff => "length",
            Finish::Complete if has_call => "toolUse",
            Finish::Complete => "stop",
        };
        self.turn(stop, reply.usage, reply.cost)
    }

    /// The provider's own figure for the cost comes before one from a price, unless it is zero.
    fn turn(&self, stop: &str, usage: Option<Usage>, cost: Option<f64>) -> ModelTurn {
        let cost = cost.filter(|dollars| dollars.is_finite() && *dollars >= 0.0);
        // No prompt is empty, so a server that counts nothing in it has not counted.
        let usage = usage.filter(|usage| models::counts(*usage).total > 0);
        let by_price = usage.and_then(|usage| self.model.facts.cost(usage));
        ModelTurn {
            provider: self.model.provider.clone(),
            model: self.model.request.model.clone(),
            usage: usage.map(models::counts),
            cost: cost.filter(|dollars| *dollars > 0.0).or(by_price).or(cost),
            stop: stop.into(),
            summary: false,
        }
    }

    fn bill(&self, stage: &StageContext, turn: ModelTurn, reply: Option<&Reply>) -> Outcome<()> {
        let tokens = turn.usage.map_or(0, |usage| usage.total);
        let dollars = turn.cost.or_else(|| self.guessed_cost(reply?));
        stage.log.record(Event::Turn(turn))?;
        stage.run.budget.spend_tokens(tokens)?;
        stage.run.budget.spend_dollars(dollars.unwrap_or(0.0))
    }

    /// A server that reports no usage must not get past `--max-cost`. The guess is never recorded.
    fn guessed_cost(&self, reply: &Reply) -> Option<f64> {
        let output = self.transcript.gauge.tokens_in(Weight::of_parts(&reply.parts).bytes());
        self.model.facts.cost(Usage {
            input: self.estimate(),
            output,
            cache_read: 0,
            cache_write: 0,
        })
    }
}

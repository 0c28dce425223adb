//! Taking one item as far as it goes: a new run, or a resume of one that was cut.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_record::{Run, Summary, TokenCounts, open_kept};
use lockgate_runtime::{Batch, BatchInput, Code, Observer, Prepared, StartError, StopHandle};

use crate::items::Item;
use crate::results::ItemResult;

/// A larger output is only in the run.
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

pub enum Attempted {
    Finished(Box<ItemResult>),
    /// The batch was stopped first, so the item is still to do.
    Left,
}

/// Runs `item` on `input`. `earlier` has the directories of its runs so far, the oldest first. An error
/// is no fault of the item's, and any other item would meet it too.
pub async fn attempt(
    batch: &Batch,
    item: &Item,
    input: &BatchInput,
    earlier: &[PathBuf],
    observer: Arc<dyn Observer>,
    stop: &StopHandle,
) -> Result<Attempted, StartError> {
    let earlier: Vec<Run> = earlier.iter().map(|folder| Run::read(folder)).collect();
    let mut tally = Tally {
        item,
        batch,
        intelligence: input.intelligence.clone(),
        tokens: TokenCounts::default(),
        seconds: 0.0,
    };
    earlier.iter().for_each(|run| tally.add(&run.summary));
    if let Some(run) =
        earlier.last().filter(|it| it.summary.ending.is_some() && !it.summary.was_stopped)
    {
        return Ok(Attempted::Finished(tally.result_of(&run.folder, &run.summary)?.into()));
    }
    let prepared = match prepare(batch, input, &earlier, observer).await {
        Ok(prepared) => prepared,
        Err(error) if is_of_the_item(&error) => {
            let refused = ItemResult { reason: Some(error.to_string()), ..tally.result() };
            return Ok(Attempted::Finished(refused.into()));
        }
        Err(error) => return Err(error),
    };
    let own_stop = prepared.stop_handle();
    let mut running = std::pin::pin!(prepared.start().result());
    let mut finished = tokio::select! {
        finished = &mut running => finished?,
        () = stop.stopped() => {
            stop.signal().map_or_else(|| own_stop.cancel(), |signal| own_stop.raise(signal));
            running.await?
        }
    };
    if finished.summary.ending.is_none() {
        return Err(anyhow::anyhow!(finished.ending.reason.unwrap_or_default()).into());
    } else if finished.summary.was_stopped && (batch.halt().is_some() || stop.is_stopped()) {
        return Ok(Attempted::Left);
    }
    tally.add(&finished.summary);
    let summary = std::mem::take(&mut finished.summary);
    Ok(Attempted::Finished(tally.result_of(&finished.folder, &summary)?.into()))
}

async fn prepare(
    batch: &Batch,
    input: &BatchInput,
    earlier: &[Run],
    observer: Arc<dyn Observer>,
) -> Result<Prepared, StartError> {
    // A resumed run that was cut before it had carried all its stages has fewer than its donor.
    let sealed = |run: &&Run| {
        let stages = run
            .summary
            .stages
            .iter()
            .filter(|it| it.ending.as_ref().is_some_and(|it| it.is_success()));
        stages.count()
    };
    if let Some(furthest) = earlier.iter().filter(|run| run.state.is_over()).max_by_key(sealed) {
        match Box::pin(batch.prepare_resume(furthest, input, observer.clone())).await {
            // The workflow was edited, or the run is damaged.
            Err(error) if is_of_the_item(&error) => {}
            resumed => return resumed,
        }
    }
    Box::pin(batch.prepare(input, observer)).await
}

/// Whether `error` refuses only the item, so that the others can go on.
pub fn is_of_the_item(error: &StartError) -> bool {
    let is_of_the_home = |code| {
        matches!(code, Code::ProviderUnreachable | Code::CredentialMissing | Code::PriceUnknown)
    };
    match error {
        StartError::Refused(faults) | StartError::Flow(faults) => {
            !faults.iter().any(|it| is_of_the_home(it.code))
        }
        StartError::Unfit(_) | StartError::Damaged(_) => true,
        StartError::Script(_) | StartError::Host(_) => false,
    }
}

/// What the runs of one item have used.
struct Tally<'a> {
    item: &'a Item,
    batch: &'a Batch,
    intelligence: Option<String>,
    tokens: TokenCounts,
    seconds: f64,
}

impl Tally<'_> {
    fn add(&mut self, run: &Summary) {
        self.tokens.add(run.tokens);
        let span = run.started_at.zip(run.last_event_at);
        self.seconds +=
            span.map_or(0.0, |(start, end)| end.0.duration_since(start.0).as_secs_f64());
        let given = run.start.as_ref().and_then(|start| start.given.as_ref());
        self.intelligence =
            given.and_then(|it| it.only_intelligence.clone()).or(self.intelligence.take());
    }

    /// The result of an item that has no run to show.
    fn result(&self) -> ItemResult {
        ItemResult {
            tokens: self.tokens.total,
            cost: self.tokens.spend.dollars(),
            seconds: (self.seconds * 1000.0).round() / 1000.0,
            intelligence: self.intelligence.clone(),
            fingerprint: self.item.fingerprint(&self.batch.name()),
            ..ItemResult::of_refusal(self.item, String::new())
        }
    }

    fn result_of(&self, folder: &Path, last: &Summary) -> anyhow::Result<ItemResult> {
        let mut result =
            ItemResult { run: last.start.as_ref().map(|start| start.run.clone()), ..self.result() };
        if let Some(ending) = &last.ending {
            result.cause = ending.cause;
            result.reason = ending.reason.clone();
        }
        if let Some(kept) =
            last.output.as_ref().filter(|it| result.is_success() && it.bytes <= MAX_OUTPUT_BYTES)
        {
            let mut bytes = Vec::new();
            open_kept(folder, kept)?.read_to_end(&mut bytes)?;
            result.output = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        }
        Ok(result)
    }
}

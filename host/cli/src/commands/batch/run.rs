//! `batch run`.

use std::collections::HashSet;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use lockgate_batch::{BatchEnd, Item, Ledger, Progress, check_items, put_on, read_items, run_all};
use lockgate_runtime::{Batch, BatchHalt, Observer, RunOptions, Runtime, StartError, StopHandle};
use serde::Serialize;

use crate::commands::job_args::{JobOptions, options_of};
use crate::commands::run::block_on;
use crate::commands::run_flags::{GrantFlags, LimitFlags};
use crate::error::Error;
use crate::out::{self, Out};
use crate::terminal::{BatchBar, Notices, batch_counts, opening};
use crate::text::one_line;

#[derive(Args)]
pub struct BatchArgs {
    /// An assembly's flow, as for `run start`, or a flow file, as for `flow run`
    target: String,
    /// JSON Lines or CSV. Each item has an `id` and a `request`, and may have `in` and `intelligence`
    items: PathBuf,
    /// The file that gets one line of JSON for each finished item
    #[arg(long = "out", value_name = "FILE")]
    results: PathBuf,
    /// How many items run at once
    #[arg(long, value_name = "COUNT", default_value = "8")]
    jobs: NonZeroU16,
    /// Do the items that have failed again
    #[arg(long)]
    retry_failed: bool,
    #[command(flatten)]
    options: JobOptions,
    /// Put every agent on this intelligence, or on PROVIDER/MODEL, unless its item names one
    #[arg(long, value_name = "NAME", conflicts_with = "only_intelligence")]
    model: Option<String>,
    /// Use the flows and agents under .pi/ in the directory of --in too
    #[arg(long, requires = "workspace")]
    project: bool,
    /// Take each run's model replies from this JSON file
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Show nothing on stderr while it goes
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Serialize)]
struct BatchSummary {
    items: usize,
    done: usize,
    failed: usize,
    left: usize,
    cost: f64,
    /// Why items are left.
    stopped: Option<String>,
}

/// Returns the exit code.
pub fn run(args: BatchArgs, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let BatchArgs { target, items: file, results, jobs, retry_failed, .. } = args;
    let mut items = read_items(&file).map_err(Error::run_refused)?;
    let mut options =
        options_of(args.options.invocation(String::new()).map_err(Error::run_refused)?);
    options = RunOptions {
        only_intelligence: args.model.or(options.only_intelligence),
        script: args.script,
        grants: args.grants.into(),
        limits: args.limits.into(),
        ..options
    };
    put_on(options.only_intelligence.as_ref(), &mut items);
    let deadline = options.limits.deadline.take();
    let workflow = runtime.find(&target, options.workspace.as_deref().filter(|_| args.project))?;
    let folder = file.parent().unwrap_or(&file);
    let first = items.first().map(|item| item.input(folder)).unwrap_or_default();
    let batch = Arc::new(runtime.batch(workflow, options, &first)?);
    check_items(&batch, &items, &file).map_err(Error::run_refused)?;

    let mut ledger = Ledger::open(&results, runtime.home())?;
    ledger.take_on(&items, &batch.name(), &file, retry_failed)?;
    let mut bar = BatchBar::new(args.quiet || out.json);
    let stop = StopHandle::default();
    let (progress, end) = block_on(async {
        let mut seen = HashSet::new();
        let to_do = items.iter().filter(|item| ledger.earlier_success(item).is_none());
        for (at, item) in to_do.filter(|item| seen.insert(&item.intelligence)).enumerate() {
            rehearse(&batch, item, folder, args.quiet || out.json || at > 0).await?;
        }
        stop.raise_on_signals()?;
        deadline.iter().for_each(|time| stop.cancel_after(time.0));
        let report = |progress, result: Option<&_>| bar.show(progress, result);
        let ended = run_all(
            batch,
            (items, &file),
            (ledger, runtime.home()),
            jobs.get().into(),
            &stop,
            report,
        )
        .await;
        Ok(ended)
    })?;
    bar.clear();
    finish(progress, end, &stop, &results, out)
}

/// Prepares one item and drops it, so that what would refuse every item on its intelligence refuses the batch instead.
async fn rehearse(
    batch: &Batch,
    item: &Item,
    folder: &Path,
    is_quiet: bool,
) -> Result<(), StartError> {
    let notices: Arc<dyn Observer> = Arc::new(Notices { json: is_quiet });
    let prepared = match batch.prepare(&item.input(folder), notices.clone()).await {
        // Its own directory may be at fault, which is no reason to keep the other items from running.
        Err(StartError::Flow(_)) if item.place.is_some() => return Ok(()),
        prepared => prepared?,
    };
    let preview = prepared.preview();
    if is_quiet {
        notices.starting(&preview);
    } else {
        opening(&preview).iter().for_each(|line| out::note(&one_line(line)));
    }
    Ok(())
}

fn finish(
    progress: Progress,
    end: BatchEnd,
    stop: &StopHandle,
    results: &Path,
    out: &Out,
) -> Result<u8, Error> {
    let stopped = match end {
        BatchEnd::Done => None,
        BatchEnd::Stopped => Some(
            stop.signal()
                .map_or("It passed its --deadline.".into(), |it| format!("It got {}.", it.name())),
        ),
        BatchEnd::Halted(BatchHalt::Spent(most)) => {
            Some(format!("It has spent its --max-cost of ${most}, over all its starts."))
        }
        BatchEnd::Halted(BatchHalt::Provider(words)) => Some(words),
        BatchEnd::Broken(error) => Some(Error::from(error).message),
    };
    let Progress { items, done, failed, dollars } = progress;
    let exit = progress.exit_code(stop.signal());
    let summary = BatchSummary {
        items,
        done,
        failed,
        left: items - done,
        cost: (dollars * 1e10).round() / 1e10,
        stopped,
    };
    out.answer(&summary, || {
        let results = shlex::try_quote(&results.to_string_lossy()).unwrap_or_default().into_owned();
        let lines = [
            Some(batch_counts(progress)),
            summary.stopped.as_ref().map(|why| {
                format!(
                    "The batch has stopped. {why}\nThe same command goes on with the {} left.",
                    summary.left
                )
            }),
            (failed > 0).then(|| "To do the failed items again, add --retry-failed.".into()),
            (done > 0).then(|| one_line(&format!("See: lockgate batch report {results}"))),
        ];
        Vec::from_iter(lines.into_iter().flatten()).join("\n")
    })?;
    Ok(exit)
}

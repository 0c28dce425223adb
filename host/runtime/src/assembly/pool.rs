//! Running jobs at once, a limited number at a time.

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::failure::Outcome;

/// Starts `jobs` in order, at most `width` at once, and lets every started one finish. Once a result
/// `is_last`, no waiting job starts. Returns the started jobs' results in order, and the most that
/// ran at once.
///
/// Each job comes with a token. The next job starts when that is cancelled, or the job has ended.
pub(super) async fn run<T: Send + 'static>(
    width: usize,
    jobs: Vec<(CancellationToken, impl Future<Output = T> + Send + 'static)>,
    is_last: impl Fn(&T) -> bool,
) -> Outcome<(Vec<T>, usize)> {
    let mut running = JoinSet::new();
    let mut results = Vec::new();
    let mut concurrent = 0;
    for (position, (started, job)) in jobs.into_iter().enumerate() {
        if running.len() == width {
            results.extend(running.join_next().await.transpose()?);
        }
        // The first `width` jobs all start, so that which ones ran does not depend on timing.
        if position >= width {
            while let Some(result) = running.try_join_next() {
                results.push(result?);
            }
            if results.iter().any(|(_, result)| is_last(result)) {
                break;
            }
        }
        let on_end = started.clone().drop_guard();
        running.spawn(
            async move {
                let _on_end = on_end;
                (position, job.await)
            }
            .in_current_span(),
        );
        concurrent = concurrent.max(running.len());
        started.cancelled().await;
    }
    while let Some(result) = running.join_next().await {
        results.push(result?);
    }
    results.sort_by_key(|(position, _)| *position);
    Ok((results.into_iter().map(|(_, result)| result).collect(), concurrent))
}

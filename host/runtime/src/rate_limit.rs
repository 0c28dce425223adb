//! One provider's rate limit, which all the agents of a runtime wait out together.
//!
//! The limit is never known, so requests go out freely until one is refused. After that they go in
//! single file, with a gap that grows at each refusal and shrinks while there is none.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

const FIRST_GAP: Duration = Duration::from_millis(100);
/// A gap that has shrunk to this is dropped, and requests go out freely again.
const SMALLEST_GAP: Duration = Duration::from_millis(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// No agent waits longer, and a time much further off could not be counted.
const LONGEST_ASKED_WAIT: Duration = Duration::from_hours(24);
const GAP_GROWTH: f64 = 1.25;

#[derive(Default)]
pub(crate) struct RateLimiter {
    /// Tokio's lock is fair, so requests go out in the order that they came.
    queue: tokio::sync::Mutex<()>,
    /// Each request that is in the queue holds a clone of this.
    waiting: Arc<()>,
    pace: Mutex<Pace>,
}

#[derive(Default)]
struct Pace {
    next_request: Option<Instant>,
    gap: Duration,
    /// A round ends at its first refusal. Its other requests were sent before that was known.
    round: u64,
    sent_in_round: u32,
    /// The rounds in a row whose very first request was refused.
    empty_rounds: u32,
}

/// Says when a request was sent, in case it is refused.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    round: u64,
    sent_before: u32,
}

impl RateLimiter {
    /// How long it is until any request can be sent.
    pub fn pause(&self) -> Duration {
        let next = self.pace.lock().next_request;
        next.map_or(Duration::ZERO, |next| next.saturating_duration_since(Instant::now()))
    }

    /// Waits until it is this request's turn.
    pub async fn admit(&self) -> Ticket {
        let waiting = self.waiting.clone();
        let _first_in_line = self.queue.lock().await;
        loop {
            let is_alone = Arc::strong_count(&waiting) == 2;
            let admitted = self.pace.lock().admit(Instant::now(), is_alone);
            match admitted {
                Ok(ticket) => return ticket,
                Err(next) => sleep_until(next).await,
            }
        }
    }

    /// Notes that the request with `ticket` was refused, perhaps with a wait that the server `asked` for.
    pub fn slow_down(&self, ticket: Ticket, asked: Option<Duration>) {
        self.pace.lock().slow_down(ticket, asked, Instant::now());
    }
}

impl Pace {
    /// `is_alone` says that no other request is waiting, so that there are none to keep apart.
    fn admit(&mut self, now: Instant, is_alone: bool) -> Result<Ticket, Instant> {
        if let Some(next) = self.next_request.filter(|next| *next > now) {
            return Err(next);
        }
        let ticket = Ticket { round: self.round, sent_before: self.sent_in_round };
        self.sent_in_round = self.sent_in_round.saturating_add(1);
        self.next_request = Some(now + self.gap);
        // The gap shrinks slowly while the limit is near, and faster once that seems to have gone.
        // A long one shrinks fast, or refusals that are not for our pace would lengthen it for ever.
        let shrinking =
            f64::from(self.sent_in_round) * 0.0006 + self.gap.as_secs_f64().powi(2) * 0.1;
        let gap = self.gap.mul_f64(1.0 - if is_alone { 0.5 } else { shrinking.min(0.5) });
        self.gap = if gap < SMALLEST_GAP { Duration::ZERO } else { gap };
        Ok(ticket)
    }

    fn slow_down(&mut self, ticket: Ticket, asked: Option<Duration>, now: Instant) {
        let mut wait = asked.unwrap_or_default().min(LONGEST_ASKED_WAIT);
        if ticket.round == self.round {
            self.empty_rounds = if ticket.sent_before == 0 { self.empty_rounds + 1 } else { 0 };
            let growth = if ticket.sent_before == 0 { 1.0 } else { GAP_GROWTH };
            self.gap = self.gap.mul_f64(growth).clamp(FIRST_GAP, LONGEST_BACKOFF);
            wait = wait.max(backoff(self.gap, self.empty_rounds));
            self.round += 1;
            self.sent_in_round = 0;
        }
        self.next_request = self.next_request.max(Some(now + wait));
    }
}

/// `first`, doubled for each failure. Jitter keeps other processes from coming back at the same time.
pub(crate) fn backoff(first: Duration, failures: u32) -> Duration {
    let doubled = first.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_BACKOFF);
    doubled.mul_f64(rand::random_range(0.75..1.25))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_refusals_slows_the_pace_once_and_the_longest_wait_holds() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let tickets: Vec<Ticket> = (0..64).map(|_| pace.admit(now, false).unwrap()).collect();
        for (seconds, ticket) in [1, 3, 2].into_iter().cycle().zip(&tickets[5..]) {
            pace.slow_down(*ticket, Some(Duration::from_secs(seconds)), now);
        }
        assert_eq!(pace.gap, FIRST_GAP);
        assert_eq!(pace.admit(now, false).err(), Some(now + Duration::from_secs(3)));
    }

    #[test]
    fn a_server_that_refuses_everything_is_asked_ever_less_often_and_the_pace_recovers() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut now = start;
        for _ in 0..12 {
            let ticket = pace.admit(now, false).unwrap();
            pace.slow_down(ticket, Some(Duration::ZERO), now);
            now = pace.next_request.unwrap();
        }
        assert!(now - start > Duration::from_secs(40));
        for _ in 0..150 {
            pace.admit(now, false).unwrap();
            now = pace.next_request.unwrap();
        }
        assert_eq!(pace.gap, Duration::ZERO);
    }

    #[test]
    fn refusals_that_come_at_any_pace_do_not_lengthen_the_gap_for_ever() {
        for (is_alone, longest) in [(true, FIRST_GAP), (false, Duration::from_secs(1))] {
            let (mut pace, mut now) = (Pace::default(), Instant::now());
            for request in 1..=500 {
                let ticket = pace.admit(now, is_alone).unwrap();
                if request % 5 == 0 {
                    pace.slow_down(ticket, None, now);
                }
                now = pace.next_request.unwrap();
            }
            assert!(pace.gap <= longest, "{:?}", pace.gap);
        }
    }
}

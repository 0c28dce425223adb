//! How many tokens a conversation has, and whether its server has been counting all of them.
//!
//! Lockgate has no tokenizer. It goes by the server's last count, and by the bytes added since.

use lockgate_sandbox::plugin::{Block, Content, Message};

use super::weight::Weight;
use crate::models::BoundModel;

const USUAL_BYTES_PER_TOKEN: f64 = 3.5;
/// No model takes fewer tokens, so a lower count is a wrong count and not a shortened prompt.
const SMALLEST_WINDOW: u64 = 1000;
/// The context window that Ollama gives a model on most machines.
pub(super) const OLLAMA_WINDOW: u64 = 4096;

#[derive(Clone, Default)]
pub(super) struct Gauge {
    /// The last prompt that the server counted, unless the history has changed since.
    last: Option<Sample>,
    bytes_per_token: Option<f64>,
    /// Whether the server has given a count that no tokenizer could, so that its counts prove nothing.
    is_unreliable: bool,
    /// Whether a count has ever been higher than the one before it.
    has_risen: bool,
}

#[derive(Clone, Copy)]
struct Sample {
    messages: usize,
    bytes: usize,
    tokens: u64,
}

/// What the server's count of a prompt shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Count {
    Plausible,
    /// It is too small to be true, and too small to be a context window.
    Wrong,
    /// The server has dropped a part of the prompt, and said nothing.
    Shortened,
}

impl Gauge {
    /// The tokens of a prompt of this many bytes.
    pub fn estimate(&self, bytes: usize) -> u64 {
        let (counted_bytes, counted) = self.last.map_or((0, 0), |last| (last.bytes, last.tokens));
        counted.saturating_add(self.tokens_in(bytes.saturating_sub(counted_bytes)))
    }

    pub fn tokens_in(&self, bytes: usize) -> u64 {
        (bytes as f64 / self.bytes_per_token.unwrap_or(USUAL_BYTES_PER_TOKEN)) as u64
    }

    pub fn bytes_in(&self, tokens: u64) -> usize {
        (tokens as f64 * self.bytes_per_token.unwrap_or(USUAL_BYTES_PER_TOKEN)) as usize
    }

    /// Notes that the server counted `tokens` in a prompt of this `weight`.
    pub fn note(&mut self, messages: usize, weight: Weight, tokens: u64) {
        let bytes = weight.bytes();
        self.is_unreliable |=
            self.is_constant(tokens) || tokens > bytes as u64 && !fills_a_window(tokens);
        self.has_risen |= self.last.is_some_and(|last| last.tokens < tokens);
        self.last = Some(Sample { messages, bytes, tokens });
        self.bytes_per_token = Some((bytes as f64 / tokens as f64).clamp(1.5, 5.0));
    }

    /// Whether the server seems to give one count whatever it is sent, which is not a window's size.
    fn is_constant(&self, tokens: u64) -> bool {
        !self.has_risen
            && !fills_a_window(tokens)
            && self.last.is_some_and(|it| it.tokens == tokens)
    }

    pub fn forget_count(&mut self) {
        self.last = None;
    }

    pub fn judge(
        &self,
        messages: &[Message],
        weight: Weight,
        tokens: u64,
        model: &BoundModel,
    ) -> Count {
        let text = weight.text as u64;
        // Text is about four bytes a token, but padding can be far more.
        let fewest =
            || fewest_in(&model.request.system) + messages.iter().map(fewest_tokens).sum::<u64>();
        let is_far_too_low = text > 16 << 10 && tokens < text / 12 && tokens < fewest() / 3 * 2;
        if tokens < SMALLEST_WINDOW || self.is_unreliable || self.is_constant(tokens) {
            return if is_far_too_low { Count::Wrong } else { Count::Plausible };
        }
        // The finer signs can mislead, so they are only for a server whose window is in doubt.
        let is_in_doubt =
            model.is_ollama || !model.facts.is_at_vendor && model.facts.context_window.is_none();
        let is_cut_to_fit = fills_a_window(tokens) && tokens < text / 5;
        if is_far_too_low
            || is_in_doubt && (is_cut_to_fit || self.has_stalled(messages, weight, tokens, model))
        {
            Count::Shortened
        } else {
            Count::Plausible
        }
    }

    /// Whether the count has grown by less than what was added must have made it.
    fn has_stalled(
        &self,
        messages: &[Message],
        weight: Weight,
        tokens: u64,
        model: &BoundModel,
    ) -> bool {
        let expected = self.estimate(weight.bytes());
        let Some(last) = self.last.filter(|_| expected > OLLAMA_WINDOW) else { return false };
        // A server may stop counting reasoning that it counted before.
        let doubt = weight.reasoning as u64 / 4;
        let least_growth: u64 = messages.iter().skip(last.messages).map(fewest_tokens).sum();
        // Ollama drops just enough to fit, which the first time can be a very few tokens.
        let has_ollamas_window =
            model.is_ollama && model.lessons.lock().largest_prompt.max(tokens) <= OLLAMA_WINDOW;
        let has_passed_it = expected > OLLAMA_WINDOW + doubt + (expected - last.tokens) / 5;
        tokens.saturating_add(doubt) < last.tokens.saturating_add(least_growth)
            || has_ollamas_window && has_passed_it
    }
}

fn fewest_tokens(message: &Message) -> u64 {
    let texts: Vec<&str> = match message {
        Message::User(blocks) => blocks.iter().filter_map(Block::text).collect(),
        Message::ToolResults(all) => {
            all.iter().flat_map(|it| &it.content).filter_map(Block::text).collect()
        }
        Message::Assistant(parts) => {
            let said = parts.iter().filter_map(|part| match &part.content {
                Content::Text(text) => Some(text.as_str()),
                Content::ToolCall(call) => Some(call.arguments.as_str()),
                Content::Reasoning(_) => None,
            });
            said.collect()
        }
    };
    texts.into_iter().map(fewest_in).sum()
}

/// A count that any tokenizer reaches: eight characters to a token, and a run of one character as one.
fn fewest_in(text: &str) -> u64 {
    text.chars().zip(text.chars().skip(1)).filter(|(one, next)| one != next).count() as u64 / 8
}

/// Whether `tokens` is a power of two, as a window mostly is, or very nearly.
fn fills_a_window(tokens: u64) -> bool {
    (tokens..=tokens.saturating_add(4)).any(u64::is_power_of_two)
}

//! What is known of a model: its context window, and its price.
//!
//! The operator's `models` come first. The rest is from the catalogue of `genai-prices`.

use genai_prices::{Calculator, PriceRequest, ProviderInfo, UsageKey};
use lockgate_home::{ModelName, Price, Provider, Rate, Settings};
use lockgate_sandbox::plugin::Usage;

/// The rates for a prompt of this size are the ones that are listed. Some rise for a long prompt.
const SAMPLE_TOKENS: u64 = 1000;
const MILLION: f64 = 1e6;

#[derive(Clone, Default)]
pub(crate) struct ModelFacts {
    pub context_window: Option<u64>,
    pub pricing: Option<Pricing>,
    /// Whether the operator has said that the model takes no images.
    pub is_text_only: bool,
    /// Whether the provider is one of the catalogue's vendors, none of which shortens a prompt.
    pub is_at_vendor: bool,
}

#[derive(Clone)]
pub(crate) enum Pricing {
    Operator(Price),
    Catalogue { vendor: &'static str, model: String },
}

impl ModelFacts {
    /// This blocks for some milliseconds, the first time that it needs the catalogue.
    pub fn of(name: &ModelName, settings: &Settings) -> Self {
        let own = settings.models.get(name).copied().unwrap_or_default();
        let vendor = vendor_of(&name.provider, settings);
        let listed = vendor.and_then(|vendor| listed(vendor, &name.model));
        let (pricing, listed_window) = listed.unwrap_or_default();
        Self {
            context_window: own.context_window.map(Into::into).or(listed_window),
            is_at_vendor: pricing.is_some(),
            pricing: own.price.map(Pricing::Operator).or(pricing),
            is_text_only: own.images == Some(false),
        }
    }

    pub fn cost(&self, usage: Usage) -> Option<f64> {
        self.pricing.as_ref()?.cost(usage)
    }
}

impl Pricing {
    fn cost(&self, Usage { input, output, cache_read, cache_write }: Usage) -> Option<f64> {
        let [input, output, cache_read, cache_write] =
            [input, output, cache_read, cache_write].map(|count| count as f64);
        match self {
            Self::Operator(price) => {
                let or_input = |rate: Option<Rate>| rate.unwrap_or(price.input).0;
                let cached = cache_read * or_input(price.cache_read)
                    + cache_write * or_input(price.cache_write);
                Some((input * price.input.0 + output * price.output.0 + cached) / MILLION)
            }
            Self::Catalogue { vendor, model } => {
                // The catalogue's count of the input has the cached tokens in it.
                let usage = genai_prices::Usage::from([
                    (UsageKey::INPUT_TOKENS, input + cache_read + cache_write),
                    (UsageKey::OUTPUT_TOKENS, output),
                    (UsageKey::CACHE_READ_TOKENS, cache_read),
                    (UsageKey::CACHE_WRITE_TOKENS, cache_write),
                ]);
                let request = PriceRequest::new(model, &usage).with_provider_id(vendor);
                Some(genai_prices::calculate(&request).ok()?.total_price)
            }
        }
    }

    /// The rate for each kind of token.
    pub fn price(&self) -> Option<Price> {
        let rate = |kind: usize| {
            let [input, output, cache_read, cache_write] =
                std::array::from_fn(|at| if at == kind { SAMPLE_TOKENS } else { 0 });
            let cost = self.cost(Usage { input, output, cache_read, cache_write })?;
            Some(Rate((cost / SAMPLE_TOKENS as f64 * MILLION * MILLION).round() / MILLION))
        };
        Some(Price { input: rate(0)?, output: rate(1)?, cache_read: rate(2), cache_write: rate(3) })
    }
}

/// The vendor that serves `provider`: by its URL, or else by its name, as for a proxy of that vendor.
pub(crate) fn vendor_of(provider: &str, settings: &Settings) -> Option<ProviderInfo<'static>> {
    let candidates = settings.provider(provider).into_iter().chain(Provider::preset(provider));
    // Only a vendor has such a URL, so a run on a local server never pays for the catalogue.
    let urls = candidates.map(|it| it.base_url).filter(|url| url.starts_with("https://"));
    let by_url = |url: String| Calculator::bundled().find_provider(None, Some(&url)).ok()?;
    urls.filter_map(by_url).next().or_else(|| {
        Provider::preset(provider).filter(|preset| preset.base_url.is_empty())?;
        Calculator::bundled().find_provider(Some(provider), None).ok()?
    })
}

/// The pricing and the context window of `model`, if the vendor has it.
fn listed(vendor: ProviderInfo<'static>, model: &str) -> Option<(Option<Pricing>, Option<u64>)> {
    let sample = genai_prices::Usage::from([(UsageKey::INPUT_TOKENS, SAMPLE_TOKENS as f64)]);
    let request = PriceRequest::new(model, &sample).with_provider_id(vendor.id());
    let found = genai_prices::calculate(&request).ok()?;
    // A reseller's entry for a model can be its maker's.
    let others = Calculator::bundled().providers().flat_map(ProviderInfo::models);
    let entry = vendor.models().chain(others).find(|entry| entry.id() == found.model_id);
    // The catalogue gives nothing as the price of a model whose price it does not know.
    let is_priced = found.total_price > 0.0 || model.ends_with(":free");
    let pricing =
        is_priced.then(|| Pricing::Catalogue { vendor: vendor.id(), model: model.into() });
    Some((pricing, entry.and_then(|entry| entry.context_window())))
}

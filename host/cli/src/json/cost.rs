//! The two keys that give a cost, wherever there is one.

use lockgate_record::TokenCounts;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CostKeys {
    /// In US dollars. It is null if none of it is known.
    cost: Option<f64>,
    cost_status: CostStatus,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum CostStatus {
    Complete,
    Partial,
    Unknown,
}

impl CostKeys {
    pub fn of(tokens: TokenCounts) -> Self {
        let cost = tokens.spend.dollars();
        let cost_status = match cost {
            None => CostStatus::Unknown,
            Some(_) if tokens.spend.partial || tokens.partial => CostStatus::Partial,
            Some(_) => CostStatus::Complete,
        };
        Self { cost, cost_status }
    }
}

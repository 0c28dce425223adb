//! Runs one workflow over a file of items, and keeps one line of results for each.
//!
//! [`read_items`] checks the file, a [`Ledger`] knows what earlier starts have done, and [`run_all`]
//! does the rest.

mod attempt;
mod driver;
mod items;
mod ledger;
mod results;

pub use attempt::{Attempted, attempt, is_of_the_item};
pub use driver::{BatchEnd, Progress, run_all};
pub use items::{Item, ItemId, check_items, put_on, read_items};
pub use ledger::Ledger;
pub use results::{ItemResult, read_results};

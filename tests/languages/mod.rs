//! Tests that need a toolchain. `LOCKGATE_TEST_LANGUAGES` names those that are there, as in
//! `rust,c,go,python,js`.

mod projects;
mod python;

use crate::support::skip;

fn is_wanted(language: &str) -> bool {
    let wanted = std::env::var("LOCKGATE_TEST_LANGUAGES").unwrap_or_default();
    let is_wanted = wanted.split(',').any(|name| name == language);
    if !is_wanted {
        skip(&format!("LOCKGATE_TEST_LANGUAGES does not name {language}"));
    }
    is_wanted
}

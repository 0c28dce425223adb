//! The home's intelligences: defining, listing and trying them.

mod list;
mod set;

pub use list::{ListedIntelligence, list_intelligences};
pub use set::{IntelligenceChange, IntelligenceSet};

use lockgate_assembly::Config;

use crate::home::Home;
use crate::plugins::Plugins;
use crate::prepare::StartError;
use crate::settings::Settings;

pub(crate) fn read(home: &Home) -> Result<(Config, Settings, Plugins), StartError> {
    let mut faults = Vec::new();
    let config = Config::read(&home.root, &mut faults);
    match Settings::read(home).map_err(|fault| faults.push(fault)) {
        Ok(settings) if faults.is_empty() => Ok((config, settings, Plugins::of(home)?)),
        _ => Err(StartError::Refused(faults)),
    }
}

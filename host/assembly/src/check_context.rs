//! What a check needs to know of the machine that it runs on.

use std::collections::BTreeMap;
use std::path::Path;

use lockgate_source::Environment;

use crate::config::Intelligence;
use crate::edition::Edition;
use crate::schema::Vet;

#[derive(Clone)]
pub struct CheckContext<'a> {
    pub home: &'a Path,
    /// The rules to read the assembly under. A stored run's own copy keeps the run's edition.
    pub edition: Edition,
    pub vet: Vet<'a>,
    /// The format refuses a slot that is named like one of these variables.
    pub environment: Environment,
    /// The intelligences that the caller defines, which win over those of the home.
    pub intelligences: BTreeMap<String, Intelligence>,
}

impl<'a> CheckContext<'a> {
    /// The current edition, with no variables and only the home's intelligences.
    pub fn new(home: &'a Path, vet: Vet<'a>) -> Self {
        Self {
            home,
            edition: Edition::CURRENT,
            vet,
            environment: Environment::default(),
            intelligences: BTreeMap::new(),
        }
    }
}

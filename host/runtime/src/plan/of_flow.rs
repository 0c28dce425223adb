//! The plan of a flow file.

use lockgate_flowfile::Checked;

use super::Plan;

impl Plan {
    pub fn of_flow(_checked: &Checked) -> Self {
        // INTERFACE: to be implemented.
        Self::default()
    }
}

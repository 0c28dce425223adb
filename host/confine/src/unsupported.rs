//! The launcher process on a system that has neither tier.

use crate::launch::{Ending, answer_one_launch};

/// Does the work of a launcher process, and exits.
pub fn serve() -> ! {
    answer_one_launch(|_, _| Ok(Ending::NotConfined("it needs Linux on x86-64 or ARM64".into())))
}

//! Runs a native program under the kernel's confinement, with no root and no daemon.
//!
//! The caller describes a [`Launch`], and [`Launcher::run`] hands it to a *launcher process*, which
//! is this same program started again. That process confines the command, watches it, and kills all
//! that it leaves behind. A [`Toolchain`] says what of this machine a program needs to see.

mod confinement;
mod disk;
mod launch;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod launcher;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "unsupported.rs"]
mod launcher;
mod mount_points;
mod run;
mod toolchain;

pub use confinement::{Confinement, Trials};
pub use disk::DiskUse;
pub use launch::{Bounds, Command, Ending, Launch, PassedLimit, Place, Source, Tier};
pub use launcher::serve;
pub use run::{Launcher, Printed, Watch};
pub use toolchain::{Project, Toolchain, ToolchainError};

//! `mkdir`.

use clap::Parser;

use super::invocation::{Command, Invocation, holders};
use super::mode;
use crate::fs::umask;

#[derive(Parser)]
pub struct Mkdir {
    #[arg(short, long)]
    parents: bool,
    #[arg(short, long)]
    verbose: bool,
    #[arg(short, long, allow_hyphen_values = true)]
    mode: Option<String>,
    #[arg(required = true)]
    folders: Vec<String>,
}

impl Command for Mkdir {
    const NAME: &str = "mkdir";

    fn run(&self, call: &mut Invocation) {
        let bits = self.mode.as_ref().map(|written| mode::changed(written, 0o777, true, umask()));
        if bits == Some(None) {
            return call.fail("invalid mode");
        }
        for folder in &self.folders {
            let is_made = match self.parents {
                true => !call.is_folder(folder) && make_with_holders(call, folder, self.verbose),
                false => make(call, folder, self.verbose),
            };
            if let Some(bits) = bits.flatten().filter(|_| is_made) {
                call.check("change the mode of", folder, call.chmod(folder, bits));
            }
        }
    }
}

/// Returns whether `folder` is there now.
pub fn make_with_holders(call: &mut Invocation, folder: &str, is_verbose: bool) -> bool {
    let mut steps = holders(folder).chain([folder]);
    steps.all(|step| call.is_folder(step) || make(call, step, is_verbose))
}

fn make(call: &mut Invocation, folder: &str, is_verbose: bool) -> bool {
    let is_made = call.check("create directory", folder, call.make_folder(folder)).is_some();
    if is_made && is_verbose {
        call.say(format!("mkdir: created directory '{folder}'"));
    }
    is_made
}

//! The programs that a guest runs: what starts them, and what they inherit.

use std::collections::HashMap;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;

use crate::call::Call;
use crate::inputs::STDIN;
use crate::limits::Limit;

pub use crate::bindings::lockgate::plugin::programs::{Command, Finished};
pub use crate::call::{Launched, Launcher};
pub use crate::inputs::Inputs;

/// Returns the stdin among `inputs`.
pub fn stdin_of(inputs: &Inputs) -> &[u8] {
    inputs.get(STDIN).map_or(&[], |bytes| bytes)
}

/// What a guest's children inherit.
pub(crate) struct Parent {
    pub launcher: Arc<dyn Launcher>,
    pub call: Call,
    pub seeds: ChaCha20Rng,
    /// The inputs of the next child, by path.
    inputs: HashMap<String, Vec<u8>>,
    input_bytes: u64,
}

impl Parent {
    pub fn of(call: &Call) -> Option<Self> {
        let mut seeds = ChaCha20Rng::from_seed(call.entropy.seed);
        // The guest's own random numbers are stream 0.
        seeds.set_stream(1);
        let launcher = call.launcher.clone()?;
        let call = Call { launcher: None, ..call.clone() };
        Some(Self { launcher, call, seeds, inputs: HashMap::new(), input_bytes: 0 })
    }

    pub fn add_input(&mut self, path: String, bytes: &[u8]) -> Result<(), Limit> {
        self.input_bytes += (path.len() + bytes.len()) as u64;
        if self.input_bytes > self.call.memory.piped_bytes() {
            let what = "what a program is handed, which is half of --max-memory";
            return Err(Limit::bytes(what, self.call.memory.piped_bytes()));
        }
        self.inputs.entry(path).or_default().extend_from_slice(bytes);
        Ok(())
    }

    pub fn take_inputs(&mut self) -> Inputs {
        self.input_bytes = 0;
        Inputs::for_program(self.inputs.drain().map(|(path, bytes)| (path, bytes.into())).collect())
    }
}

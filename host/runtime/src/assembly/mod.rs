//! Executes an assembly's graph. A flow file has its own executor, in `flow`.

mod children;
mod containers;
mod executor;
mod fanout;
mod plan;
mod pool;
mod stage;

pub(crate) use executor::AssemblyExecutor;
pub use plan::assembly_plan;
pub(crate) use stage::{GateCase, try_gate};

//! Why a `.wasm` file cannot become a guest.

use crate::imports::WIT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it is not valid WebAssembly ({0:#})")]
    Invalid(anyhow::Error),
    #[error("it needs something that Lockgate does not offer ({0:#})")]
    Imports(anyhow::Error),
    #[error(
        "it was built for lockgate:plugin@{}.{}, which is too {} for this Lockgate's {}.{}",
        .0[0], .0[1], if *.0 < WIT_VERSION { "old" } else { "new" }, WIT_VERSION[0], WIT_VERSION[1]
    )]
    Version([u64; 2]),
    #[error("the compile cache cannot be written ({0:#})")]
    Cache(anyhow::Error),
}

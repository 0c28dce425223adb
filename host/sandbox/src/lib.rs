//! Runs Lockgate's guests in wasmtime, each holding only what it was handed.
//!
//! A [`Sandbox`] turns wasm into a [`Guest`]. Each [`Call`] of a guest gets a fresh instance, and
//! lists everything that the instance can reach.

pub mod fs;
pub mod plugin;
mod precompiled;
pub mod programs;

mod adapter;
mod bindings;
mod builtin;
mod cache;
mod call;
mod capture;
mod clock;
mod credentials;
mod guest;
mod host;
mod http;
mod imports;
mod inputs;
mod key;
mod limits;
mod load;
mod load_error;
mod net;
mod pool;
mod proxy;
mod state;

pub use builtin::Builtin;
pub use call::{Call, CallOutcome, Entropy, Halt};
pub use credentials::{Credentials, CredentialsError};
pub use guest::{Guest, Preopens, World};
pub use http::Endpoint;
pub use imports::{check_interfaces, imports};
pub use key::ApiKey;
pub use limits::{Ends, Limit, MAX_PRINTED_BYTES, Memory};
pub use load::{Sandbox, precompile_builtins};
pub use load_error::LoadError;
pub use net::AllowedHost;
pub use proxy::ProxySettings;

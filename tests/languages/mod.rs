//! Tests that need a language's toolchain.

mod projects;
mod python;

//! Bindings and helpers for writing Lockgate guests in Rust.

pub mod api;
pub mod arguments;
pub mod blocks;
pub mod failure;
pub mod fallback;
pub mod http;
pub mod path;
pub mod tools;

/// The `gate` world. Implement [`gate::Guest`] and name the type in [`gate::export!`].
pub mod gate {
    wit_bindgen::generate!({
        path: "wit",
        world: "gate",
        pub_export_macro: true,
        export_macro_name: "export_gate",
        default_bindings_module: "lockgate_sdk::gate",
    });
    pub use export_gate as export;
    pub use exports::lockgate::plugin::judgement::{Guest, Verdict};
}

/// The `tool` world.
pub mod tool {
    wit_bindgen::generate!({
        path: "wit/agent",
        world: "tool",
        pub_export_macro: true,
        export_macro_name: "export_tool",
        default_bindings_module: "lockgate_sdk::tool",
    });
    pub use export_tool as export;
    pub use exports::lockgate::agent::tools::{Guest, ToolOutput};
    pub use lockgate::agent::call_time;
    pub use lockgate::agent::types::{Block, Image, ToolSpec};
}

/// The `control` world: the `tool` world, and the host's decisions.
pub mod control {
    wit_bindgen::generate!({
        path: "wit/agent",
        inline: "package lockgate:sdk; world deciding { import lockgate:agent/decisions@0.1.0; }",
        world: "lockgate:sdk/deciding",
        generate_all,
    });
    pub use crate::tool::{Guest, ToolOutput, ToolSpec, export};
    pub use lockgate::agent::decisions;
}

/// The `provider` world.
pub mod provider {
    wit_bindgen::generate!({
        path: "wit/agent",
        world: "provider",
        with: { "lockgate:agent/types@0.1.0": crate::tool::lockgate::agent::types },
        pub_export_macro: true,
        export_macro_name: "export_provider",
        default_bindings_module: "lockgate_sdk::provider",
    });
    pub use export_provider as export;
    pub use exports::lockgate::agent::model::*;
    pub use lockgate::agent::notes;
    pub use lockgate::agent::progress::streamed;
}

/// Running interpreters, `.wasm` files and granted native commands.
pub mod programs {
    wit_bindgen::generate!({
        path: "wit",
        inline: "
            package lockgate:runner;
            world running {
                import lockgate:plugin/subprocesses@0.1.0;
                import lockgate:plugin/native-programs@0.1.0;
            }
        ",
        world: "lockgate:runner/running",
        generate_all,
    });
    pub use lockgate::plugin::programs::*;
    pub use lockgate::plugin::{native_programs, subprocesses};
}

/// Files' permission bits.
pub mod modes {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package lockgate:moder; world moding { import lockgate:plugin/modes@0.1.0; }",
        world: "lockgate:moder/moding",
        generate_all,
    });
    pub use lockgate::plugin::modes::*;
}

/// Ending as a fault, when no true answer can be given.
pub mod gaps {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package lockgate:stopper; world stopping { import lockgate:plugin/gaps@0.1.0; }",
        world: "lockgate:stopper/stopping",
        generate_all,
    });
    pub use lockgate::plugin::gaps::*;
}

/// Ends the guest with `code`. `std::process::exit` would turn every failing code into 1.
pub fn exit(code: u8) -> ! {
    // A failed flush has nobody left to tell.
    let _ = std::io::Write::flush(&mut std::io::stdout());
    wasip2::cli::exit::exit_with_code(code);
    unreachable!("the host ends the guest")
}

//! The code that wasmtime generates from `wit/`.

wasmtime::component::bindgen!({
    path: ["wit", "wit/agent"],
    inline: "
        package lockgate:host;
        world every-plugin {
            include lockgate:plugin/gate@0.1.0;
            include lockgate:agent/control@0.1.0;
            include lockgate:agent/provider@0.1.0;
            import lockgate:agent/call-time@0.1.0;
            import lockgate:plugin/gaps@0.1.0;
            import lockgate:plugin/modes@0.1.0;
            import lockgate:plugin/native-programs@0.1.0;
            import lockgate:plugin/programs@0.1.0;
            import lockgate:plugin/subprocesses@0.1.0;
        }
    ",
    world: "lockgate:host/every-plugin",
    imports: {
        "lockgate:agent/decisions": async | trappable,
        "lockgate:plugin/gaps": trappable,
        "lockgate:plugin/modes": trappable,
        "lockgate:plugin/programs": async | trappable,
        "lockgate:plugin/subprocesses": async | trappable,
    },
    exports: { default: async },
});

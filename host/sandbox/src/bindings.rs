//! The code that wasmtime generates from `wit/`.

wasmtime::component::bindgen!({
    path: "wit",
    inline: "
        package lockgate:host;
        world every-plugin {
            include lockgate:plugin/gate@0.1.0;
            include lockgate:plugin/control@0.1.0;
            include lockgate:plugin/provider@0.1.0;
            import lockgate:plugin/gaps@0.1.0;
            import lockgate:plugin/modes@0.1.0;
            import lockgate:plugin/programs@0.1.0;
        }
    ",
    world: "lockgate:host/every-plugin",
    imports: {
        "lockgate:plugin/decisions": async | trappable,
        "lockgate:plugin/gaps": trappable,
        "lockgate:plugin/modes": trappable,
        "lockgate:plugin/programs": async | trappable,
    },
    exports: { default: async },
});

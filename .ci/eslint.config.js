import js from "@eslint/js";
import globals from "globals";

// The engine has a worker's globals, and none of Node's.
export default [js.configs.recommended, { languageOptions: { globals: globals.worker } }];

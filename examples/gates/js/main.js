// A gate: each path that the output cites in backticks must exist in $PWD.

import { exists, list, read, variable } from "./slots.js";

// Like src/main.js: relative, with a slash, and in plain characters.
const PATH = /^[\w.-]+\/[\w./-]*$/;

/** @type {typeof import("lockgate:plugin/judgement@0.1.0")} */
export const judgement = {
  // An exception is a fault, and never a verdict.
  judge(output) {
    const pwd = variable("PWD");
    if (list(pwd).length === 0) {
      return { tag: "blocked", val: "$PWD is empty. Share a directory with --in." };
    }
    const missing = read(output)
      .split("`")
      .filter((span, index) => index % 2 === 1 && PATH.test(span) && !exists(`${pwd}/${span}`))
      .map((path) => `\`${path}\` does not exist. Correct it or take it out.\n`);
    return missing.length === 0 ? { tag: "pass" } : { tag: "reject", val: missing.join("") };
  },
};

// A program stage: counts the words in the files of $INPUT, and writes that to $OUTPUT.

import { exitWithCode } from "wasi:cli/exit@0.2.12";
import { list, read, variable, write } from "./slots.js";

const BLOCKED = 75;
const FAULT = 126;

function main() {
  const input = variable("INPUT");
  const words = list(input).flatMap((name) => read(`${input}/${name}`).match(/\S+/g) ?? []);
  if (words.length === 0) {
    console.log("The input has no words.");
    exitWithCode(BLOCKED);
  }
  write(variable("OUTPUT"), `words: ${words.length}\n`);
}

export const run = {
  run() {
    try {
      main();
    } catch (error) {
      // Left alone, it would be exit code 1, with no message.
      console.error(String(error));
      exitWithCode(FAULT);
    }
  },
};

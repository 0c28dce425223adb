// A tool that counts the words of a text. Change it to do your own work.
// wit/agent/tool.wit has the types.

/** @import { ToolOutput, ToolSpec } from "lockgate:agent/tools@0.1.0" */

export const tools = {
  /** @returns {ToolSpec[]} */
  describe() {
    const properties = { text: { type: "string", description: "The text to count." } };
    const parameters = JSON.stringify({ type: "object", properties, required: ["text"] });
    const description = "Counts the words of a text.";
    return [{ name: "count_words", description, parameters, writes: false }];
  },

  /**
   * A string that is thrown is shown to the model, which can then try again.
   * @param {string} name
   * @param {string} json The arguments.
   * @returns {ToolOutput}
   */
  call(name, json) {
    const { text } = JSON.parse(json);
    if (typeof text !== "string") throw `${name} needs a \`text\`.`;
    const count = text.split(/\s+/).filter(Boolean).length;
    return { content: [{ tag: "text", val: String(count) }], failed: false };
  },
};

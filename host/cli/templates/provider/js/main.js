// A provider for the core of the Chat Completions API. Change it to speak your server's.
// The host keeps the conversation, adds the key and retries; wit/agent/provider.wit has the types.

/** @import { Block, FailureKind, Message, Part, Reply, Request } from "lockgate:agent/model@0.1.0" */
/** @typedef {{ id: string, function: { name: string, arguments: string } }} Call */

export const model = {
  /**
   * @param {Request} request
   * @returns {Promise<Reply>}
   */
  async turn(request) {
    const tools = request.tools.map(({ name, description, parameters }) => ({
      type: "function",
      function: { name, description, parameters: JSON.parse(parameters) },
    }));
    const text = await post(`${request.baseUrl.replace(/\/$/, "")}/chat/completions`, {
      model: request.model,
      messages: [{ role: "system", content: request.system }, ...request.messages.flatMap(encode)],
      tools: tools.length > 0 ? tools : undefined,
      tool_choice: tools.length > 0 ? request.toolChoice : undefined,
      max_tokens: request.maxOutputTokens,
      ...JSON.parse(request.options),
    });
    try {
      return decode(text);
    } catch (error) {
      throw failure({ tag: "other" }, `${error}, in the reply ${text}`);
    }
  },
};

/**
 * @param {string} url
 * @param {object} body
 */
async function post(url, body) {
  let response, text;
  try {
    const headers = { "content-type": "application/json" };
    response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
    text = await response.text();
  } catch (error) {
    throw failure({ tag: "retryable" }, String(error));
  }
  if (response.ok) return text;
  const message = `HTTP ${response.status}: ${text}`;
  if (response.status === 429) throw failure({ tag: "rate-limited" }, message);
  if (response.status >= 500) throw failure({ tag: "retryable" }, message);
  if ([401, 403].includes(response.status)) throw failure({ tag: "auth" }, message);
  if (/context[ _](length|size|window)/i.test(text)) {
    throw failure({ tag: "context-overflow", val: undefined }, message);
  }
  throw failure({ tag: "other" }, message);
}

/**
 * The bindings return an error's `payload` to the host. Any other error is a trap.
 * @param {FailureKind} kind
 * @param {string} message
 */
function failure(kind, message) {
  return Object.assign(new Error(message), { payload: { kind, message } });
}

/** @param {Block[]} blocks */
function textOf(blocks) {
  const texts = blocks.map(({ tag, val }) => {
    if (tag === "image") throw failure({ tag: "images-unsupported" }, "it sends only text");
    return val;
  });
  return texts.join("\n\n");
}

/**
 * @param {Message} message
 * @returns {object[]}
 */
function encode({ tag, val }) {
  if (tag === "user") return [{ role: "user", content: textOf(val) }];
  if (tag === "tool-results") {
    return val.map((it) => ({
      role: "tool",
      tool_call_id: it.callId,
      content: textOf(it.content),
    }));
  }
  let content = "";
  const calls = [];
  for (const { content: part } of val) {
    if (part.tag === "text") content += part.val;
    if (part.tag === "tool-call") {
      const { id, ...call } = part.val;
      calls.push({ id, type: "function", function: call });
    }
  }
  return [{ role: "assistant", content, tool_calls: calls.length > 0 ? calls : undefined }];
}

/**
 * @param {string} text
 * @returns {Reply}
 */
function decode(text) {
  const { choices, usage } = JSON.parse(text);
  const { message, finish_reason: finish } = choices[0];
  /** @type {Part[]} */
  const parts = message.content ? [{ content: { tag: "text", val: message.content } }] : [];
  for (const call of /** @type {Call[]} */ (message.tool_calls ?? [])) {
    parts.push({ content: { tag: "tool-call", val: { id: call.id ?? "", ...call.function } } });
  }
  return {
    parts,
    finish: finish === "length" ? "cut-off" : "complete",
    usage: usage && {
      input: BigInt(usage.prompt_tokens),
      output: BigInt(usage.completion_tokens),
      cacheRead: BigInt(0),
      cacheWrite: BigInt(0),
    },
  };
}

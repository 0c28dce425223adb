// The slots' variables and files. The engine has no `node:fs`, so this calls WASI itself.

import { getEnvironment } from "wasi:cli/environment@0.2.12";
import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

const CHUNK_BYTES = BigInt(65536);

/** @type {ReturnType<typeof getDirectories> | undefined} The build has no slots, so ask later. */
let slots;

/** @param {string} name */
export function variable(name) {
  const found = getEnvironment().find(([key]) => key === name);
  if (!found) throw new Error(`$${name} is not set`);
  return found[1];
}

/**
 * @param {string} path An absolute path in a slot.
 * @param {import("wasi:filesystem/types@0.2.12").OpenFlags} how
 */
function open(path, how = {}) {
  slots ??= getDirectories();
  const slot = slots.find(([, at]) => `${path}/`.startsWith(`${at}/`));
  if (!slot) throw new Error(`${path} is in no slot`);
  const [folder, at] = slot;
  const access = how.create ? { write: true } : { read: true };
  return folder.openAt({ symlinkFollow: true }, `.${path.slice(at.length)}`, how, access);
}

/**
 * Closes `handle` after `work`, since a guest may hold only so many.
 * @template {Disposable} Handle, Result
 * @param {Handle} handle
 * @param {(handle: Handle) => Result} work
 */
function closing(handle, work) {
  try {
    return work(handle);
  } finally {
    handle[Symbol.dispose]();
  }
}

/** @param {string} path */
export function exists(path) {
  try {
    return closing(open(path), () => true);
  } catch {
    return false;
  }
}

/** @param {string} path */
export function list(path) {
  const listing = closing(open(path, { directory: true }), (folder) => folder.readDirectory());
  return closing(listing, () => {
    const names = [];
    for (let entry; (entry = listing.readDirectoryEntry());) names.push(entry.name);
    return names.sort();
  });
}

/** @param {string} path */
export function read(path) {
  return closing(open(path), (file) => {
    const decoder = new TextDecoder();
    let text = "";
    for (let offset = BigInt(0); ;) {
      const [bytes] = file.read(CHUNK_BYTES, offset);
      if (bytes.length === 0) return text + decoder.decode();
      text += decoder.decode(bytes, { stream: true });
      offset += BigInt(bytes.length);
    }
  });
}

/**
 * @param {string} path
 * @param {string} text
 */
export function write(path, text) {
  const bytes = new TextEncoder().encode(text);
  closing(open(path, { create: true, truncate: true }), (file) => {
    for (let offset = BigInt(0); offset < bytes.length;) {
      offset += file.write(bytes.subarray(Number(offset), Number(offset + CHUNK_BYTES)), offset);
    }
  });
}

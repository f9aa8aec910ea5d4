// Calls to the server. Each view has an Api of its own, whose calls end when the view is left.

import { h } from "./dom.js";
import { askForKey, storedKey } from "./key.js";
import { query } from "./routes.js";

const LARGEST_PAGE = 1000;
const DOWNLOAD_MILLISECONDS = 60_000; // A browser may read a saved file well after the click.

/** A refusal, with the server's explanation. Status 0: the server was not reached. */
class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** A file with its options. Lists travel as JSON. */
export function formOf(file, options) {
  const form = new FormData();
  form.set("file", file);
  for (const [name, value] of Object.entries(options)) {
    if (value != null) form.set(name, Array.isArray(value) ? JSON.stringify(value) : value);
  }
  return form;
}

/** A series' id may be an integer too long for JavaScript, and then stays text. */
function fromJson(text) {
  return JSON.parse(text, (_, value, { source = "" } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? source : value,
  );
}

const parsed = async (reply) => fromJson(await reply.text());

export class Api {
  constructor(signal) {
    this.signal = signal;
  }

  async get(path, params) {
    return parsed(await this.#send(path + query(params)));
  }

  /** Like `get`, but null for what does not exist. */
  async find(path, params) {
    try {
      return await this.get(path, params);
    } catch (error) {
      if (error.status === 404) return null;
      throw error;
    }
  }

  /** The items of every page of a list. */
  async all(path, params) {
    const items = [];
    let cursor = null;
    do {
      const page = await this.get(path, { ...params, limit: LARGEST_PAGE, cursor });
      items.push(...page.items);
      cursor = page.next_cursor;
    } while (cursor != null);
    return items;
  }

  async post(path, body = {}) {
    return parsed(await this.#send(path, body));
  }

  async put(path, body) {
    return parsed(await this.#send(path, body, "PUT"));
  }

  /** The reply, or null if it has no content. */
  async delete(path, params) {
    const reply = await this.#send(path + query(params), undefined, "DELETE");
    return reply.status === 204 ? null : parsed(reply);
  }

  /** Save a reply as a file, and give its notices. A plain link could not carry the key. */
  async download(filename, path, params, body) {
    const reply = await this.#send(path + query(params), body);
    const href = URL.createObjectURL(await reply.blob());
    h("a", { href, download: filename }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MILLISECONDS);
    return fromJson(reply.headers.get("Quorumcast-Notices") ?? "[]");
  }

  async #send(path, body, method = body ? "POST" : "GET") {
    const attempt = () => this.#fetch(path, body, method);
    let reply = await attempt();
    while (reply.status === 401 && (await askForKey())) reply = await attempt();
    if (reply.ok) return reply;
    const problem = await reply.json().catch(() => ({}));
    throw new ApiError(reply.status, problem.detail ?? `the server answered ${reply.status}`);
  }

  async #fetch(path, body, method) {
    const headers = storedKey() ? { Authorization: `Bearer ${storedKey()}` } : {};
    const request = { method, headers, body, signal: this.signal };
    const isUpload = body instanceof FormData;
    if (body && !isUpload) {
      headers["Content-Type"] = "application/json";
      request.body = JSON.stringify(body);
    }
    try {
      return await fetch(`v1/${path}`, request);
    } catch {
      this.signal.throwIfAborted();
      const or = isUpload ? ", or the file is too large or was changed after you chose it" : "";
      throw new ApiError(0, `the server cannot be reached${or}`);
    }
  }
}

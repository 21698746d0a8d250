// Sends bytes to /v1/uploads (tus 1.0), and after a failure goes on from where the service says that it is.

import { Problem, request } from "./api.js";

const PATCH_BYTES = 4 * 2 ** 20;
const PAUSES_S = [0.5, 1, 2, 4, 8, 15, 15, 15];
const PASSING = [0, 408, 409, 502, 503, 504];

const tus = (method, path, headers, options) => request(method, path, { headers: { "Tus-Resumable": "1.0.0", ...headers }, ...options });
const base64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));

/** If the upload is gone, the next attempt begins it anew. */
function asConflict(problem) {
  throw problem.status === 404 ? new Problem(409) : problem;
}

export class Transfer {
  address = null;
  offset = 0; // what the service has stored
  size = 0;
  parts = []; // { start, blob }. A request ends only where a part does
  finished = false;
  #length = null; // as the service knows it
  #described = ""; // likewise
  #queue = Promise.resolve();
  #inStep = false;

  constructor(metadata = {}) {
    this.metadata = metadata;
  }

  static of(file) {
    const transfer = new Transfer();
    for (let at = 0; at < file.size; at += PATCH_BYTES) transfer.add(file.slice(at, at + PATCH_BYTES));
    return transfer;
  }

  add(blob, start = this.size) {
    this.parts.push({ start, blob });
    this.size = Math.max(this.size, start + blob.size);
  }

  /** One attempt at sending all that has been added. With `last`, nothing more will be. */
  send(last = false, onProgress = null) {
    return this.#inTurn(() => this.#send(last, onProgress));
  }

  /** Sends the rest, and tries again for as long as it gets further. `onWaiting` is told when it does not. */
  async finish(onProgress, onWaiting) {
    for (let failures = 0; !this.finished; failures++) {
      const before = this.offset;
      try {
        await this.send(true, onProgress);
      } catch (problem) {
        if (this.offset > before) failures = 0;
        if (!PASSING.includes(problem.status) || failures === PAUSES_S.length) throw problem;
        onWaiting();
        await new Promise((resolve) => setTimeout(resolve, 1000 * PAUSES_S[failures]));
      }
    }
  }

  /** The service may no longer have it. */
  doubt() {
    this.finished = this.#inStep = false;
  }

  remove() {
    return this.#inTurn(async () => this.address && tus("DELETE", this.address));
  }

  #inTurn(step) {
    return (this.#queue = this.#queue.then(step, step));
  }

  async #send(last, onProgress) {
    if (this.address && !this.#inStep) await this.#locate();
    this.#inStep = false;
    if (!this.address) await this.#create(last);
    const header = this.#header();
    if (header !== this.#described) await tus("PUT", `${this.address}/metadata`, { "Upload-Metadata": header }).catch(asConflict);
    this.#described = header;
    while (this.offset < this.size) {
      const due = this.parts.filter(({ start, blob }) => start + blob.size > this.offset && start < this.offset + PATCH_BYTES);
      const body = new Blob(due.map(({ blob }) => blob)).slice(this.offset - due[0].start);
      await this.#patch({}, { body, onProgress: (sent) => onProgress?.(this.offset + sent) });
    }
    if (last && this.#length === null) await this.#patch({ "Upload-Length": this.size });
    this.#inStep = true;
    this.finished = last;
  }

  #header() {
    return Object.entries(this.metadata).map(([key, value]) => `${key} ${base64(value)}`).join();
  }

  async #create(last) {
    if (this.parts[0]?.start !== 0 && this.size) throw new Problem("upload_gone");
    this.#described = this.#header();
    const length = last ? { "Upload-Length": this.size } : { "Upload-Defer-Length": 1 };
    this.address = (await tus("POST", "/v1/uploads", { ...length, "Upload-Metadata": this.#described })).getResponseHeader("Location");
    [this.offset, this.#length] = [0, last ? this.size : null];
  }

  /** One that has expired, or that another device has closed too early, is begun anew. */
  async #locate() {
    try {
      const answer = await tus("HEAD", this.address);
      const [offset, length] = ["Upload-Offset", "Upload-Length"].map((name) => answer.getResponseHeader(name));
      [this.offset, this.#length] = [Number(offset), length && Number(length)];
      this.size = Math.max(this.size, this.offset);
      if (length && this.#length !== this.size) this.address = null;
    } catch (problem) {
      if (problem.status !== 404) throw problem;
      this.address = null;
    }
  }

  async #patch(headers, options) {
    const usual = { "Content-Type": "application/offset+octet-stream", "Upload-Offset": this.offset };
    const answer = await tus("PATCH", this.address, { ...usual, ...headers }, options).catch(asConflict);
    this.offset = Number(answer.getResponseHeader("Upload-Offset"));
  }
}

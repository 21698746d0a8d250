// A take is a recording from the microphone. It goes to the service as it is made, and can be had back after a crash.

import { call } from "./api.js";
import { Transfer } from "./tus.js";

const RETRY_MS = 3000;
const LOCK_WAIT_MS = 1500; // a page that was just reloaded may still hold its lock

const ignore = () => null;

export class Take extends Transfer {
  #outbox;
  #release = ignore;
  #kept = Promise.resolve(true);
  #sending = false;
  #over = false;

  /** Is told of each attempt: its problem if it failed, and whether the outbox has what was not sent. */
  onAttempt = ignore;

  constructor(outbox, metadata) {
    super(metadata);
    this.#outbox = outbox;
  }

  /** So that no other tab offers it. */
  hold() {
    navigator.locks?.request(this.metadata.take, () => new Promise((resolve) => (this.#release = resolve)));
    return this;
  }

  append(blob) {
    const start = this.size;
    this.#kept = this.#kept.then(() => this.#outbox.put(this.metadata, start, blob)).then(() => true, () => false);
    this.add(blob);
    this.#keepSending();
  }

  /** It has become a screening, or is not wanted. */
  async close() {
    this.#over = true;
    await this.#kept;
    await this.#outbox.drop(this.metadata.take).catch(ignore);
    this.#release();
  }

  async #keepSending() {
    if (this.#sending) return;
    this.#sending = true;
    while (!this.#over && this.offset < this.size) {
      const problem = await this.send().catch((failure) => failure);
      const [offset, kept] = [this.offset, await this.#kept];
      this.onAttempt(problem, kept);
      if (problem) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      else await this.#outbox.drop(this.metadata.take, offset).catch(ignore);
    }
    this.#sending = false;
  }
}

const isFree = (id) => navigator.locks?.request(id, { signal: AbortSignal.timeout(LOCK_WAIT_MS) }, () => true).catch(() => false) ?? true;

/** The user's takes that no open page has. What the outbox holds of them is sent first. */
export async function lostTakes(outbox) {
  const [uploads, parts] = await Promise.all([call("GET", "/v1/uploads"), outbox.parts().catch(() => [])]);
  const takes = new Map();
  const takeOf = (metadata) => takes.get(metadata.take) ?? takes.set(metadata.take, new Take(outbox, metadata)).get(metadata.take);
  for (const { id, metadata, offset } of uploads.filter((each) => each.metadata.take).sort((a, b) => a.offset - b.offset)) {
    Object.assign(takeOf(metadata), { address: `/v1/uploads/${id}`, offset, size: offset });
  }
  for (const { metadata, start, blob } of parts) if (start <= takeOf(metadata).size) takeOf(metadata).add(blob, start);
  const restore = async (take) => {
    if (!(await isFree(take.metadata.take))) return [];
    try {
      if (take.offset < take.size) await take.send();
      await outbox.drop(take.metadata.take).catch(ignore); // all is sent, or its beginning is gone for good
    } catch {
      // It stays in the outbox, and is sent when it is used.
    }
    return take.size ? [take] : [];
  };
  return (await Promise.all([...takes.values()].map(restore))).flat();
}

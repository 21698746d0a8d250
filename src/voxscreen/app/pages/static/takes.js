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
  #isDue = false;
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
    this.add(blob);
    this.#keep(() => this.#outbox.put(this.metadata, start, blob));
  }

  /** What it is offered back under: `patient_ref`, and `stopped` once it is whole. */
  describe(changes) {
    Object.assign(this.metadata, changes);
    this.#keep(() => this.#outbox.describe(this.metadata));
  }

  /** It has become a screening, or is not wanted. */
  async close() {
    this.#over = true;
    await this.#kept;
    await this.#outbox.drop(this.metadata.take).catch(ignore);
    this.#release();
  }

  async #keep(store) {
    if (this.#over) return;
    this.#kept = this.#kept.then(store).then(() => true, () => false);
    this.#isDue = true;
    if (this.#sending) return;
    this.#sending = true;
    while (this.#isDue && !this.#over) {
      this.#isDue = false;
      const problem = await this.send().catch((failure) => failure);
      const [offset, kept] = [this.offset, await this.#kept];
      this.onAttempt(problem, kept);
      this.#isDue ||= Boolean(problem);
      if (problem) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      else await this.#outbox.drop(this.metadata.take, offset).catch(ignore);
    }
    this.#sending = false;
  }
}

const isFree = (id) => navigator.locks?.request(id, { signal: AbortSignal.timeout(LOCK_WAIT_MS) }, () => true).catch(() => false) ?? true;

/**
 * The user's takes that no open page has, oldest first. What the outbox holds of them is sent first. Each has `isLocal`
 * if it was made in this browser. `onLoss` is told of an end whose beginning the service no longer has.
 */
export async function lostTakes(outbox, onLoss) {
  const [uploads, parts] = await Promise.all([call("GET", "/v1/uploads"), outbox.parts().catch(() => [])]);
  const takes = new Map();
  const takeOf = (metadata) => takes.get(metadata.take) ?? takes.set(metadata.take, new Take(outbox, metadata)).get(metadata.take);
  for (const { id, metadata, offset, written_at } of uploads.filter((each) => each.metadata.take).sort((a, b) => a.offset - b.offset)) {
    Object.assign(takeOf(metadata), { address: `/v1/uploads/${id}`, offset, size: offset, written_at });
  }
  for (const { metadata, start, blob } of parts) {
    const take = Object.assign(takeOf(metadata), { metadata, isLocal: true });
    if (blob.size && start <= take.size) take.add(blob, start);
    else if (blob.size) take.hasLoss = true;
  }
  const restore = async (take) => {
    if (!(await isFree(take.metadata.take))) return [];
    if (take.hasLoss) onLoss();
    if (!take.size) await take.close();
    else if (take.isLocal) await take.send().then(() => outbox.drop(take.metadata.take, take.offset)).catch(ignore); // or when it is used
    return take.size ? [take] : [];
  };
  const found = (await Promise.all([...takes.values()].map(restore))).flat();
  return found.sort((a, b) => a.metadata.started.localeCompare(b.metadata.started));
}

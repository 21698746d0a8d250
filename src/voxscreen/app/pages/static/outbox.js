// Holds what the service has not yet received, in IndexedDB. It is encrypted with a key that the service puts in the
// user's page, and that the browser stores nowhere.

const KEPT_MS = 31 * 24 * 3600 * 1000; // for a user who never comes back to this browser

const settled = (request) => new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));

async function inStore(act) {
  const opening = indexedDB.open("voxscreen", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore("outbox", { keyPath: ["take", "start"] });
  const database = await settled(opening);
  const transaction = database.transaction("outbox", "readwrite", { durability: "strict" });
  const request = act(transaction.objectStore("outbox"));
  database.close(); // once the transaction has ended
  await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
  return request.result;
}

export class Outbox {
  #hex;

  constructor(hex) {
    this.#hex = hex;
  }

  async put(metadata, start, blob) {
    const [about, audio] = await Promise.all([new Blob([JSON.stringify(metadata)]), blob].map((each) => this.#seal(each)));
    await inStore((store) => store.put({ take: metadata.take, start, at: Date.now(), about, audio }));
  }

  /** An empty part after all others, which stays until the take is dropped as a whole. */
  describe(metadata) {
    return this.put(metadata, Number.MAX_SAFE_INTEGER, new Blob());
  }

  /** Drops the parts that start before `offset`. */
  drop(take, offset = Infinity) {
    return inStore((store) => store.delete(IDBKeyRange.bound([take, -1], [take, offset], false, true)));
  }

  /** This user's parts, in order: { metadata, start, blob }. */
  async parts() {
    const own = [];
    for (const { take, start, at, about, audio } of await inStore((store) => store.getAll())) {
      try {
        own.push({ metadata: JSON.parse(await (await this.#open(about)).text()), start, blob: await this.#open(audio) });
      } catch {
        if (Date.now() - at > KEPT_MS) await this.drop(take);
      }
    }
    return own;
  }

  #key() {
    const bytes = Uint8Array.from(this.#hex.match(/../g), (pair) => parseInt(pair, 16));
    return crypto.subtle.importKey("raw", bytes, "AES-GCM", false, ["encrypt", "decrypt"]);
  }

  async #seal(blob) {
    const iv = crypto.getRandomValues(new Uint8Array(12));
    return { iv, data: await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await this.#key(), await blob.arrayBuffer()) };
  }

  async #open({ iv, data }) {
    return new Blob([await crypto.subtle.decrypt({ name: "AES-GCM", iv }, await this.#key(), data)]);
  }
}

// Collects recordings from files and the microphone, and keeps them until the service has accepted them.

import { Problem, call, onSubmit, proceed, report } from "./api.js";
import { dayIfEarlier, offer } from "./offers.js";
import { Outbox } from "./outbox.js";
import { isRecording, setUpRecorder } from "./recorder.js";
import { checkedReference } from "./references.js";
import { Take, lostTakes } from "./takes.js";
import { Transfer } from "./tus.js";

const KEEP_SESSION_MS = 60_000;

let form;
let files = []; // each is { name, size, transfer }, with its `blob` if this page has it, and a `url` if it is a take
let live = null; // the take that is being recorded
let lost = []; // takes of an earlier page
let idempotencyKey = null; // the same until the upload changes, so that trying again cannot make a second screening

const find = (selector) => form.querySelector(selector);
const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const language = () => document.documentElement.lang;
const megabytes = (bytes) => (bytes / 1e6).toLocaleString(language(), { style: "unit", unit: "megabyte", maximumSignificantDigits: 2 });
// Only an interview's form has a key. A sample of a voice can be recorded again, and goes up in one request.
const outbox = () => form.dataset.key && new Outbox(form.dataset.key);

function notify(name) {
  for (const notice of form.querySelectorAll("[data-notice]")) notice.hidden = notice.dataset.notice !== name;
}

async function discard(transfer) {
  await transfer.close?.();
  await transfer.remove().catch(() => null); // it expires anyway
}

function setFiles(changed) {
  const kept = find("[data-pick]").multiple ? changed : changed.slice(-1);
  const dropped = files.filter((file) => !kept.includes(file));
  if (dropped.some((file) => file.url) && !confirm(find(".files").dataset.discard)) return;
  for (const { transfer, filled = [] } of dropped) {
    discard(transfer);
    for (const [field, value] of kept.length ? [] : filled) if (form.elements[field].value === value) form.elements[field].value = "";
  }
  files = kept;
  idempotencyKey = null;
  notify(null);
  show();
}

function show() {
  find(".files").replaceChildren(...files.map(row));
  form.toggleAttribute("data-holding", files.length > 0 || isRecording());
  find("[data-lost] ul")?.replaceChildren(...lost.map((take) => offer(take, { adopt, forget })));
  find("[data-lost]")?.toggleAttribute("hidden", !lost.length);
}

function row(file, index) {
  const item = find("[data-file]").content.cloneNode(true);
  const part = (selector) => item.querySelector(selector);
  const edit = (changed) => () => {
    if (form.ariaBusy) return;
    setFiles(changed);
    find("[data-pick]").focus();
  };
  part("[data-name]").textContent = file.name;
  part("[data-size]").textContent = megabytes(file.size);
  if (file.url) Object.assign(part("a"), { href: file.url, download: "recording", hidden: false });
  part("[data-remove]").onclick = edit(files.filter((other) => other !== file));
  part("[data-earlier]").hidden = index === 0;
  if (index) part("[data-earlier]").onclick = edit(files.toSpliced(index - 1, 2, file, files[index - 1]));
  return item;
}

/** `take` is one of the `lost`. */
function adopt(take, name) {
  const [{ started, patient_ref }, { elements }] = [take.metadata, form];
  if (patient_ref && elements.patient_ref.value && elements.patient_ref.value !== patient_ref && !confirm(find("[data-lost]").dataset.otherPatient)) return;
  const filled = Object.entries({ patient_ref, recorded_at: dayIfEarlier(new Date(started)) }).filter(([field, value]) => value && !elements[field].value);
  for (const [field, value] of filled) elements[field].value = value;
  lost = lost.filter((other) => other !== take);
  setFiles([...files, { name, size: take.size, transfer: take.hold(), url: take.address, filled }]);
}

async function forget(take) {
  if (!confirm(find(".files").dataset.discard)) return;
  lost = lost.filter((other) => other !== take);
  await discard(take);
  show();
}

const fileOf = (blob, name = blob.name) => ({ name, blob, size: blob.size, transfer: Transfer.of(blob) });

function addFiles(chosen) {
  if (form.ariaBusy) return;
  const added = [...chosen].map((blob) => fileOf(blob));
  setFiles([...files, ...added.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }))]);
}

function beginTake() {
  const metadata = { take: randomId(), started: new Date().toISOString(), patient_ref: form.elements.patient_ref?.value ?? "" };
  const [take, blobs] = [outbox() ? new Take(outbox(), metadata).hold() : null, []];
  if (take) {
    let shown;
    live = take;
    take.describe({});
    take.onAttempt = (problem, isKept) => {
      if (form.ariaBusy) return;
      notify(problem && (isKept ? "unsent" : "unsaved"));
      const refusal = problem?.status ? problem : null;
      if (refusal?.status !== shown?.status) report(find("[data-recorder]"), (shown = refusal));
    };
  }
  const keeper = setInterval(() => call("GET", "/v1/session").catch(() => null), KEEP_SESSION_MS); // also in a pause
  form.dataset.holding = "";
  notify(null);
  return {
    append(blob) {
      blobs.push(blob);
      take?.append(blob);
    },
    end(name) {
      clearInterval(keeper);
      take?.describe({ stopped: new Date().toISOString() });
      live = null;
      const blob = new Blob(blobs, { type: blobs[0]?.type });
      setFiles([...files, { ...fileOf(blob, name), url: URL.createObjectURL(blob), ...(take && { transfer: take }) }]);
    },
  };
}

async function sendResumably(body, showSent) {
  let before = 0;
  for (const { transfer, size } of files) {
    const onProgress = (sent) => {
      notify(null);
      showSent(before + sent);
    };
    await transfer.finish(onProgress, () => notify("waiting"));
    body.append("upload", transfer.address);
    showSent((before += size));
  }
}

async function upload(body) {
  if (isRecording()) return notify("still_recording");
  if (!files.length) return notify("nothing");
  if (body.has("patient_ref")) {
    const reference = await checkedReference(body.get("patient_ref")).catch((problem) => {
      notify("kept");
      throw problem;
    });
    if (reference === null) return;
    if (reference !== body.get("patient_ref")) idempotencyKey = null;
    body.set("patient_ref", (form.elements.patient_ref.value = reference));
  }
  const [progress, size] = [find("progress"), files.reduce((sum, file) => sum + file.size, 0)];
  const showSent = (bytes) => (progress.value = bytes / (size || 1));
  idempotencyKey ??= randomId();
  notify(null);
  Object.assign(progress, { value: 0, hidden: false });
  try {
    if (size > form.dataset.maxBytes) throw new Problem(413);
    if (outbox()) await sendResumably(body, showSent);
    else body.append("audio", files[0].blob, "audio"); // a file's own name often names somebody
    const answer = await call("POST", form.dataset.upload, { body, headers: { "Idempotency-Key": idempotencyKey } });
    await Promise.all(files.map(({ transfer }) => transfer.close?.()));
    files = [];
    delete form.dataset.holding;
    proceed(form, answer);
  } catch (problem) {
    progress.hidden = true;
    if (problem.cause === "upload_gone") for (const { transfer } of files) transfer.doubt();
    notify([413, 422, "upload_gone"].includes(problem.status) ? null : "kept"); // those would only be refused again
    throw problem;
  }
}

function setUp() {
  form = document.querySelector("[data-upload]");
  find("[data-pick]").onchange = ({ target }) => {
    addFiles(target.files);
    target.value = "";
  };
  find("[data-sample]")?.addEventListener("click", async ({ target }) => {
    if (form.ariaBusy) return;
    const response = await fetch("/sample");
    if (response.redirected) report(form, new Problem(401));
    else setFiles([fileOf(await response.blob(), target.dataset.sample)]);
  });
  form.addEventListener("input", ({ target }) => {
    idempotencyKey = null;
    if (target.name === "patient_ref") for (const take of [live, ...files.map(({ transfer }) => transfer)]) take?.describe?.({ patient_ref: target.value });
  });
  // The second half of a double click would undo the first, or hit the row that has moved up.
  form.addEventListener("click", (event) => event.detail > 1 && event.target.closest("[type=button]") && event.stopPropagation(), true);
  onSubmit(form, upload);
  setUpRecorder({ begin: beginTake, isBusy: () => form.ariaBusy });
  show();
}

// The whole page takes a drop: a near miss would otherwise open the file in place of the form.
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  if (event.target.name === "turns") return;
  event.preventDefault();
  addFiles(event.dataTransfer.files);
};
setUp();
addEventListener("translated", setUp);
if (outbox()) {
  lostTakes(outbox(), () => notify("end_lost"))
    .then((takes) => (lost = takes))
    .then(show, (problem) => report(form, problem));
}

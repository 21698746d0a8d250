// Collects recordings from files and the microphone, and keeps them until the service has accepted them.

import { Problem, call, onSubmit, proceed } from "./api.js";
import { record } from "./recorder.js";

const KEEP_SESSION_MS = 60_000;
const form = document.querySelector("[data-upload]");
const find = (selector) => form.querySelector(selector);
const [picker, recordButton, level] = ["[data-pick]", "[data-record]", ".level"].map(find);
const megabytes = new Intl.NumberFormat(document.documentElement.lang, { style: "unit", unit: "megabyte", maximumSignificantDigits: 2 });

let files = []; // each is { blob, name } and, if it exists nowhere else, a `url` to save it from
let recording = null;
let idempotencyKey = null; // the same until the upload changes, so that trying again cannot make a second screening

function notify(name) {
  for (const notice of form.querySelectorAll("[data-notice]")) notice.hidden = notice.dataset.notice !== name;
}

function setFiles(changed) {
  const kept = picker.multiple ? changed : changed.slice(-1);
  if (files.some((file) => file.url && !kept.includes(file)) && !confirm(find(".files").dataset.discard)) return;
  files = kept;
  idempotencyKey = null;
  find(".files").replaceChildren(...files.map(row));
  notify(null);
}

function row(file, index) {
  const item = find("template").content.cloneNode(true);
  const part = (selector) => item.querySelector(selector);
  const edit = (changed) => () => {
    if (form.ariaBusy) return;
    setFiles(changed);
    picker.focus();
  };
  part("[data-name]").textContent = file.name;
  part("[data-size]").textContent = megabytes.format(file.blob.size / 1e6);
  if (file.url) Object.assign(part("a"), { href: file.url, hidden: false });
  part("[data-remove]").onclick = edit(files.filter((other) => other !== file));
  part("[data-earlier]").hidden = index === 0;
  if (index) part("[data-earlier]").onclick = edit(files.toSpliced(index - 1, 2, file, files[index - 1]));
  return item;
}

function addFiles(chosen) {
  if (form.ariaBusy) return;
  const added = [...chosen].map((blob) => ({ blob, name: blob.name }));
  setFiles([...files, ...added.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }))]);
}

function showLevel(decibels, seconds) {
  find("meter").value = decibels;
  find("[role=timer]").textContent = `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

function showRecording(current) {
  recording = current;
  level.hidden = !current;
  recordButton.textContent = current ? recordButton.dataset.stop : recordButton.dataset.start;
  recordButton.classList.toggle("recording", Boolean(current));
}

async function recordOnce() {
  notify(null);
  try {
    showRecording(await record(showLevel));
  } catch {
    return notify(isSecureContext ? "no_microphone" : "insecure");
  }
  const keeper = setInterval(() => call("GET", "/v1/session").catch(() => null), KEEP_SESSION_MS);
  const blob = await recording.done;
  clearInterval(keeper);
  showRecording(null);
  const name = `${recordButton.dataset.name} (${find("[role=timer]").textContent})`;
  setFiles([...files, { blob, name, url: URL.createObjectURL(blob) }]);
}

async function upload(body) {
  if (recording) return notify("still_recording");
  if (!files.length) return notify("nothing");
  const progress = find("progress");
  for (const { blob } of files) body.append("audio", blob, "audio"); // a file's own name often names the patient
  idempotencyKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  notify(null);
  Object.assign(progress, { value: 0, hidden: false });
  try {
    if (files.reduce((sum, { blob }) => sum + blob.size, 0) > form.dataset.maxBytes) throw new Problem(413);
    const headers = { "Idempotency-Key": idempotencyKey };
    const answer = await call("POST", form.dataset.upload, { body, headers, onProgress: (done) => (progress.value = done) });
    files = [];
    proceed(form, answer);
  } catch (problem) {
    progress.hidden = true;
    if (problem.status !== 422) notify("kept"); // the same upload would only be refused again
    throw problem;
  }
}

let microphoneInUse = false; // from the click on, since asking for leave to record can take a while
recordButton.onclick = async (event) => {
  if (event.detail > 1) return; // the second half of a double click would undo the first
  if (microphoneInUse || form.ariaBusy) return recording?.stop();
  microphoneInUse = true;
  await recordOnce();
  microphoneInUse = false;
};
picker.onchange = () => {
  addFiles(picker.files);
  picker.value = "";
};
find("[data-sample]")?.addEventListener("click", async ({ target }) => {
  if (form.ariaBusy) return;
  const response = await fetch("/sample");
  if (response.redirected) location.reload();
  else setFiles([{ blob: await response.blob(), name: target.dataset.sample }]);
});
// The whole page takes a drop: a near miss would otherwise open the file in place of the form.
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  if (event.target.name === "turns") return;
  event.preventDefault();
  addFiles(event.dataTransfer.files);
};
form.addEventListener("input", () => (idempotencyKey = null));
addEventListener("beforeunload", (event) => {
  if (recording || files.length) event.preventDefault();
});
onSubmit(form, upload);

// The controls of the recorder.

import { microphones, openMicrophone } from "./microphone.js";

const PART_MS = 3000;
const REPEAT_MS = 600;
const NEVER_MS = 2 ** 31 - 1;

const find = (selector) => document.querySelector(`[data-recorder] ${selector}`);

let microphone = null;
let recorder = null;
let opening = false; // asking for leave to record can take a while
let [recordedMs, since] = [0, null];
let isAskedToStop = false;
let pressedAt = -Infinity;
let owner;

export const isRecording = () => Boolean(recorder);

function warn(flaw) {
  for (const notice of document.querySelectorAll("[data-flaw]")) notice.hidden = notice.dataset.flaw !== flaw;
}

function clock() {
  const seconds = (recordedMs + (since ? performance.now() - since : 0)) / 1000;
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

function showSound(decibels, flaw) {
  const isPaused = recorder?.state === "paused";
  find("meter").value = isPaused ? find("meter").min : decibels;
  find("[role=timer]").textContent = recorder ? clock() : "";
  warn(isPaused ? "paused" : flaw);
}

function show() {
  const label = (button, isOn) => (button.textContent = isOn ? button.dataset.on : button.dataset.off);
  label(find("[data-record]"), recorder);
  label(find("[data-pause]"), recorder?.state === "paused");
  label(find("[data-test]"), microphone);
  find("[data-record]").classList.toggle("recording", Boolean(recorder));
  find("[data-pause]").hidden = !recorder;
  find("[data-test]").hidden = find("select").disabled = Boolean(recorder);
  find(".level").hidden = !microphone;
}

/** Names the one in use, or else the one that was chosen last. */
async function showChoice() {
  const [select, devices] = [find("select"), await microphones()];
  const inUse = microphone?.track.getSettings().deviceId;
  if (microphone && !devices.some(({ deviceId }) => deviceId === inUse)) devices.push({ deviceId: inUse ?? "", label: microphone.track.label });
  const chosen = microphone ? (inUse ?? "") : localStorage.microphone;
  select.replaceChildren(...devices.map(({ label, deviceId }) => new Option(label, deviceId, deviceId === chosen, deviceId === chosen)));
  select.closest("label").hidden = !devices.length;
}

function close() {
  microphone?.close();
  microphone = null;
  warn(null);
  show();
}

async function open() {
  close();
  opening = true;
  try {
    microphone = await openMicrophone(find("select").value, showSound);
    microphone.track.onended = () => {
      if (recorder) return recorder.stop();
      close();
      warn("ended");
    };
  } catch {
    warn(isSecureContext ? "no_microphone" : "insecure");
  }
  opening = false;
  show();
  showChoice();
}

/** A tablet that sleeps stops recording, and the browser lets go of the lock whenever the page is hidden. */
function stayAwake(signal) {
  let lock;
  const take = () => document.hidden || (lock = navigator.wakeLock?.request().catch(() => null));
  document.addEventListener("visibilitychange", take, { signal });
  signal.onabort = async () => (await lock)?.release();
  take();
}

function record() {
  const [take, ending] = [owner.begin(), new AbortController()];
  isAskedToStop = false;
  recorder = new MediaRecorder(microphone.stream, { audioBitsPerSecond: 96000 });
  recorder.ondataavailable = ({ data }) => data.size && take.append(data);
  // With a time slice, Chromium ends each part in the middle of a frame, and a take that stops there is damaged.
  const flush = () => recorder.state === "inactive" || recorder.requestData();
  const timer = setInterval(flush, PART_MS);
  document.addEventListener("visibilitychange", flush, { signal: ending.signal }); // the last word of a page on iOS
  recorder.onstop = () => {
    clearInterval(timer);
    ending.abort();
    recorder = null;
    close();
    if (!isAskedToStop) warn("ended");
    take.end(`${find("[data-record]").dataset.name} (${clock()})`);
  };
  stayAwake(ending.signal);
  recorder.start(NEVER_MS);
  [recordedMs, since] = [0, performance.now()];
  show();
}

function pause() {
  if (since) {
    recorder.pause();
    [recordedMs, since] = [recordedMs + performance.now() - since, null];
  } else {
    recorder.resume();
    since = performance.now();
  }
  show();
}

/** `begin` gives what takes a new recording: `append(blob)`, and `end(name)`. Call this again for a new page. */
export function setUpRecorder(calls) {
  owner = calls;
  const onClick = (selector, act) => (find(selector).onclick = () => opening || owner.isBusy() || act());
  onClick("[data-record]", async () => {
    if (performance.now() - pressedAt < REPEAT_MS) return; // a key that was pressed twice
    [isAskedToStop, pressedAt] = [true, performance.now()];
    if (recorder) return recorder.stop();
    if (!microphone) await open();
    if (microphone) record();
  });
  onClick("[data-pause]", pause);
  onClick("[data-test]", () => (microphone ? close() : open()));
  find("select").onchange = ({ target }) => {
    localStorage.microphone = target.value;
    if (microphone) open();
  };
  if (navigator.mediaDevices) navigator.mediaDevices.ondevicechange = showChoice;
  show();
  showChoice();
}

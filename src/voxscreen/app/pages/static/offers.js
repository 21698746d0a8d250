// Shows a take that an earlier page left, so that its owner can tell whose it is.

const timeOf = (moment, options) => new Date(moment).toLocaleString(document.documentElement.lang, options);

export function dayIfEarlier(moment) {
  const day = (each) => new Date(each - 60_000 * each.getTimezoneOffset()).toISOString().slice(0, 10);
  return day(moment) === day(new Date()) ? "" : day(moment);
}

/** A take has no index, so a browser can seek in it only when it has all of it, and has been to its end. */
async function load(audio, address) {
  audio.src = URL.createObjectURL(await (await fetch(address)).blob());
  await new Promise((resolve) => (audio.onloadedmetadata = resolve));
  audio.currentTime = Number.MAX_SAFE_INTEGER;
  await new Promise((resolve) => (audio.onseeked = resolve));
  audio.currentTime = 0;
  audio.play();
}

export function offer(take, { adopt, forget }) {
  const item = document.querySelector("[data-offer]").content.cloneNode(true);
  const [audio, listen, elsewhere, label, use, remove] = ["audio", "[data-listen]", "[data-elsewhere]", "[data-name]", "[data-use]", "[data-remove]"].map((name) => item.querySelector(name));
  const { started, stopped = take.written_at, patient_ref } = take.metadata;
  const times = [timeOf(started, { dateStyle: "medium", timeStyle: "medium" }), stopped && timeOf(stopped, { timeStyle: "medium" })];
  const name = (label.textContent = [times.filter(Boolean).join(" – "), patient_ref].filter(Boolean).join(" · "));
  elsewhere.hidden = Boolean(take.isLocal || take.metadata.stopped);
  listen.hidden = !take.address;
  listen.onclick = () => {
    [listen.hidden, audio.hidden] = [true, false];
    load(audio, take.address);
  };
  const unlessDoubted = (act) => () => use.form.ariaBusy || !(elsewhere.hidden || confirm(elsewhere.textContent)) || act(take, name);
  [use.onclick, remove.onclick] = [adopt, forget].map(unlessDoubted);
  return item;
}

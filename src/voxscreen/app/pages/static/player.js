// Plays stretches of a recording, which may be several files, and ties the timeline to the transcript.

import { Problem, report } from "./api.js";

const timeline = document.querySelector(".timeline");
const player = document.querySelector(".player");
const segments = [...document.querySelectorAll(".timeline .segment")];
const textOf = (segment) => document.getElementById(segment.getAttribute("aria-controls"));

function highlight(segment) {
  if (segment?.ariaCurrent) return;
  for (const each of segments) each.ariaCurrent = textOf(each).ariaCurrent = each === segment ? "true" : null;
}

function setUpPlayer() {
  const [audio, files, unplayable] = ["audio", "select", "[data-unplayable]"].map((name) => player.querySelector(name));
  const starts = JSON.parse(player.dataset.starts);
  let pieces = []; // [file, start, end]: the one that is playing, and those to follow

  function start(file, seconds) {
    const address = `${player.dataset.audio}/${file}`;
    if (audio.getAttribute("src") !== address || audio.error) audio.src = address;
    files.selectedIndex = file;
    unplayable.hidden = true;
    report(player, null);
    audio.currentTime = seconds;
    audio.play().catch(() => null); // the error event explains it
  }

  function play(wanted) {
    pieces = wanted;
    if (pieces.length) start(...pieces[0]);
    else audio.pause();
  }

  audio.ontimeupdate = () => {
    if (pieces.length && !audio.seeking && !audio.ended && audio.currentTime >= pieces[0][2]) play(pieces.slice(1));
    const seconds = starts[files.selectedIndex] + audio.currentTime;
    const place = `${(100 * seconds) / timeline?.dataset.seconds}%`;
    if (!pieces.length && !audio.paused) highlight(segments.findLast((each) => each.dataset.start <= seconds));
    for (const [name, value] of Object.entries({ x1: place, x2: place, visibility: "visible" })) {
      timeline?.querySelector(".playhead").setAttribute(name, value);
    }
  };
  audio.onseeking = () => {
    const [, from, to] = pieces[0] ?? [];
    if (audio.currentTime < from - 0.1 || audio.currentTime > to) pieces = []; // the listener has taken over
  };
  audio.onended = () => {
    if (pieces.length) play(pieces.slice(1));
    else if (files.selectedIndex + 1 < files.length) start(files.selectedIndex + 1, 0);
  };
  // A media element does not say whether it was refused the file or cannot read it.
  audio.onerror = async () => {
    const { status } = await fetch(audio.src, { headers: { Range: "bytes=0-0" } }).catch(() => ({ status: 0 }));
    if (status !== 206 && status !== 416) return report(player, new Problem(status));
    unplayable.querySelector("a").href = audio.src;
    unplayable.hidden = false;
  };
  files.onchange = () => {
    pieces = [];
    start(files.selectedIndex, 0);
  };
  for (const button of document.querySelectorAll("[data-pieces]")) {
    button.onclick = () => play(JSON.parse(button.dataset.pieces));
  }
}

/** The segments are one stop for the Tab key, and the arrows move among them. */
function setUpTimeline() {
  segments.forEach((segment, index) => {
    const button = textOf(segment).querySelector("button");
    button.addEventListener("click", () => highlight(segment));
    const choose = () => {
      highlight(segment);
      textOf(segment).scrollIntoView({ block: "nearest" });
      button.click();
    };
    const moves = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: segments.length - 1 };
    segment.onclick = choose;
    segment.onfocus = () => segments.forEach((each) => (each.tabIndex = each === segment ? 0 : -1));
    segment.onkeydown = (event) => {
      if (event.key === "Enter" || event.key === " ") choose();
      else if (event.key in moves) segments[moves[event.key]]?.focus();
      else return;
      event.preventDefault();
    };
  });
}

if (player) setUpPlayer();
if (timeline) setUpTimeline();

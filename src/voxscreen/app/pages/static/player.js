// Plays stretches of a recording, and ties the timeline to the transcript.

import { Problem, report } from "./api.js";

let timeline, player, segments;
const textOf = (segment) => document.getElementById(segment.getAttribute("aria-controls"));

function highlight(segment) {
  if (segment?.ariaCurrent) return;
  for (const each of segments) each.ariaCurrent = textOf(each).ariaCurrent = each === segment ? "true" : null;
}

function setUpPlayer() {
  const [audio, preparing, unplayable] = ["audio", "[data-preparing]", "[data-unplayable]"].map((name) => player.querySelector(name));
  let pieces = []; // [start, end]: the one that is playing, and those to follow
  let timer;

  function play(wanted) {
    pieces = wanted;
    if (!pieces.length) return audio.pause();
    if (audio.error) audio.load();
    unplayable.hidden = true;
    report(player, null);
    audio.currentTime = pieces[0][0];
    audio.play().catch(() => null); // the error event explains it
  }

  // `timeupdate` comes only every quarter of a second, in which the next speaker would be heard.
  function stopInTime() {
    clearTimeout(timer);
    if (!pieces.length || audio.seeking || audio.paused || audio.readyState < audio.HAVE_FUTURE_DATA) return;
    const left = pieces[0][1] - audio.currentTime;
    if (left < 0.01) play(pieces.slice(1));
    else timer = setTimeout(stopInTime, (1000 * left) / audio.playbackRate);
  }

  audio.ontimeupdate = () => {
    stopInTime();
    const place = `${(100 * audio.currentTime) / timeline?.dataset.seconds}%`;
    if (!pieces.length && !audio.paused) highlight(segments.findLast((each) => each.dataset.start <= audio.currentTime));
    for (const [name, value] of Object.entries({ x1: place, x2: place, visibility: "visible" })) {
      timeline?.querySelector(".playhead").setAttribute(name, value);
    }
  };
  audio.onplaying = stopInTime;
  audio.onseeking = () => {
    const [from, to] = pieces[0] ?? [];
    if (audio.currentTime < from - 0.1 || audio.currentTime > to) pieces = []; // the listener has taken over
  };
  audio.onended = () => (pieces = []);
  audio.onplay = audio.onloadedmetadata = () => (preparing.hidden = audio.readyState > 0);
  // A media element does not say why it failed.
  audio.onerror = async () => {
    const { status } = await fetch(audio.src, { headers: { Range: "bytes=0-0" } }).catch(() => ({ status: 0 }));
    preparing.hidden = true;
    if (status === 206 || status === 409) unplayable.hidden = false;
    else report(player, new Problem(status));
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

function setUp() {
  [timeline, player] = [".timeline", ".player"].map((name) => document.querySelector(name));
  segments = [...document.querySelectorAll(".timeline .segment")];
  if (player) setUpPlayer();
  if (timeline) setUpTimeline();
}

setUp();
addEventListener("translated", setUp);

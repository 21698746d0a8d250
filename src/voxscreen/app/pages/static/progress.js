// Follows a screening that is queued or running, and shows its page anew when it is neither.

import { call, report } from "./api.js";

const RETRY_MS = 3000;

async function follow() {
  const card = document.querySelector("[data-follow]"); // a change of language replaces it
  try {
    const { status, progress } = await call("GET", `${card.dataset.follow}?wait=0.7`);
    if (status !== "queued" && status !== "running") return location.reload();
    report(card, null);
    card.querySelector("progress").value = progress.fraction;
    for (const item of card.querySelectorAll("[data-stage]")) {
      const current = item.dataset.stage === (progress.stage ?? "queued");
      if (current && !item.ariaCurrent) card.querySelector("[role=status]").textContent = item.textContent;
      item.ariaCurrent = current ? "step" : null;
    }
    follow();
  } catch (problem) {
    report(card, problem);
    if (problem.status !== 404) setTimeout(follow, RETRY_MS);
  }
}

if (document.querySelector("[data-follow]")) follow();

// A reference that differs only in case or spacing is another patient to the service, and seldom to a person.

import { Problem, call } from "./api.js";

/** Resolves to the chosen one's value, or to null. Each option is [label, value]. */
function choose(question, options) {
  const dialog = document.getElementById("spellings");
  const buttons = options.map(([label], index) => Object.assign(document.createElement("button"), { textContent: label, onclick: () => dialog.close(index) }));
  dialog.querySelector("p").textContent = dialog.dataset[question];
  dialog.querySelector("[data-options]").replaceChildren(...buttons);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(options[dialog.returnValue]?.[1] ?? null)));
}

const spellingsOf = (patient_ref) => call("POST", "/v1/patients/search", { body: { patient_ref } });
const worded = (name, reference, count) => document.getElementById("spellings").dataset[name].replace("{count}", count).replace("{reference}", () => reference);

/** Resolves to the reference to save under, or to null if the user goes back. `before` is the one that it replaces. */
export async function checkedReference(typed, before) {
  const found = typed.trim() ? await spellingsOf(typed) : [];
  const others = found.filter(({ patient_ref, screenings }) => patient_ref && (patient_ref !== before || screenings > 1));
  if (!others.length || found.some(({ exact }) => exact)) return typed;
  const known = others.map(({ patient_ref, screenings }) => [worded("use", patient_ref, screenings), patient_ref]);
  return choose("samePatient", [...known, [worded("keep", typed), typed]]);
}

export async function goToPatient(typed) {
  const found = await spellingsOf(typed);
  if (!found.length) throw new Problem(404);
  const options = found.map(({ patient_ref, screenings, latest }) => [worded("show", patient_ref, screenings), latest]);
  const id = found.length > 1 ? await choose("whichPatient", options) : found[0].latest;
  if (id) location.assign(`/screenings/${id}/history`);
}

// What every page has: forms that call the API, local times, and the choice of language.

import { Problem, call, onSubmit, proceed, report, request } from "./api.js";
import { checkedReference, goToPatient } from "./references.js";
import { hasDraft, refresh, sameForm, translate } from "./refresh.js";

const locale = () => navigator.languages.find((tag) => tag.startsWith(document.documentElement.lang)) ?? document.documentElement.lang;
const timeFormat = () => new Intl.DateTimeFormat(locale(), { dateStyle: "medium", timeStyle: "short" });
const hasUnsaved = () => [...document.querySelectorAll(":is([data-part] form, [data-upload]):not([data-settled])")].some((form) => "holding" in form.dataset || (!form.dataset.upload && hasDraft(form)));

let saving = Promise.resolve(); // one at a time, since each save needs the ETag of the one before

function values(form, data) {
  const entries = [...data].map(([name, value]) => {
    const field = form.elements[name];
    if (field[0]?.type === "checkbox") return [name, data.getAll(name)];
    if (field.inputMode) return [name, value === "" ? null : value / (field.dataset.per ?? 1)];
    return [name, field.type === "select-one" ? value || null : value];
  });
  return entries.length ? Object.fromEntries(entries) : undefined;
}

function leave(form, answer) {
  // What was typed elsewhere is worth a question before a reload, but not after an erasure or a sign-out.
  const isFinal = form.dataset.then && form.dataset.call.startsWith("DELETE");
  for (const each of isFinal ? document.forms : [form]) each.dataset.settled = "";
  proceed(form, answer);
}

/** A new password or key, until its reader has closed it. */
function reveal(secret) {
  const dialog = document.getElementById("secret");
  dialog.querySelector("code").textContent = secret;
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.querySelector("code").replaceChildren())));
}

async function save(sent, body) {
  const form = sent.isConnected ? sent : (sameForm(sent, document) ?? sent); // the save before may have replaced it
  const [method, path] = form.dataset.call.split(" ");
  const parts = () => [...document.querySelectorAll("[data-part]")];
  const index = parts().indexOf(form.closest("[data-part]"));
  const page = document.body.dataset;
  const headers = page.etag && path.startsWith("/v1/screenings/") ? { "If-Match": page.etag } : {};
  try {
    const answer = await request(method, path, { body, headers });
    if (answer.getResponseHeader("ETag")) page.etag = answer.getResponseHeader("ETag");
    if (answer.response?.secret) await reveal(answer.response.secret);
    if (index < 0 || !(await refresh(prepare, form))) leave(form, answer.response);
  } catch (problem) {
    if (problem.status === 401 && path === "/v1/session") return leave(form); // signed out already
    if (problem.status !== 412) return report(form, problem);
    if (!(await refresh(prepare))) return report(form, new Problem(409));
    const place = index < 0 ? form : (sameForm(form, parts()[index]) ?? parts()[index]);
    place.closest("details")?.setAttribute("open", "");
    report(place, new Problem(412));
  }
}

async function switchLanguage(code) {
  if (document.querySelector("[aria-busy]")) return;
  document.cookie = `language=${code}; path=/; max-age=31536000; samesite=lax`;
  const isAtWork = hasUnsaved() || document.querySelector("[data-upload]");
  if (isAtWork && (await translate(prepare))) return;
  if (hasUnsaved()) report(document.querySelector("main"), new Problem("untranslated"));
  else location.reload();
}

function prepare(root) {
  const all = (selector) => root.querySelectorAll(selector);
  const [times, days] = [timeFormat(), new Intl.DateTimeFormat(locale(), { dateStyle: "medium", timeZone: "UTC" })];
  const names = new Intl.DisplayNames(locale(), { type: "language" });

  for (const form of all("[data-call]")) {
    // A correction sends only what was changed, so that a time is not cut to its date.
    const shown = form.dataset.call.startsWith("PATCH") ? values(form, new FormData(form)) : null;
    const changed = (body) => Object.fromEntries(Object.entries(body).filter(([name, value]) => value !== shown[name]));
    onSubmit(form, async (data) => {
      const body = shown ? changed(values(form, data)) : values(form, data);
      if (body?.patient_ref && (body.patient_ref = await checkedReference(body.patient_ref, shown.patient_ref)) === null) return;
      await (saving = saving.catch(() => null).then(() => save(form, body)));
    });
  }

  for (const form of all("[data-find]")) onSubmit(form, (data) => goToPatient(data.get("patient_ref")));

  for (const form of all("[data-find-entries]")) {
    onSubmit(form, async (data) => {
      const { items } = await call("POST", "/v1/audit/search?limit=1", { body: values(form, data) });
      if (!items.length) throw new Problem(404);
      const filters = new FormData(form.previousElementSibling);
      filters.set("patient_of", items[0].subject);
      location.assign(`/audit?${new URLSearchParams(filters)}`);
    });
  }

  // A field that is shown, and sent, only while another has a certain value.
  for (const label of all("[data-when]")) {
    const [name, value] = label.dataset.when.split("=");
    const update = () => (label.hidden = label.control.disabled = label.form.elements[name].value !== value);
    label.form.addEventListener("change", update);
    update();
  }

  for (const field of all("[data-repeats]")) {
    const first = field.form.elements[field.dataset.repeats];
    field.form.addEventListener("input", () => field.setCustomValidity(field.value === first.value ? "" : field.dataset.differs));
  }

  for (const time of all("time[datetime]")) time.textContent = (time.dateTime.includes("T") ? times : days).format(new Date(time.dateTime));
  for (const field of all("input[name=zone]")) field.value = times.resolvedOptions().timeZone;

  for (const element of all("[data-spoken]")) element.textContent = names.of(element.dataset.spoken);
  for (const select of all("select[name=language]")) {
    const [value, others] = [select.value, [...select.querySelectorAll("[data-spoken]")]];
    select.append(...others.sort((a, b) => a.text.localeCompare(b.text, locale())));
    select.value = value;
  }

  for (const button of all("[data-language]")) button.onclick = () => switchLanguage(button.dataset.language);
  for (const button of all("[data-print]")) button.onclick = () => print();
}

prepare(document);
addEventListener("beforeprint", () => {
  for (const stamp of document.querySelectorAll("[data-now]")) stamp.textContent = timeFormat().format(new Date());
});
addEventListener("beforeunload", (event) => {
  if (hasUnsaved()) event.preventDefault();
});

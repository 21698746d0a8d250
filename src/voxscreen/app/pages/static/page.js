// What every page has: forms that call the API, local times, and the choice of language.

import { Problem, call, onSubmit, proceed, report } from "./api.js";
import { hasDraft, refresh, sameForm } from "./refresh.js";

const language = document.documentElement.lang;
const locale = navigator.languages.find((tag) => tag.startsWith(language)) ?? language;
const times = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
const days = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeZone: "UTC" });
const names = new Intl.DisplayNames(locale, { type: "language" });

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
  for (const each of form.dataset.then ? document.forms : [form]) each.dataset.settled = "";
  proceed(form, answer);
}

async function save(form, body) {
  const [method, path] = form.dataset.call.split(" ");
  const parts = () => [...document.querySelectorAll("[data-part]")];
  const index = parts().indexOf(form.closest("[data-part]"));
  const page = document.body.dataset;
  const headers = page.etag && path.startsWith("/v1/screenings/") ? { "If-Match": page.etag } : {};
  try {
    const answer = await call(method, path, { body, headers, onTag: (tag) => tag && (page.etag = tag) });
    if (index < 0 || !(await refresh(prepare, form))) leave(form, answer);
  } catch (problem) {
    if (problem.status === 401 && path === "/v1/session") return leave(form); // signed out already
    if (problem.status !== 412) throw problem;
    if (!(await refresh(prepare))) throw new Problem(409);
    const place = index < 0 ? form : (sameForm(form, parts()[index]) ?? parts()[index]);
    place.closest("details")?.setAttribute("open", "");
    report(place, new Problem(412));
  }
}

function prepare(root) {
  const all = (selector) => root.querySelectorAll(selector);

  for (const form of all("[data-call]")) {
    // A correction sends only what was changed, so that a time is not cut to its date.
    const shown = form.dataset.call.startsWith("PATCH") ? values(form, new FormData(form)) : null;
    const changed = (body) => Object.fromEntries(Object.entries(body).filter(([name, value]) => value !== shown[name]));
    onSubmit(form, (data) => save(form, shown ? changed(values(form, data)) : values(form, data)));
  }

  for (const form of all("[data-find]")) {
    onSubmit(form, async (data) => {
      const { items } = await call("POST", "/v1/screenings/search?limit=1", { body: values(form, data) });
      if (!items.length) throw new Problem(404);
      location.assign(`/screenings/${items[0].id}/history`);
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
    select.append(...others.sort((a, b) => a.text.localeCompare(b.text, locale)));
    select.value = value;
  }

  for (const button of all("[data-language]")) {
    button.onclick = () => {
      document.cookie = `language=${button.dataset.language}; path=/; max-age=31536000; samesite=lax`;
      location.reload();
    };
  }

  for (const button of all("[data-print]")) button.onclick = () => print();
}

prepare(document);
addEventListener("beforeprint", () => {
  for (const stamp of document.querySelectorAll("[data-now]")) stamp.textContent = times.format(new Date());
});
addEventListener("beforeunload", (event) => {
  if ([...document.querySelectorAll("[data-part] form:not([data-settled])")].some(hasDraft)) event.preventDefault();
});

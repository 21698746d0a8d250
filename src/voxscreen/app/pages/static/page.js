// What every page has: forms that call the API, local times, and the choice of language.

import { Problem, call, onSubmit, proceed } from "./api.js";

const all = (selector) => document.querySelectorAll(selector);

function values(form) {
  const entries = [...new FormData(form)].map(([name, value]) => {
    const field = form.elements[name];
    if (field[0]?.type === "checkbox") return [name, new FormData(form).getAll(name)];
    if (field.type === "number") return [name, value === "" ? null : value / (field.dataset.per ?? 1)];
    return [name, field.type === "select-one" ? value || null : value];
  });
  return entries.length ? Object.fromEntries(entries) : undefined;
}

for (const form of all("[data-call]")) {
  const [method, path] = form.dataset.call.split(" ");
  // A correction sends only what was changed, so that it undoes nobody else's and a time is not cut to its date.
  const shown = method === "PATCH" ? values(form) : null;
  const changed = () => Object.fromEntries(Object.entries(values(form)).filter(([name, value]) => value !== shown[name]));
  onSubmit(form, async () => proceed(form, await call(method, path, { body: shown ? changed() : values(form) })));
}

for (const form of all("[data-find]")) {
  onSubmit(form, async () => {
    const { items } = await call("POST", "/v1/screenings/search?limit=1", { body: values(form) });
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

const language = document.documentElement.lang;
const locale = navigator.languages.find((tag) => tag.startsWith(language)) ?? language;
const times = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
const days = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeZone: "UTC" });
for (const time of all("time")) time.textContent = (time.dateTime.includes("T") ? times : days).format(new Date(time.dateTime));

const names = new Intl.DisplayNames(locale, { type: "language" });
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

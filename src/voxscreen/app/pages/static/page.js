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
  onSubmit(form, async () => proceed(form, await call(method, path, { body: values(form) })));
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
for (const time of all("time")) time.textContent = times.format(new Date(time.dateTime));

for (const button of all("[data-language]")) {
  button.onclick = () => {
    document.cookie = `language=${button.dataset.language}; path=/; max-age=31536000; samesite=lax`;
    location.reload();
  };
}

for (const button of all("[data-print]")) button.onclick = () => print();

// Shows what is stored now in the page's `data-part` elements, and keeps what has been typed in them and not saved.

const partsOf = (page) => [...page.querySelectorAll("[data-part]")];

function isChanged(field) {
  if (field.type === "radio") return field.checked && !field.defaultChecked;
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  if (field.options) return field.selectedOptions[0] !== (field.querySelector("[selected]") ?? field.querySelector("option[value='']") ?? field.options[0]);
  return "defaultValue" in field && field.value !== field.defaultValue;
}

export const sameForm = (form, within) => [...within.querySelectorAll("form")].find((other) => other.dataset.call === form.dataset.call && other.dataset.upload === form.dataset.upload);

export const hasDraft = (form) => [...form.elements].some(isChanged);

/** Only the changed fields, so that the others show what somebody else has saved. A `data-whole` form is one statement. */
function carryOver(form, fresh) {
  const isMine = (field) => field.name && (field.type !== "radio" || field.checked);
  const changed = [...form.elements].filter("whole" in form.dataset && hasDraft(form) ? isMine : isChanged);
  for (const { name, value, files, type, checked } of changed) {
    const twins = [...fresh.elements].filter((each) => name && each.name === name);
    const twin = ["radio", "checkbox"].includes(type) ? twins.find((each) => each.value === value) : twins[0];
    if (!twin) continue;
    Object.assign(twin, files ? { files } : ["radio", "checkbox"].includes(type) ? { checked } : { value });
    twin.closest("details")?.setAttribute("open", "");
  }
  fresh.dispatchEvent(new Event("change"));
}

/** The page as the service gives it now, unless that cannot be had or more than its parts has changed. */
async function fetchPage() {
  const html = await fetch(location.href).then((answer) => answer.text(), () => "");
  const page = new DOMParser().parseFromString(html, "text/html");
  const stateOf = (each) => [each.body.dataset.actor, each.body.dataset.clinic, each.body.dataset.state, partsOf(each).length].join();
  return stateOf(page) === stateOf(document) ? page : null;
}

/** Shows the page in the language that was just chosen. Its scripts run on, and so keep a recording. */
export async function translate(prepare) {
  const [page, old] = [await fetchPage(), document.body];
  if (!page || old.querySelector("[aria-busy]")) return false;
  Object.assign(page.body.dataset, old.dataset);
  [document.title, document.documentElement.lang] = [page.title, page.documentElement.lang];
  old.replaceWith(page.body);
  for (const each of document.querySelectorAll("noscript")) each.remove(); // a parser without scripts has filled it
  prepare(document);
  for (const form of old.querySelectorAll("[data-call], [data-upload]")) {
    const twin = sameForm(form, document);
    if (twin) carryOver(form, twin);
  }
  return dispatchEvent(new Event("translated"));
}

/**
 * Resolves to false, and changes nothing, if more than the parts has changed or the page cannot be had.
 * `saved` is a form whose entries are stored. `prepare` gets each new part.
 */
export async function refresh(prepare, saved) {
  const page = await fetchPage();
  if (!page) return false;
  const [old, fresh] = [document, page].map(partsOf);
  old.forEach((part, index) => {
    part.replaceWith(fresh[index]);
    prepare(fresh[index]);
    for (const form of part.querySelectorAll("form")) {
      const twin = sameForm(form, fresh[index]);
      if (twin && form !== saved) carryOver(form, twin);
    }
    if (part.contains(saved)) Object.assign(fresh[index], { tabIndex: -1 }).focus();
  });
  if (!saved) Object.assign(document.body.dataset, page.body.dataset); // a save brings its own ETag
  return true;
}

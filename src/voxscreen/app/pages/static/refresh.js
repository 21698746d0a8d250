// Shows what is stored now in the page's `data-part` elements, and keeps what has been typed in them and not saved.

const partsOf = (page) => [...page.querySelectorAll("[data-part]")];

function isChanged(field) {
  if (field.type === "radio") return field.checked && !field.defaultChecked;
  if (field.options) return field.selectedOptions[0] !== (field.querySelector("[selected]") ?? field.querySelector("option[value='']"));
  return "defaultValue" in field && field.value !== field.defaultValue;
}

export const sameForm = (form, within) => [...within.querySelectorAll("form")].find((other) => other.dataset.call === form.dataset.call);

export const hasDraft = (form) => [...form.elements].some(isChanged);

/** Only the changed fields, so that the others show what somebody else has saved. A `data-whole` form is one statement. */
function carryOver(form, fresh) {
  const isMine = (field) => field.name && (field.type !== "radio" || field.checked);
  const changed = [...form.elements].filter("whole" in form.dataset && hasDraft(form) ? isMine : isChanged);
  for (const { name, value } of changed) if (fresh.elements[name]) fresh.elements[name].value = value;
  if (changed.length) fresh.closest("details")?.setAttribute("open", "");
  fresh.dispatchEvent(new Event("change"));
}

/**
 * Resolves to false, and changes nothing, if more than the parts has changed or the page cannot be had.
 * `saved` is a form whose entries are stored. `prepare` gets each new part.
 */
export async function refresh(prepare, saved) {
  const html = await fetch(location.href).then((answer) => answer.text(), () => "");
  const page = new DOMParser().parseFromString(html, "text/html");
  const stateOf = (each) => [each.body.dataset.actor, each.body.dataset.state, partsOf(each).length].join();
  if (stateOf(page) !== stateOf(document)) return false;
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

// Calls the API with the session's cookie, and says what went wrong in the page's language.

const STALL_MS = 30_000;

export class Problem extends Error {
  /** `status` is 0 when no answer came, and a word when the page itself refuses. The rest is a problem document. */
  constructor(status, { detail, cause, wording } = {}) {
    super(detail, { cause });
    Object.assign(this, { status, wording });
  }
}

/** The token is asked for each time, so that the page's user can sign in again in another tab. Nobody else can. */
async function csrfToken(isSignOut) {
  const { actor, clinic_id, csrf_token } = await call("GET", "/v1/session");
  if (!isSignOut && actor !== document.body.dataset.actor) throw new Problem("other_user");
  if (!isSignOut && clinic_id !== document.body.dataset.clinic) throw new Problem("other_clinic");
  return csrf_token;
}

/** Unlike fetch, XMLHttpRequest reports an upload's progress in every browser. A call that stalls is given up. */
export async function request(method, path, { body, headers = {}, onProgress } = {}) {
  const isSession = path === "/v1/session";
  const token = method === "GET" || (isSession && method === "POST") ? null : await csrfToken(isSession);
  const isJson = body?.constructor === Object;
  return new Promise((resolve, reject) => {
    const sent = new XMLHttpRequest();
    sent.open(method, path);
    sent.responseType = "json";
    if (token) sent.setRequestHeader("X-CSRF-Token", token);
    if (isJson) sent.setRequestHeader("Content-Type", "application/json");
    for (const [name, value] of Object.entries(headers)) sent.setRequestHeader(name, value);
    let stall;
    const watch = () => {
      clearTimeout(stall);
      // The service may work on a form for minutes.
      if (!(body instanceof FormData)) stall = setTimeout(() => sent.abort(), STALL_MS);
    };
    sent.upload.onprogress = (event) => {
      watch();
      onProgress?.(event.loaded, event.total);
    };
    sent.onloadend = () => {
      clearTimeout(stall);
      if (sent.status >= 200 && sent.status < 300) resolve(sent);
      else reject(new Problem(sent.status, sent.response ?? {}));
    };
    watch();
    sent.send(isJson ? JSON.stringify(body) : body);
  });
}

/** Resolves to the answer's JSON. */
export const call = async (...parts) => (await request(...parts)).response;

/** Shows `problem` at the end of `place`, which may word a status itself, as in data-problem403. Null clears it. */
export function report(place, problem) {
  place.querySelector(":scope > .problem")?.remove();
  if (!problem) return;
  const words = document.getElementById("problems");
  const own = problem.wording ?? place.dataset[`problem${problem.status}`];
  const usual = words.querySelector(`[data-status="${problem.status}"]`) ?? words.querySelector("[data-status=other]");
  const alert = document.createElement("p");
  Object.assign(alert, { className: "problem", role: "alert", textContent: `${own ?? usual.textContent} ` });
  if (problem.status === 401 || problem.status === "other_user") alert.append(words.querySelector("a").cloneNode(true));
  place.append(alert);
  alert.scrollIntoView({ block: "nearest" });
}

/** Runs `send` in place of the form's own submission, once at a time. The form cannot be changed meanwhile. */
export function onSubmit(form, send) {
  form.addEventListener("invalid", () => report(form, null), true);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
    const [body, focused] = [new FormData(form), document.activeElement];
    const frozen = [...form.querySelectorAll(":is(input, select, textarea):enabled")];
    const freeze = (busy) => {
      form.ariaBusy = busy ? "true" : null;
      for (const field of frozen) field.disabled = busy;
    };
    freeze(true);
    report(form, null);
    try {
      await send(body);
    } catch (problem) {
      report(form, problem);
    }
    freeze(false);
    if (frozen.includes(focused)) focused.focus();
  });
}

// A number is typed as text, because a browser's number field drops a comma that its own language does not use.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const { name, value } of target.querySelectorAll("[inputmode=decimal]:enabled")) formData.set(name, value.replace(",", "."));
});

/** Goes where the form says, or else shows the page anew. */
export function proceed(form, answer) {
  if (form.dataset.then) location.assign(form.dataset.then.replace("{id}", answer?.id));
  else location.reload();
}

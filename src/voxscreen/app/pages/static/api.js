// Calls the API with the session's cookie, and says what went wrong in the page's language.

export class Problem extends Error {
  /** `status` is 0 when no answer came. */
  constructor(status, detail = "") {
    super(detail);
    this.status = status;
  }
}

/** Resolves to the answer's JSON. Unlike fetch, XMLHttpRequest reports an upload's progress in every browser. */
export async function call(method, path, { body, headers = {}, onProgress } = {}) {
  // The token is asked for each time, so that a sign-in in another tab lets this one carry on.
  const isSignIn = method === "POST" && path === "/v1/session";
  const token = method === "GET" || isSignIn ? null : (await call("GET", "/v1/session")).csrf_token;
  const isJson = body && !(body instanceof FormData);
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = "json";
    if (token) request.setRequestHeader("X-CSRF-Token", token);
    if (isJson) request.setRequestHeader("Content-Type", "application/json");
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onloadend = () => {
      if (request.status >= 200 && request.status < 300) resolve(request.response);
      else reject(new Problem(request.status, request.response?.detail));
    };
    request.send(isJson ? JSON.stringify(body) : body);
  });
}

/** Shows `problem` at the end of `place`, which may word a status itself, as in data-problem403. Null clears it. */
export function report(place, problem) {
  place.querySelector(":scope > .problem")?.remove();
  if (!problem) return;
  const words = document.getElementById("problems");
  const own = place.dataset[`problem${problem.status}`];
  const usual = words.querySelector(`[data-status="${problem.status}"]`) ?? words.querySelector("[data-status=other]");
  const alert = document.createElement("p");
  Object.assign(alert, { className: "problem", role: "alert", textContent: `${own ?? usual.textContent} ` });
  if (problem.status === 401) alert.append(words.querySelector("a").cloneNode(true));
  else if (!own) alert.append(Object.assign(document.createElement("small"), { lang: "en", textContent: problem.message }));
  place.append(alert);
  alert.scrollIntoView({ block: "nearest" });
}

/** Runs `send` in place of the form's own submission, once at a time. */
export function onSubmit(form, send) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
    form.ariaBusy = "true";
    report(form, null);
    try {
      await send();
    } catch (problem) {
      report(form, problem);
    }
    form.ariaBusy = null;
  });
}

/** Goes where the form says, or else shows the page anew. */
export function proceed(form, answer) {
  if (form.dataset.then) location.assign(form.dataset.then.replace("{id}", answer?.id));
  else location.reload();
}

// Calls to the broker. The session token is not a cookie, because the browser would send a cookie
// to other ports of this host too.

/** Longer than the broker works on any call. */
const TIMEOUT_MS = 90_000;

export const session = {
  get: () => JSON.parse(sessionStorage.getItem("session")),
  set: (value) => sessionStorage.setItem("session", JSON.stringify(value)),
  /** Logs out. The reload also clears the data that the page has shown. */
  end() {
    sessionStorage.removeItem("session");
    location.reload();
  },
};

/** An error that the broker has sent carries the HTTP `status`. */
export async function call(name, parameters = {}, signal = undefined) {
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  const token = session.get()?.token;
  const response = await fetch("api", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify({ [name]: parameters }),
    signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
  }).catch((cause) => {
    throw new Error("the broker does not answer", { cause });
  });
  if (response.ok) return response.json();
  // The token is kept, so that the login form can say that the session has ended.
  if (response.status === 401 && token) location.reload();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const message = isJson ? (await response.json()).error : await response.text();
  throw Object.assign(new Error(message), { status: response.status });
}

/** One of the calls that find and mend incidents, or manage access. */
export function operate(name, parameters = {}, signal = undefined) {
  return call("operation", { [name]: parameters }, signal);
}

/** A request of the schema registry's REST API. */
export function registry(method, target, body = undefined, signal = undefined) {
  return call("registry", { method, target, body: JSON.stringify(body) }, signal);
}

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

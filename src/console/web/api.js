// Calls to the broker. The session's token is no cookie, which other ports of this host would get too.

const REFRESH_MS = 2000;

export const session = {
  get: () => JSON.parse(sessionStorage.getItem("session")),
  set: (value) => sessionStorage.setItem("session", JSON.stringify(value)),
  /** Forgets the user, and with the reload all that the page knew. */
  end() {
    sessionStorage.removeItem("session");
    location.reload();
  },
};

export async function call(name, parameters = {}, signal = undefined) {
  const token = session.get()?.token;
  const response = await fetch("api", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify({ [name]: parameters }),
    signal,
  }).catch((cause) => {
    throw new Error("the broker does not answer", { cause });
  });
  if (response.ok) return response.json();
  if (response.status === 401 && token) session.end();
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Runs `refresh` until `signal` ends the page, and shows its failures in `banner`. */
export async function poll(signal, banner, refresh) {
  while (!signal.aborted) {
    const began = performance.now();
    if (!document.hidden) await banner.around(refresh);
    // A large cluster is asked less often.
    await sleep(Math.min(Math.max(REFRESH_MS, 2 * (performance.now() - began)), 5 * REFRESH_MS));
  }
}

// Keeps a page up to date, and says so when it cannot.

import { call, sleep } from "./api.js";
import { h, update } from "./dom.js";
import { time } from "./format.js";
import { errorBanner } from "./widgets.js";

const REFRESH_MS = 2000;
const LONGEST_PAUSE_MS = 10_000;
/** An answer is late after this long, unless answers are usually slow. */
const LATE_MS = 5000;
/** Content older than this is stale, however slow answers usually are. */
const OLD_MS = 30_000;

/** Waits for `action`, and calls `onLate` if that takes long. A hung broker gives no error. */
export async function watched(action, onLate, patience = LATE_MS) {
  const timer = setTimeout(onLate, patience);
  try {
    return await action();
  } finally {
    clearTimeout(timer);
  }
}

/** Runs `action` until `signal` ends the page. `action` is told how long a run usually takes. */
async function repeat(signal, action) {
  // The durations of the last two runs. The shorter is the usual one, so that one hang does not count.
  let durations = [0, 0];
  while (!signal.aborted) {
    if (!document.hidden) {
      const began = performance.now();
      await action(Math.min(...durations));
      durations = [durations[1], performance.now() - began];
    }
    // A large cluster is asked less often.
    await sleep(Math.min(Math.max(REFRESH_MS, 2 * Math.min(...durations)), LONGEST_PAUSE_MS));
  }
}

/**
 * Calls `refresh` repeatedly to draw into `content`, and returns the element that holds it. While a
 * refresh fails or is late, that element says how old the content is, and `onStale` is called.
 */
export function live(signal, content, refresh, onStale = () => {}) {
  const banner = errorBanner();
  const age = h("p.banner.warning", { role: "status" });
  let refreshedAt;

  function markStale() {
    if (refreshedAt == null) return;
    const moment = time(refreshedAt).replace(/\.\d+/, "");
    update(age, h("strong", {}, "Out of date."), ` This is how it was at ${moment}.`);
    content.classList.add("stale");
    onStale();
  }

  function onLate() {
    if (refreshedAt == null) update(age, "Waiting for an answer…");
    markStale();
  }

  // Asking again for what ACLs deny would only fill the audit log.
  const denied = new AbortController();
  const attempt = () =>
    refresh().catch((error) => {
      if (error.status === 403) denied.abort();
      throw error;
    });

  repeat(AbortSignal.any([signal, denied.signal]), async (usualTime) => {
    // The tab has been hidden, or the machine asleep.
    if (Date.now() - refreshedAt > OLD_MS) markStale();
    const patience = Math.min(Math.max(LATE_MS, 1.5 * usualTime), OLD_MS);
    const hasWorked = await watched(() => banner.around(attempt), onLate, patience);
    if (hasWorked || refreshedAt == null) age.replaceChildren();
    if (!hasWorked) return markStale();
    refreshedAt = Date.now();
    content.classList.remove("stale");
  });
  return h("div.stack", {}, banner.element, age, content);
}

/** A notice for every page, shown while the broker answers from metadata that no controller updates. */
export function controllerNotice() {
  const notice = h("p.banner.warning", { role: "status" });
  const consequence = " Topics, leaders and replicas are shown as they last were, and may be out of date.";
  repeat(new AbortController().signal, async () => {
    // Each page reports a broker that does not answer.
    const hasController = await call("has_controller").catch(() => true);
    update(notice, !hasController && [h("strong", {}, "No controller answers."), consequence]);
  });
  return notice;
}

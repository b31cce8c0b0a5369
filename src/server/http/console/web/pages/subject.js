// One subject: its versions, one version's schema, and what has changed since another.

import { call, registry } from "../api.js";
import { h, route } from "../dom.js";
import { UNKNOWN, asJson, visible } from "../format.js";
import { errorBanner, facts, field, heading, section, select, table } from "../widgets.js";
import { FORMATS, register, subjectPath } from "./schemas.js";

const REFERENCE_COLUMNS = [
  ["Name", (it) => visible(it.name), ".mono.clip"],
  ["Subject", (it) => h("a", { href: route("subject", { name: it.subject, version: it.version }) }, visible(it.subject)), ".clip"],
  ["Version", (it) => it.version, ".number"],
];
const TONES = { "+": ".added", "-": ".removed", "@": ".quiet" };

function difference(diff) {
  // The first two lines name the versions.
  const lines = diff.split("\n").slice(2).map((line) => h(`span${TONES[line[0]] ?? ""}`, {}, visible(line), "\n"));
  return diff ? h("pre.card", { tabindex: 0, "aria-label": "Changes" }, lines) : h("p.quiet", {}, "They are the same.");
}

/** The id of the choice that has led to this page, and that is to have the focus again. */
let changed;

export function subjectPage(parameters, signal) {
  const name = parameters.get("name") ?? "";
  const get = (target) => registry("GET", target, undefined, signal);
  const banner = errorBanner();
  const content = h("div.stack");
  const action = h("button.primary", { hidden: true }, "Register a new version");

  banner.around(async () => {
    const numbers = await get(`${subjectPath(name)}/versions`);
    const number = parameters.get("version") ?? String(numbers.at(-1));
    const since = parameters.get("since") ?? "";
    const shown = await get(`${subjectPath(name)}/versions/${encodeURIComponent(number)}`);
    // Reading the level needs a right of its own.
    const config = await get(`/config/${encodeURIComponent(name)}?defaultToGlobal=true`).catch(() => ({}));
    const diff = since && (await call("compare_schemas", { subject: name, old: since, new: number }, signal));

    function go({ target }) {
      changed = target.id;
      location.hash = route("subject", { name, version: version.value, since: other.value });
    }
    const options = numbers.toReversed().map((it) => [it, String(it)]);
    const version = select(options, { id: "version", onchange: go });
    const other = select([["", "No other version"], ...options], { id: "since", onchange: go });
    [version.value, other.value] = [number, since];
    const text = asJson(shown.schema) ?? visible(shown.schema);
    action.addEventListener("click", () => register({ ...shown, schema: text }));
    action.hidden = false;
    const figures = [
      ["Id", String(shown.id)],
      ["Format", FORMATS.get(shown.schemaType ?? "AVRO")],
      ["Compatibility", config.compatibilityLevel ?? UNKNOWN],
    ];
    content.append(
      h("div.row", {}, field("Version", version), field("Compare with", other)),
      facts(figures),
      since ? section(`Changes since version ${since}`, difference(diff)) : "",
      section("Schema", h("pre.card", { tabindex: 0, "aria-label": "Schema" }, text)),
      shown.references ? section("References", table("References", REFERENCE_COLUMNS, shown.references)) : "",
    );
    document.getElementById(changed)?.focus();
    changed = null;
  });
  return [heading(name, action), banner.element, content];
}

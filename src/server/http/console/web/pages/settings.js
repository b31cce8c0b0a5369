import { call } from "../api.js";
import { openForm } from "../dialog.js";
import { h, notify } from "../dom.js";
import { UNKNOWN, meaning, visible, withoutUnit } from "../format.js";
import { list } from "../list.js";
import { badge, checkbox, field, rowAction } from "../widgets.js";

function describe({ name, value }) {
  const meant = meaning(name, value);
  return [visible(value || UNKNOWN), meant && h("span.quiet", {}, ` (${meant})`)];
}

function hint(name) {
  if (name.endsWith(".ms")) return " The value may have a unit, as in 90s, 15min, 12h or 7d.";
  return name.endsWith("bytes") && " The value may have a unit, as in 512KiB, 100MiB or 5GiB.";
}

export function settingsTab(topic, parameters, signal) {
  const isOwn = (setting) => setting.source === "topic";
  const settings = list(parameters, signal, {
    name: "Settings",
    columns: [
      ["Setting", (setting) => setting.name, ".mono.wrap", (setting) => setting.name],
      ["Value", describe, ".mono.wrap"],
      ["Source", (it) => (isOwn(it) ? badge("good", it.source) : h("span.quiet", {}, it.source)), ".optional", (it) => it.source],
      ["Change", (setting) => rowAction("Edit", setting.name, () => edit(setting)), ".number"],
    ],
    load: async () => (await call("settings", { topic }, signal)).sort((a, b) => isOwn(b) - isOwn(a)),
    textOf: (setting) => setting.name,
    ifEmpty: "It has no settings.",
  });

  function edit({ name, value, help, source }) {
    const input = h("input.mono", { value });
    const revert = h("input", { type: "checkbox", onchange: () => (input.disabled = revert.checked) });
    const fields = [
      h("p.quiet", {}, help?.replaceAll("`", ""), hint(name)),
      field("Value", input),
      source === "topic" && checkbox("Go back to the default", revert),
    ];
    openForm(name, fields, "Save", async () => {
      const changes = { [name]: revert.checked ? null : withoutUnit(name, input.value) };
      await call("change_settings", { topic, changes });
      notify(`Changed ${name}.`);
      settings.refresh();
    });
  }

  return settings.elements;
}

import { call } from "../api.js";
import { openForm } from "../dialog.js";
import { h, notify } from "../dom.js";
import { UNKNOWN, visible } from "../format.js";
import { live } from "../live.js";
import { badge, checkbox, field, table } from "../widgets.js";

export function settingsTab(topic, signal) {
  const content = h("div");
  let drawn;
  const editButton = (setting) =>
    h("button.link", { id: setting.name, "aria-label": `Edit ${setting.name}`, onclick: () => edit(setting) }, "Edit");
  const columns = [
    ["Setting", (setting) => setting.name, ".mono"],
    ["Value", (setting) => visible(setting.value || UNKNOWN), ".mono.wrap"],
    ["Source", ({ source }) => (source === "topic" ? badge("good", source) : h("span.quiet", {}, source))],
    ["Change", editButton, ".number"],
  ];

  async function load() {
    const settings = await call("settings", { topic }, signal);
    // The table has listeners, so it is replaced whole, and only when it has changed.
    if (JSON.stringify(settings) === drawn) return;
    drawn = JSON.stringify(settings);
    settings.sort((a, b) => (b.source === "topic") - (a.source === "topic"));
    const focused = document.activeElement.id;
    content.replaceChildren(table("Settings", columns, settings, "It has no settings."));
    document.getElementById(focused)?.focus();
  }

  function edit({ name, value, help, source }) {
    const input = h("input.mono", { value });
    const revert = h("input", { type: "checkbox", onchange: () => (input.disabled = revert.checked) });
    const fields = [
      h("p.quiet", {}, help?.replaceAll("`", "")),
      field("Value", input),
      source === "topic" && checkbox("Go back to the default", revert),
    ];
    openForm(name, fields, "Save", async () => {
      await call("change_settings", { topic, changes: { [name]: revert.checked ? null : input.value } });
      notify(`Changed ${name}.`);
      // The next refresh reports a failure.
      load().catch(() => {});
    });
  }

  return [live(signal, content, load)];
}

import { call } from "../api.js";
import { openDialog } from "../dialog.js";
import { h } from "../dom.js";
import { asHex, asJson, asText, bytes, isText, size, time } from "../format.js";
import { errorBanner, section, table } from "../widgets.js";

const VIEWS = new Map([
  ["Text", asText],
  ["JSON", (data) => asJson(data) ?? asText(data)],
  ["Hex", asHex],
]);

export const nullOr = (data, show) => (data == null ? h("i.quiet", {}, "null") : show(data));

function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** Returns the dialog. */
export function showRecord(topic, record) {
  const { partition, offset, timestamp, key, value, headers, value_bytes, cut, decoded_key, decoded_value } = record;
  const content = h("div.stack");
  const buttons = [...VIEWS.keys()].map((name) => h("button", { onclick: () => draw(name) }, name));

  function draw(view) {
    for (const button of buttons) button.ariaPressed = String(button.textContent === view);
    const block = (title, data) =>
      section(title, h("pre", { tabindex: 0, "aria-label": title }, nullOr(data, VIEWS.get(view))));
    const columns = [
      ["Name", (header) => asText(header.name), ".mono.wrap"],
      ["Value", (header) => nullOr(header.value, VIEWS.get(view)), ".mono.wrap"],
    ];
    // The other views show the bytes as they are stored.
    const part = (stored, decoded) => (view === "JSON" && decoded ? decoded.json : stored);
    content.replaceChildren(block("Key", part(key, decoded_key)), block("Value", part(value, decoded_value)));
    if (headers.length) content.append(section("Headers", table("Headers", columns, headers)));
  }

  if (decoded_key || decoded_value) draw("JSON");
  else if (value != null && !isText(value)) draw("Hex");
  else draw(asJson(value) == null ? "Text" : "JSON");
  const schema = decoded_value && ` · schema ${decoded_value.schema}`;
  const facts = h("p.quiet.grow", {}, time(timestamp), value != null && ` · ${size(value_bytes)}`, schema);
  const banner = errorBanner();
  function download(label, suffix, contentOf) {
    const fetchAndSave = async () => save(`${topic}-${partition}-${offset}.${suffix}`, contentOf(await call("record", { topic, partition, offset })));
    return h("button", { onclick: () => banner.around(fetchAndSave) }, label);
  }
  const downloads = [
    value != null && download("Download value", "value", (whole) => bytes(whole.value)),
    download("Download record", "json", (whole) => `${JSON.stringify(whole)}\n`),
  ];
  const dialog = openDialog(
    `Partition ${partition}, offset ${offset}`,
    [
      h("div.row.middle", {}, facts, buttons),
      cut && h("p.banner.warning", {}, "This record is shown only in part. A download has all of it."),
      content,
      banner.element,
      h("div.row.end", {}, downloads, h("button", { onclick: () => dialog.close() }, "Close")),
    ],
    ".wide",
  );
  return dialog;
}

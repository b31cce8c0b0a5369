import { call } from "../api.js";
import { openForm } from "../dialog.js";
import { h, notify } from "../dom.js";
import { fromHex, pairs } from "../format.js";
import { field, select, wideField } from "../widgets.js";

const ENCODINGS = { text: (text) => text, hex: fromHex, none: () => null };

export function produce(topic) {
  const key = h("input.mono", { placeholder: "None" });
  const partition = h("input", { type: "number", min: 0, max: 2 ** 31 - 1, placeholder: "By the key" });
  const value = h("textarea", { rows: 6 });
  const encoding = select(
    [["text", "Text"], ["hex", "Hex digits"], ["none", "Null, a tombstone"]],
    { onchange: () => (value.disabled = encoding.value === "none") },
  );
  const headers = h("textarea", { rows: 2, placeholder: "name=value" });
  const fields = [
    h("div.row", {}, wideField("Key", key), wideField("Partition", partition)),
    field("Value", value),
    field("Encoding", encoding),
    field("Headers, one on each line", headers),
  ];
  openForm(`Produce to ${topic}`, fields, "Produce", async () => {
    const record = {
      key: key.value || null,
      value: ENCODINGS[encoding.value](value.value),
      headers: pairs(headers.value).map(([name, value]) => ({ name, value })),
    };
    const chosen = partition.value ? partition.valueAsNumber : null;
    const receipt = await call("produce", { topic, partition: chosen, record });
    notify(`Written to partition ${receipt.partition} at offset ${receipt.offset}.`);
    dispatchEvent(new Event("produced"));
  });
}

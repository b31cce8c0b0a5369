import { call } from "../api.js";
import { openForm } from "../dialog.js";
import { h, notify } from "../dom.js";
import { fromHex, pairs } from "../format.js";
import { field, select, wideField } from "../widgets.js";

const ENCODINGS = { text: (text) => text, schema: (text) => text, hex: fromHex, none: () => null };

export function produce(topic) {
  const key = h("input.mono", { placeholder: "None" });
  const partition = h("input", { type: "number", min: 0, max: 2 ** 31 - 1, placeholder: "By the key" });
  const value = h("textarea", { rows: 6 });
  const encoding = select(
    [["text", "Text"], ["schema", "JSON, encoded with a schema"], ["hex", "Hex digits"], ["none", "Null, a tombstone"]],
    { onchange: adapt },
  );
  const keySubject = h("input", { placeholder: "None, the key is text", autocapitalize: "none" });
  const valueSubject = h("input", { value: `${topic}-value`, autocapitalize: "none" });
  const subjects = h("div.row", { hidden: true }, wideField("Key's subject", keySubject), wideField("Value's subject", valueSubject));
  function adapt() {
    value.disabled = encoding.value === "none";
    subjects.hidden = encoding.value !== "schema";
  }
  const headers = h("textarea", { rows: 2, placeholder: "name=value" });
  const fields = [
    h("div.row", {}, wideField("Key", key), wideField("Partition", partition)),
    field("Value", value),
    field("Encoding", encoding),
    subjects,
    field("Headers, one on each line", headers),
  ];
  openForm(`Produce to ${topic}`, fields, "Produce", async () => {
    const record = {
      key: key.value || null,
      value: ENCODINGS[encoding.value](value.value),
      headers: pairs(headers.value).map(([name, value]) => ({ name, value })),
    };
    const chosen = partition.value ? partition.valueAsNumber : null;
    const schemas = subjects.hidden ? {} : { key_subject: keySubject.value || null, value_subject: valueSubject.value };
    const receipt = await call("produce", { topic, partition: chosen, record, ...schemas });
    notify(`Written to partition ${receipt.partition} at offset ${receipt.offset}.`);
    dispatchEvent(new Event("produced"));
  });
}

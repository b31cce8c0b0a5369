// The changes to a topic that cannot be undone. Each says what it will do before it does so.

import { call, operate } from "../api.js";
import { confirm, openForm, showFailure } from "../dialog.js";
import { h, notify } from "../dom.js";
import { count, number, size, sum, visible } from "../format.js";
import { field, positionPicker, table } from "../widgets.js";

const NAMED_GROUPS = 20;

const CUTS = [
  ["Partition", (cut) => cut.partition, ".number"],
  ["First", (cut) => number(cut.start), ".number"],
  ["Last", (cut) => number(cut.offset - 1), ".number"],
];

export function addPartitions(topic) {
  const total = h("input", { type: "number", min: 2, max: 1_000_000, required: true });
  const warning = h("p", {}, "Keys will map to other partitions than before, and partitions cannot be removed again.");
  openForm(`Add partitions to ${topic}`, [warning, field("New total", total)], "Add", async () => {
    await operate("add_partitions", { topic, partitions: total.valueAsNumber });
    notify(`Topic ${topic} has ${count(total.valueAsNumber, "partition")}.`);
  });
}

export function truncate(topic) {
  const before = positionPicker("Delete the records before", [["latest", "The end, which is all"]]);
  const title = `Truncate ${topic}`;
  openForm(title, before.fields, "Preview", async () => {
    const { id, cuts } = await operate("plan_truncate", { topic, before: before.value() });
    if (!cuts.length) throw new Error("no record is that old");
    const records = `up to ${count(sum(cuts.map((cut) => cut.offset - cut.start)), "record")}`;
    const content = [h("p", {}, `This deletes ${records} for good.`), table("Offsets to delete", CUTS, cuts)];
    const offsets = Object.fromEntries(cuts.map((cut) => [cut.partition, cut.offset]));
    const action = () => operate("truncate", { topic, id, offsets });
    // The next dialog opens once this one has closed and given the focus back.
    setTimeout(() => confirm(title, content, "Delete records", action, `Deleted ${records}.`));
  });
}

export async function deleteTopic(topic) {
  const title = `Delete ${topic}`;
  try {
    const [{ id, partitions }, groups] = await Promise.all([call("topic", { name: topic }), operate("groups_reading", { topic })]);
    const bytes = sum(partitions.map((it) => it.size_bytes));
    const names = groups.slice(0, NAMED_GROUPS).map((group) => visible(group.id)).join(", ");
    const typed = h("input", { required: true, autocapitalize: "none", autocomplete: "off" });
    const content = [
      h("p", {}, `This deletes ${count(partitions.length, "partition")}${bytes == null ? "" : ` with ${size(bytes)}`} for good.`),
      groups.length > 0 && h("p.banner.warning", {}, `It is read by ${count(groups.length, "group")}: ${names}`),
      field("Type the topic's name", typed),
    ];
    async function action() {
      if (typed.value.trim() !== topic) throw new Error("that is not the topic's name");
      await operate("delete_topic", { topic, id });
      location.hash = "#topics";
    }
    confirm(title, content, "Delete", action, `Deleted topic ${topic}.`);
  } catch (error) {
    showFailure(title, error);
  }
}

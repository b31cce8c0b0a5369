import { operate } from "../api.js";
import { confirm, openForm } from "../dialog.js";
import { h, notify } from "../dom.js";
import { size, visible, withoutUnit } from "../format.js";
import { list } from "../list.js";
import { rowAction, wideField } from "../widgets.js";

/** In the form, this stands for the default, which the broker has as a null. */
export const DEFAULT = "(default)";
const KINDS = [["user", "User"], ["client-id", "Client id"], ["ip", "IP address"]];
const LIMITS = [
  ["producer_byte_rate", "Produced each second", "10 MiB"],
  ["consumer_byte_rate", "Fetched each second", "10 MiB"],
  ["request_percentage", "Percent of a thread", "50"],
  ["controller_mutation_rate", "Partition changes each second", "10"],
  ["connection_creation_rate", "New connections each second", "10"],
];

const nameIn = (entity, kind) => (kind in entity ? (entity[kind] ?? DEFAULT) : "");
const describe = ({ entity }) => Object.keys(entity).map((kind) => `${kind} ${nameIn(entity, kind)}`).join(" with ");
const labelOf = (limit) => LIMITS.find(([name]) => name === limit)?.[1] ?? limit;
const describeLimit = ([name, value]) => `${labelOf(name)}: ${name.endsWith("byte_rate") ? size(value) : value}`;

/** `limits` are those that `entity` has now. One that the user empties is deleted. */
export function editQuota({ entity, limits }, onSaved = () => {}) {
  const exists = Object.keys(limits).length > 0;
  const names = KINDS.map(([kind]) => h("input", { value: nameIn(entity, kind), disabled: exists, autocapitalize: "none" }));
  const values = LIMITS.map(([name, , example]) => h("input", { value: limits[name], placeholder: `Such as ${example}` }));
  const fields = [
    h("p.quiet", {}, `Name a user, a client id, both, or an address. ${DEFAULT} is for each that has no quota of its own. Each broker enforces the limits by itself.`),
    h("div.row", {}, KINDS.map(([, label], at) => wideField(label, names[at]))),
    h("div.row", {}, LIMITS.map(([, label], at) => wideField(label, values[at]))),
  ];
  openForm("Set a quota", fields, "Save", async () => {
    const given = KINDS.map(([kind], at) => [kind, names[at].value]).filter(([, name]) => name);
    if (!given.length) throw new Error("name a user, a client id or an address");
    if (names[0].value.startsWith("User:")) throw new Error("write the user's name without User:");
    const changes = {};
    LIMITS.forEach(([name, label], at) => {
      const text = withoutUnit(name, values[at].value).trim();
      if (text && !Number.isFinite(Number(text))) throw new Error(`${label} is not a number, or has another unit than KiB, MiB or GiB`);
      if (text || name in limits) changes[name] = text ? Number(text) : null;
    });
    if (!Object.keys(changes).length) throw new Error("give a limit");
    const typed = Object.fromEntries(given.map(([kind, name]) => [kind, name === DEFAULT ? null : name]));
    await operate("change_quota", { entity: exists ? entity : typed, changes });
    notify("Set the quota.");
    onSaved();
  });
}

export function quotasTab(parameters, signal) {
  const changes = (quota) => [
    rowAction("Edit", describe(quota), () => editQuota(quota, quotas.refresh)),
    rowAction("Delete", describe(quota), () => remove(quota)),
  ];
  const quotas = list(parameters, signal, {
    name: "Quotas",
    columns: [
      ["For", (quota) => visible(describe(quota)), ".wrap", describe],
      ["Limits", (quota) => Object.entries(quota.limits).map(describeLimit).join("\n"), ".wrap"],
      ["Change", changes, ".number"],
    ],
    load: () => operate("quotas", {}, signal),
    textOf: describe,
    ifEmpty: "No quotas yet.",
  });

  function remove(quota) {
    const changes = Object.fromEntries(Object.keys(quota.limits).map((name) => [name, null]));
    const action = () => operate("change_quota", { entity: quota.entity, changes }).then(quotas.refresh);
    confirm("Delete a quota", `This lifts the limits of ${describe(quota)}.`, "Delete", action, "Deleted the quota.");
  }

  const add = () => editQuota({ entity: {}, limits: {} }, quotas.refresh);
  return [h("button.primary", { onclick: add }, "Set a quota"), ...quotas.elements];
}

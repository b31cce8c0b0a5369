import { operate } from "../api.js";
import { confirm, openForm } from "../dialog.js";
import { h, notify } from "../dom.js";
import { visible } from "../format.js";
import { list } from "../list.js";
import { badge, checkbox, field, rowAction, select, wideField } from "../widgets.js";

const RESOURCES = ["topic", "group", "transactional-id", "cluster", "delegation-token", "user"];
const OPERATIONS = [
  "read", "write", "describe", "create", "delete", "alter", "describe-configs", "alter-configs", "all",
  "cluster-action", "idempotent-write", "create-tokens", "describe-tokens", "two-phase-commit",
];

const nameOf = ({ name, pattern }) => (pattern === "prefixed" ? `${name}…` : name);
const describe = (acl) => `${acl.permission} ${acl.principal} to ${acl.operation} ${acl.resource} ${nameOf(acl)} from ${acl.host}`;
const named = (names) => select(names.map((name) => [name, name]));

export function aclsTab(parameters, signal) {
  const acls = list(parameters, signal, {
    name: "ACLs",
    columns: [
      ["Principal", (acl) => visible(acl.principal), ".wrap", (acl) => acl.principal],
      ["Operation", (acl) => badge(acl.permission === "allow" ? "good" : "critical", `${acl.permission} ${acl.operation}`), "", (acl) => acl.operation],
      ["Resource", (acl) => `${acl.resource} ${visible(nameOf(acl))}`, ".wrap", (acl) => `${acl.resource} ${acl.name}`],
      ["Pattern", (acl) => acl.pattern, ".optional"],
      ["Host", (acl) => visible(acl.host), ".optional", (acl) => acl.host],
      ["Change", (acl) => rowAction("Delete", describe(acl), () => remove(acl)), ".number"],
    ],
    load: () => operate("acls", {}, signal),
    textOf: describe,
    ifEmpty: "No ACLs yet.",
    choices: [["Resource", RESOURCES.map((name) => [name, name, (acl) => acl.resource === name])]],
  });

  function remove(acl) {
    const action = () => operate("delete_acl", acl).then(acls.refresh);
    confirm("Delete an ACL", `This deletes the rule to ${describe(acl)}.`, "Delete", action, "Deleted the ACL.");
  }

  function add() {
    const input = (attributes) => h("input", { required: true, autocapitalize: "none", ...attributes });
    const [principal, name, host] = [input({ placeholder: "User:alice" }), input({ placeholder: "* for all" }), input({ value: "*" })];
    const [permission, operation, resource] = [["allow", "deny"], OPERATIONS, RESOURCES].map(named);
    const prefix = h("input", { type: "checkbox" });
    resource.onchange = () => (name.disabled = prefix.disabled = resource.value === "cluster");
    const fields = [
      field("Principal", principal),
      h("div.row", {}, wideField("Permission", permission), wideField("Operation", operation)),
      h("div.row", {}, wideField("Type of resource", resource), wideField("Name", name)),
      checkbox("It stands for all that begin like this", prefix),
      field("Host", host),
    ];
    openForm("Add an ACL", fields, "Add", async () => {
      await operate("create_acl", {
        principal: principal.value.trim(),
        permission: permission.value,
        operation: operation.value,
        resource: resource.value,
        name: name.disabled ? "kafka-cluster" : name.value.trim(),
        pattern: prefix.checked && !prefix.disabled ? "prefixed" : "literal",
        host: host.value.trim(),
      });
      notify("Added the ACL.");
      acls.refresh();
    });
  }

  return [h("button.primary", { onclick: add }, "Add an ACL"), ...acls.elements];
}

// The list of subjects, and the form that checks and registers a schema.

import { registry } from "../api.js";
import { openForm } from "../dialog.js";
import { h, notify, route, update } from "../dom.js";
import { pairs, sentence, visible } from "../format.js";
import { list } from "../list.js";
import { errorBanner, field, heading, select, wideField } from "../widgets.js";

const COLUMNS = [["Subject", (name) => h("a", { href: route("subject", { name }) }, visible(name)), ".wrap", (name) => name]];
export const FORMATS = new Map([["AVRO", "Avro"], ["PROTOBUF", "Protobuf"], ["JSON", "JSON Schema"]]);

export const subjectPath = (name) => `/subjects/${encodeURIComponent(name)}`;

export function schemasPage(parameters, signal) {
  const subjects = list(parameters, signal, {
    name: "Subjects",
    columns: COLUMNS,
    load: () => registry("GET", "/subjects", undefined, signal),
    textOf: (name) => name,
    ifEmpty: "No schemas yet.",
  });
  return [heading("Schemas", h("button.primary", { onclick: () => register({}) }, "Register a schema")), ...subjects.elements];
}

/** Reads a line such as `common.proto=common:2`. Without a version it means the latest. */
function reference([name, target]) {
  const [, subject, version = -1] = target.trim().match(/^(.*?)(?::(\d+))?$/);
  return { name, subject, version: Number(version) };
}

/** The form begins with the parts of an earlier version, as far as they are given. */
export function register({ subject = "", schemaType = "AVRO", schema = "", references = [] }) {
  const name = h("input", { required: true, value: subject, placeholder: "TOPIC-value", autocapitalize: "none" });
  const format = select([...FORMATS]);
  format.value = schemaType;
  const text = h("textarea", { rows: 12, required: true, spellcheck: "false" }, schema);
  const lines = references.map((it) => `${it.name}=${it.subject}:${it.version}`).join("\n");
  const needs = h("textarea", { rows: 2, placeholder: "name=subject:version" }, lines);
  const verdict = h("div.stack", { role: "status" });
  const banner = errorBanner();
  const body = () => ({ schemaType: format.value, schema: text.value, references: pairs(needs.value).map(reference) });
  const versions = () => `${subjectPath(name.value.trim())}/versions`;

  async function check() {
    verdict.replaceChildren();
    if (!text.form.reportValidity()) return;
    const { messages } = await registry("POST", `/compatibility${versions()}?verbose=true`, body());
    const problems = messages.map((message) => h("p.banner.critical", {}, sentence(visible(message))));
    update(verdict, messages.length ? problems : h("p.banner.good", {}, "This schema is compatible."));
  }
  text.addEventListener("input", () => verdict.replaceChildren());

  const fields = [
    h("div.row", {}, wideField("Subject", name), field("Format", format)),
    field("Schema", text),
    field("References, one on each line", needs),
    h("div.row", {}, h("button", { type: "button", onclick: () => banner.around(check) }, "Check compatibility")),
    verdict,
    banner.element,
  ];
  openForm("Register a schema", fields, "Register", async () => {
    const { id, version } = await registry("POST", versions(), body());
    notify(`Version ${version} of ${name.value} has the id ${id}.`);
    location.hash = route("subject", { name: name.value.trim(), version });
  });
}

import { heading, tabbed } from "../widgets.js";
import { aclsTab } from "./acls.js";
import { quotasTab } from "./quotas.js";
import { usersTab } from "./users.js";

// Each tab gives its main button, and then its content.
const TABS = new Map([["ACLs", aclsTab], ["Users", usersTab], ["Quotas", quotasTab]]);

export function accessPage(parameters, signal) {
  const [links, tab] = tabbed("access", TABS, parameters);
  const [action, ...content] = tab(parameters, signal);
  return [heading("Access", action), links, ...content];
}

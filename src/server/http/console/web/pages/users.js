import { operate } from "../api.js";
import { confirm, openForm } from "../dialog.js";
import { h, notify } from "../dom.js";
import { visible } from "../format.js";
import { list } from "../list.js";
import { field, rowAction } from "../widgets.js";

export function usersTab(parameters, signal) {
  const changes = ({ name }) => [rowAction("Edit", name, () => setPassword(name)), rowAction("Delete", name, () => remove(name))];
  const users = list(parameters, signal, {
    name: "Users",
    columns: [
      ["User", (user) => visible(user.name), ".wrap", (user) => user.name],
      ["Mechanisms", (user) => user.credentials.map((it) => it.mechanism).join(", "), ".optional"],
      ["Change", changes, ".number"],
    ],
    load: () => operate("users", {}, signal),
    textOf: (user) => user.name,
    ifEmpty: "No SCRAM users yet.",
  });

  function setPassword(existing) {
    const user = h("input", { required: true, value: existing, disabled: existing != null, autocapitalize: "none", autocomplete: "off" });
    const secret = () => h("input", { type: "password", required: true, autocomplete: "new-password" });
    const [password, again] = [secret(), secret()];
    const fields = [field("Name", user), field("Password", password), field("Once more", again)];
    openForm(existing == null ? "Add a user" : "Change a password", fields, "Save", async () => {
      if (password.value !== again.value) throw new Error("the two passwords differ");
      const name = existing ?? user.value.trim();
      if (existing == null && (await operate("users")).some((it) => it.name === name)) throw new Error("that user exists already");
      await operate("set_password", { user: name, password: password.value });
      notify(`Set the password of ${visible(name)}.`);
      users.refresh();
    });
  }

  function remove(user) {
    const action = () => operate("delete_user", { user }).then(users.refresh);
    confirm(`Delete ${user}`, "The user can no longer log in with a SCRAM password. Its ACLs stay.", "Delete", action, `Deleted ${user}.`);
  }

  return [h("button.primary", { onclick: () => setPassword(null) }, "Add a user"), ...users.elements];
}

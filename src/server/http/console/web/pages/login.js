import { call, session } from "../api.js";
import { h } from "../dom.js";
import { errorBanner, field, heading, select } from "../widgets.js";

/** Shows the form in `main`, and resolves once a login has worked. */
export function logIn(main, mechanisms) {
  const ended = session.get() && h("p.banner.warning", { role: "status" }, "Your session has ended. Log in again to go on.");
  session.set(null);
  const banner = errorBanner();
  const mechanism = select(mechanisms.map((name) => [name, name]), { onchange: adapt });
  const user = h("input", { required: true, autocomplete: "username", autocapitalize: "none" });
  const password = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const fields = [field("User", user), field("Password", password), field("Mechanism", mechanism)];
  function adapt() {
    const takesToken = mechanism.value === "OAUTHBEARER";
    fields[0].hidden = user.disabled = takesToken;
    fields[1].firstChild.textContent = takesToken ? "Token" : "Password";
    fields[2].hidden = mechanisms.length === 1;
  }
  adapt();

  return new Promise((resolve) => {
    function onsubmit(event) {
      event.preventDefault();
      banner.around(async () => {
        const login = { mechanism: mechanism.value, user: user.value, password: password.value };
        session.set(await call("log_in", login));
        resolve();
      });
    }
    const hint = h("p.quiet", {}, "Use the same login as in a Kafka client.");
    const content = [heading("Log in"), ended, hint, fields, banner.element, h("button.primary", {}, "Log in")];
    main.replaceChildren(h("form.card.stack.login", { onsubmit }, content));
    (user.disabled ? password : user).focus();
  });
}

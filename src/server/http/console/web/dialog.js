// Modal dialogs. The browser keeps the focus inside one, closes it on Escape, and gives the focus back.

import { h, notify } from "./dom.js";
import { sentence, visible } from "./format.js";
import { errorBanner } from "./widgets.js";

const MAX_FAILURES = 5;

export function openDialog(title, content, classes = "") {
  const dialog = h(
    `dialog${classes}`,
    { "aria-label": visible(title), onclose: () => dialog.remove() },
    h("div.stack", {}, h("h2", {}, visible(title)), content),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Shows an error that has no dialog to appear in, on every page, until it is dismissed. */
export function showFailure(title, error) {
  const dismiss = h("button", { onclick: () => failure.remove() }, "Dismiss");
  const text = h("p.grow", {}, h("strong", {}, `${visible(title)}: `), sentence(visible(error.message)));
  const failure = h("div.banner.critical.row.middle", { role: "alert" }, text, dismiss);
  const failures = document.getElementById("failures");
  failures.append(failure);
  if (failures.children.length > MAX_FAILURES) failures.firstChild.remove();
}

/** A form that closes once `action` has worked, and otherwise says why not. */
export function openForm(title, fields, actionLabel, action, tone = "primary") {
  const banner = errorBanner();
  const submit = h(`button.${tone}`, {}, actionLabel);
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled === "true") return;
    submit.ariaDisabled = "true";
    try {
      await action();
      dialog.close();
    } catch (error) {
      if (dialog.open) banner.show(error);
      else showFailure(title, error);
    }
    submit.ariaDisabled = "false";
  }
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div.row.end", {}, cancel, submit);
  const dialog = openDialog(title, h("form.stack", { onsubmit }, fields, banner.element, buttons));
}

/** Asks before something that cannot be undone. Cancel has the focus. `done` is said afterwards. */
export function confirm(title, consequence, actionLabel, action, done) {
  const content = typeof consequence === "string" ? h("p", {}, visible(consequence)) : consequence;
  const act = async () => {
    await action();
    notify(visible(done));
  };
  openForm(title, content, actionLabel, act, "danger");
}

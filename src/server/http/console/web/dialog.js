// Modal dialogs. The browser keeps the focus inside one, closes it on Escape, and gives the focus back.

import { h } from "./dom.js";
import { visible } from "./format.js";
import { errorBanner } from "./widgets.js";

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

/** A form that closes once `action` has worked, and otherwise says why not. */
export function openForm(title, fields, actionLabel, action) {
  const banner = errorBanner();
  const submit = h("button.primary", {}, actionLabel);
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled === "true") return;
    submit.ariaDisabled = "true";
    if (await banner.around(action)) dialog.close();
    submit.ariaDisabled = "false";
  }
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div.row.end", {}, cancel, submit);
  const dialog = openDialog(title, h("form.stack", { onsubmit }, fields, banner.element, buttons));
}

// Builds the page. A string only ever becomes a text node, so nothing that a user wrote is markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** An element. `tag` may end in classes, as in "p.quiet"; attributes named on... are listeners. */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value === true) element.setAttribute(key, "");
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

/**
 * Makes `target` hold `children`, changing only what differs, so that focus and selection survive a
 * refresh. Of listeners, it updates only `onclick`.
 */
export function update(target, ...children) {
  keepingFocus(target, () => patchChildren(target, h("div", {}, children)));
}

const identity = (control) => control.getAttribute("href") ?? control.ariaLabel;

/** Runs `change`, and has the focus follow its link or button, which may be in another row by then. */
export function keepingFocus(within, change) {
  const focused = within.contains(document.activeElement) && identity(document.activeElement);
  change();
  if (!focused || identity(document.activeElement) === focused) return;
  const moved = [...within.querySelectorAll("a, button")].find((control) => identity(control) === focused);
  (moved ?? document.querySelector("main")).focus({ preventScroll: true });
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((child, index) => {
    const kept = old.childNodes[index];
    if (!kept) old.append(child);
    else if (kept.nodeName !== child.nodeName) kept.replaceWith(child);
    else if (!kept.isEqualNode(child) || hasButton(child)) patch(kept, child);
  });
}

const hasButton = (node) => node.nodeName === "BUTTON" || node.querySelector?.("button");

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  old.onclick = fresh.onclick;
  patchChildren(old, fresh);
}

/** The address of a page. */
export function route(page, parameters) {
  return `#${page}?${new URLSearchParams(parameters)}`;
}

/** Puts a view's state into the address, so that it survives a reload. An empty value is left out. */
export function remember(changes) {
  const [page, query] = location.hash.split("?");
  const parameters = new URLSearchParams(query);
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") parameters.delete(name);
    else parameters.set(name, value);
  }
  history.replaceState(null, "", route(page.slice(1), parameters));
}

let noticeTimer;

/** Says for a few seconds that something was done. */
export function notify(text) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), 8000);
}

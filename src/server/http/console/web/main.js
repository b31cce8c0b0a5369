// Shows the page that the address names, after a login where one is needed.

import { call, session } from "./api.js";
import { h, keepingFocus } from "./dom.js";
import { controllerNotice } from "./live.js";
import { accessPage } from "./pages/access.js";
import { brokersPage } from "./pages/brokers.js";
import { bucketPage } from "./pages/bucket.js";
import { clientsPage } from "./pages/clients.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { logIn } from "./pages/login.js";
import { mirrorsPage } from "./pages/mirrors.js";
import { overviewPage } from "./pages/overview.js";
import { schemasPage } from "./pages/schemas.js";
import { subjectPage } from "./pages/subject.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { transactionsPage } from "./pages/transactions.js";
import { errorBanner } from "./widgets.js";

// Each page with its section. A page takes its parameters and an abort signal, and returns elements.
const PAGES = new Map([
  ["#overview", [overviewPage, "#overview"]],
  ["#brokers", [brokersPage, "#brokers"]],
  ["#topics", [topicsPage, "#topics"]],
  ["#topic", [topicPage, "#topics"]],
  ["#groups", [groupsPage, "#groups"]],
  ["#group", [groupPage, "#groups"]],
  ["#clients", [clientsPage, "#clients"]],
  ["#transactions", [transactionsPage, "#transactions"]],
  ["#access", [accessPage, "#access"]],
  ["#schemas", [schemasPage, "#schemas"]],
  ["#subject", [subjectPage, "#schemas"]],
  ["#mirrors", [mirrorsPage, "#mirrors"]],
  ["#bucket", [bucketPage, "#bucket"]],
]);

const main = document.querySelector("main");
const sections = document.querySelector("header nav");
let leaving, notice;

function show() {
  leaving?.abort();
  leaving = new AbortController();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  const [name, query] = location.hash.split("?");
  const [page, section] = PAGES.get(name) ?? PAGES.get("#overview");
  for (const link of sections.children) link.ariaCurrent = link.hash === section ? "page" : null;
  main.replaceChildren(notice, ...page(new URLSearchParams(query), leaving.signal));
}

function showAccount() {
  const logOut = () => call("log_out").finally(session.end);
  const name = h("span.quiet", {}, session.get().user);
  document.getElementById("account").append(name, h("button", { onclick: logOut }, "Log out"));
}

const banner = errorBanner();
main.replaceChildren(banner.element);
await banner.around(async () => {
  const { admitted, mechanisms } = await call("session");
  if (!admitted) await logIn(main, mechanisms);
  if (session.get()) showAccount();
  sections.hidden = false;
  notice = controllerNotice();
  addEventListener("hashchange", () => {
    keepingFocus(main, show);
    if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  show();
});

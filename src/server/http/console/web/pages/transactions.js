import { operate } from "../api.js";
import { confirm } from "../dialog.js";
import { h } from "../dom.js";
import { UNKNOWN, age, visible } from "../format.js";
import { list } from "../list.js";
import { badge, heading, rowAction } from "../widgets.js";

const HANGING = "Hanging";
const TONES = { Ongoing: "good", [HANGING]: "critical" };

const asRow = (it) => ({ ...it, state: HANGING, partitions: [`${it.topic}-${it.partition} from offset ${it.start_offset}`] });

export function transactionsPage(parameters, signal) {
  let open;
  async function load() {
    open = await operate("transactions", {}, signal);
    return [...open.hanging.map(asRow), ...open.coordinated];
  }
  const transactions = list(parameters, signal, {
    name: "Transactions",
    columns: [
      ["Transaction", (it) => visible(it.id ?? `in ${it.partitions[0]}`), ".clip", (it) => it.id ?? ""],
      ["Producer", (it) => it.producer_id, ".number.optional", (it) => it.producer_id],
      ["State", (it) => badge(TONES[it.state] ?? "warning", it.state), "", (it) => it.state],
      ["Age", (it) => age(it.age_ms), ".number", (it) => it.age_ms],
      ["Timeout", (it) => (it.timeout_ms == null ? UNKNOWN : age(it.timeout_ms)), ".number.optional"],
      ["Partitions", (it) => it.partitions.join(", "), ".clip.optional"],
      ["Change", abortAction, ".number"],
    ],
    load,
    textOf: (it) => [it.id, it.producer_id, ...it.partitions].join(" "),
    ifEmpty: "No transaction is open.",
    choices: [["State", Object.keys(TONES).map((state) => [state.toLowerCase(), state, (it) => it.state === state])]],
    notices: () => [
      !open.is_complete && h("p.banner.warning", {}, "Some coordinators do not answer, so transactions may be missing."),
      open.hanging.length > 0 && h("p.banner.critical", {}, "No coordinator knows a hanging transaction, so it ends only if you abort it."),
    ],
  });

  function abortAction({ id, state, age_ms, topic, partition, start_offset, partitions }) {
    const hangs = state === HANGING;
    if (!hangs && !(state === "Ongoing" && id != null)) return null;
    const name = hangs ? partitions[0] : id;
    const abort = () => (hangs ? operate("abort_hanging", { topic, partition, start_offset }) : operate("abort_transaction", { id, age_ms }));
    const consequence = `Consumers with read_committed never see its records.${hangs ? "" : " Its producer is fenced."}`;
    const ask = () => confirm(`Abort ${name}`, consequence, "Abort", () => abort().then(transactions.refresh), "Aborted the transaction.");
    return rowAction("Abort", name, ask);
  }

  return [heading("Transactions"), ...transactions.elements];
}

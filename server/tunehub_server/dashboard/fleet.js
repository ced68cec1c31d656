// Devices and their workers.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { NONE, ago, count, plural, sum } from "./format.js";
import {
  alertArea,
  badge,
  empty,
  figures,
  heading,
  jobLink,
  loading,
  notice,
  operatorLabel,
  table,
  workerCommand,
} from "./parts.js";
import { poll } from "./poll.js";

const work = ({ job, operator }) =>
  job ? [operator && operatorLabel(operator), h("div.small", "job ", jobLink(job))] : NONE;

const stateOf = (worker) => (worker.sick ? "sick" : worker.state);

const COLUMNS = [
  [
    "Worker",
    (w) => [
      h("b.mono", w.id),
      h("div.muted.small", `${w.device} · TVM ${Object.values(w.engines).join(", ")}`),
    ],
    "lead",
  ],
  ["State", (w) => badge(stateOf(w))],
  ["Trials a minute", (w) => count(w.trials_per_minute), "number"],
  ["Last seen", (w) => ago(w.last_seen), "number"],
  ["Current task", work, "wide"],
  [
    "Last error",
    (w) => (w.last_error ? h("pre.error-text", { tabindex: 0 }, w.last_error) : NONE),
    "wide",
  ],
];

function deviceCard(device, workers, backlog) {
  const ours = workers.filter((worker) => worker.device === device.name);
  const state = !device.workers
    ? "no worker"
    : (["busy", "idle", "sick"].find((name) => ours.some((w) => stateOf(w) === name)) ?? "idle");
  const values = {
    Workers: device.workers,
    "Queue depth": backlog.devices.find((entry) => entry.device === device.name)?.waiting ?? 0,
    "Trials a minute": sum(ours.map((worker) => worker.trials_per_minute)),
    "Verified records": count(device.records),
  };
  return h(
    "article.card.stack",
    h(
      "div",
      h("div.spread", h("h3.mono", device.name), badge(state)),
      h("p.muted.small", device.model),
      h("p.muted.small.mono", device.target),
    ),
    figures(values),
  );
}

export function fleetPage({ signal }) {
  const [alerts, content] = [alertArea(), h("div.stack", h("section.card", loading()))];

  async function refresh() {
    const paths = ["v1/devices", "v1/workers", "v1/dashboard/backlog", "healthz"];
    const [devices, { items: workers }, backlog, health] = await Promise.all(
      paths.map((path) => get(path, { signal })),
    );
    render(
      content,
      h(
        "div.alerts",
        !health.queue &&
          notice("bad", "The server cannot reach Redis, so jobs wait. Its log says why."),
        backlog.unplaced > 0 &&
          notice(
            "warn",
            `No worker can serve ${plural(backlog.unplaced, "operator")} yet. `,
            h("a", { href: "#/jobs" }, "Each job"),
            " says what it waits for.",
          ),
      ),
      h(
        "div.devices",
        devices.items.map((device) => deviceCard(device, workers, backlog)),
      ),
      h(
        "section.card.flush",
        workers.length
          ? table("Workers", COLUMNS, workers)
          : empty("No workers", "On a machine with a device to tune for, run ", workerCommand()),
      ),
    );
  }

  poll(refresh, { every: 2000, alerts, signal });
  return [
    heading("Fleet", "The devices that this server knows, and the workers that measure on them."),
    alerts,
    content,
  ];
}

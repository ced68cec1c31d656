// The list of jobs.

import { get, queryString } from "./api.js";
import { h, render } from "./dom.js";
import { ENGINES, ago, count, runTime } from "./format.js";
import { alertArea, badge, empty, heading, jobLink, loading, operatorLabel, table } from "./parts.js";
import { poll } from "./poll.js";

const resolved = ({ resolved, total }) =>
  h(
    "span.meter",
    h("progress", { value: resolved, max: total || 1, "aria-hidden": "true" }),
    `${resolved} of ${total}`,
  );

function what({ id, name, subject, total }) {
  const isModel = /\.onnx$/i.test(subject);
  const content = isModel
    ? subject
    : [operatorLabel(subject), total > 1 && ` and ${count(total - 1)} more`];
  const isNamed = name && name !== subject;
  return [
    isNamed || isModel ? h("b", name || subject) : content,
    h("div.muted.small", jobLink(id), isNamed && subject && [" · ", content]),
  ];
}

const where = ({ devices, engine }) => [
  devices.join(", ") || "No device",
  h("div.muted.small", ENGINES[engine] ?? engine),
];

const COLUMNS = [
  ["Job", what, "lead"],
  ["Device and engine", where, "wide"],
  ["State", (job) => badge(job.state)],
  ["Resolved", resolved],
  ["Trials asked", (job) => (job.trials ? count(job.trials) : "automatic"), "number"],
  ["Run time", runTime, "number"],
  ["Submitted", (job) => ago(job.created_at), "number"],
];

export function jobsPage({ query, signal }) {
  const before = query.get("before");
  const [alerts, list, pages] = [alertArea(), h("section.card.flush", loading()), h("div.actions")];

  async function refresh() {
    const { items, next } = await get("v1/jobs", { query: { before }, signal });
    const advice = [
      h("a", { href: "#/" }, "Paste build output"),
      ", or run ",
      h("code", "tunehub tune"),
      " with this server.",
    ];
    const rows = table("Jobs", COLUMNS, items, ({ id }) => ({ "data-key": id }));
    render(list, items.length ? rows : empty("No jobs yet", advice));
    render(
      pages,
      before && h("a.button", { href: "#/jobs", "data-key": "newest" }, "Newest"),
      next && h("a.button", { href: `#/jobs${queryString({ before: next })}` }, "Older"),
    );
  }

  poll(refresh, { every: 2000, alerts, fills: [list], signal });
  return [
    heading("Jobs", "Everyone's jobs on this server, the newest first."),
    alerts,
    list,
    pages,
  ];
}

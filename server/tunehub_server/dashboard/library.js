// Searches what is tuned already. The address holds the search and the page.

import { get, queryString } from "./api.js";
import { h, render } from "./dom.js";
import { count, plural } from "./format.js";
import { alertArea, attempt, button, empty, field, heading, loading, notice } from "./parts.js";
import { poll } from "./poll.js";
import { fileName, recordTable, saveLog, withdraw } from "./records.js";

const TYPING_PAUSE = 200;
const MOST_BUTTONS = 2;
const TEXT_CHARACTERS = 200;

function offer(select, everything, names, chosen) {
  const all = [...new Set([...names, chosen])].filter(Boolean);
  render(
    select,
    h("option", { value: "" }, everything),
    all.map((name) => h("option", { value: name, "data-key": name }, name)),
  );
  select.value = chosen;
}

const tuneItNow = (layer) => h("a", { href: `#/${queryString({ layer })}` }, "tune it now");

function nothing({ devices, unmatched, missing_layer }, { text, device, operator }) {
  if (!devices.length) {
    return empty(
      "The library is empty",
      "Whatever anyone tunes appears here. Import a log with ",
      h("code", "tunehub log push"),
      ", or ",
      missing_layer ? tuneItNow(missing_layer) : h("a", { href: "#/" }, "start a job"),
      ".",
    );
  }
  const among = device || operator ? " under these filters" : "";
  const words = unmatched.map((word, i) => [i > 0 && " or ", h("code", word)]);
  const why = words.length
    ? ["No record", among, " has ", words]
    : `No record${among}${text.trim() ? " has all of these words" : ""}`;
  return empty("Nothing matches", why, ". Search for less, or ", tuneItNow(missing_layer), ".");
}

function pager({ items, total, offset, previous, next }, filter) {
  const link = (words, to) =>
    to != null &&
    h("a.button", { href: `#/library${queryString({ ...filter, offset: to || null })}` }, words);
  const paged = previous != null || next != null;
  const range = paged ? `${count(offset + 1)}–${count(offset + items.length)} of ` : "";
  return [
    total > 0 && h("p.muted", { role: "status" }, range + plural(total, "workload")),
    paged && h("div.actions", link("Previous", previous), link("Next", next)),
  ];
}

export function libraryPage({ query, signal }) {
  const filter = {
    text: (query.get("text") ?? "").slice(0, TEXT_CHARACTERS),
    device: query.get("device") ?? "",
    operator: query.get("operator") ?? "",
  };
  const controls = {
    text: h("input", {
      type: "search",
      maxlength: TEXT_CHARACTERS,
      placeholder: "56x56 3x3 stride=2, or a whole layer",
      autocapitalize: "off",
      value: filter.text,
    }),
    device: h("select"),
    operator: h("select"),
  };
  const [alerts, failures, remarks] = [alertArea(), alertArea(), h("div.alerts")];
  const [logs, pages] = [h("div.actions"), h("div.spread")];
  const list = h("section.card.flush", loading());
  let offset = /^\d{1,9}$/.test(query.get("offset")) ? query.get("offset") : null;
  let timer;

  const onDownload = attempt(failures, saveLog);
  const onWithdraw = attempt(failures, async (entry) => (await withdraw(entry)) && refreshNow());

  function showLogs(found) {
    const offered = found.logs.filter(({ device }) =>
      filter.device ? device === filter.device : found.logs.length <= MOST_BUTTONS,
    );
    render(
      logs,
      offered.map((log) => button(`Download ${fileName(log)}`, () => onDownload(log))),
    );
  }

  function show(found) {
    offer(controls.device, "All devices", found.devices, filter.device);
    offer(controls.operator, "All operators", found.operators, filter.operator);
    showLogs(found);
    const { items, missing_layer: layer } = found;
    render(
      remarks,
      layer &&
        items.length > 0 &&
        notice("plain", "None of these is exactly ", h("code", layer), ". You can ", tuneItNow(layer), "."),
      items.some((entry) => entry.imported) &&
        h(
          "p.muted.small",
          h("b", "Imported"),
          " records come from pushed logs. Their times are what those logs claim, and are not verified.",
        ),
    );
    render(list, items.length ? recordTable(items, onDownload, onWithdraw) : nothing(found, filter));
    render(pages, pager(found, filter));
  }

  async function refresh() {
    const asked = queryString({ ...filter, offset });
    const found = await get(`v1/dashboard/library${asked}`, { signal }).catch((error) => {
      // Rows that another search found would pass for this one's.
      if (list.ariaBusy) for (const part of [logs, remarks, list, pages]) render(part);
      throw error;
    });
    if (asked === queryString({ ...filter, offset })) {
      show(found);
      list.ariaBusy = null;
    }
    return false;
  }

  const refreshNow = poll(refresh, { every: 2000, alerts, fills: [list], signal });
  for (const [name, control] of Object.entries(controls)) {
    control.oninput = () => {
      [filter[name], offset, list.ariaBusy] = [control.value, null, "true"];
      history.replaceState(null, "", `#/library${queryString(filter)}`);
      clearTimeout(timer);
      timer = setTimeout(refreshNow, TYPING_PAUSE);
    };
  }
  return [
    heading(
      "Library",
      "The best record of every workload that the team has tuned or imported.",
      logs,
    ),
    alerts,
    failures,
    h(
      "div.filters",
      { role: "search" },
      field("Search", controls.text),
      field("Device", controls.device),
      field("Operator", controls.operator),
    ),
    remarks,
    list,
    pages,
  ];
}

// Everything around the map: the header, alerts, the chosen place and the zones.

import { drawChart } from "./chart.js";
import { $, element, number, percent, signed } from "./text.js";

const MARKS = { "far below": "▼▼", below: "▼", usual: "", above: "▲", "far above": "▲▲" };
const REASONS_SHOWN = 5;

export function showFreshness(update, clock) {
  const end = update?.frames_until;
  const until = end && `${(update.stale ? clock.date : clock.day)(end)} ${clock.time(end)}`;
  let [state, warning] = [`Live, data to ${until}`, null];
  if (!update) [state, warning] = ["Offline", "The server does not answer. What is shown may be old."];
  else if (!until) state = "Waiting for data";
  else if (update.stale) [state, warning] = [`Stale, data to ${until}`, `This feed is stale. ${update.reason}`];
  $("#freshness dd").textContent = state;
  $("#freshness").classList.toggle("bad", !update || update.stale);
  Object.assign($("#banner"), { textContent: warning, hidden: !warning });
  const forecast = update?.forecast;
  if (update) $("#model dd").textContent = forecast ? modelName(forecast) : "No forecast yet";
}

function modelName({ model, model_version: version }) {
  return version === "baseline" ? `${model} (baseline)` : `${model}, version ${version}`;
}

export function showScore({ mae, skill }) {
  const against = skill == null ? "" : `, ${Math.round(100 * Math.abs(skill))}% ${skill < 0 ? "worse" : "better"} than persistence`;
  $("#score dd").textContent = mae == null ? "Not scored yet" : `${number(mae)} per cell${against}`;
}

export function placeOfAlert(alert) {
  return alert.zone == null ? { row: alert.cell[0], col: alert.cell[1] } : { name: alert.zone };
}

export function showAlerts(alerts, forecast, clock, choose) {
  const items = alerts.map((alert) => {
    const where = alert.zone ?? `${alert.near == null ? "Cell" : `In ${alert.near}, cell`} ${alert.cell.join(", ")}`;
    const [what, against] =
      alert.kind === "capacity"
        ? ["over capacity", `capacity ${number(alert.limit)}`]
        : ["far above usual", alert.usual == null ? "usually hidden" : `usually ${number(alert.usual)}`];
    const button = element(
      "button",
      { onclick: () => choose(placeOfAlert(alert)) },
      element("strong", {}, `▲ ${where}: ${what}`),
      `${number(alert.value)} ${alert.unit} forecast for ${clock.time(alert.time)}, ${against}`,
    );
    return element("li", {}, button);
  });
  const calm = forecast && !forecast.flags.includes("preview") ? "No crowding is forecast." : "Alerts need a running worker.";
  $("#alerts").replaceChildren(...(items.length ? items : [element("li", {}, calm)]));
}

export function showPlace(title, series, time, kind, clock) {
  $("#detail").hidden = false;
  $("#place").textContent = title;
  const point = series.hours.find((hour) => Date.parse(hour.time) === time)?.[kind];
  const [figure, verdict] = describe(point, series.unit, kind);
  $("#figure").replaceChildren(...figure);
  $("#verdict").textContent = verdict;
  drawChart($("#chart"), series, time, clock);
}

function describe(point, unit, kind) {
  if (point?.status === "hidden") return [[element("strong", {}, "Hidden")], "Too few to show without risk to privacy."];
  if (point?.value == null) return [[element("strong", {}, "No data")], "Nothing is known for this hour."];
  const interval = point.lower == null ? "" : `, ${number(point.lower)} to ${number(point.upper)}`;
  const level = point.level === "usual" ? "About as usual" : `${point.level} usual`.replace(/^./, (first) => first.toUpperCase());
  const usual = point.usual == null ? "usually hidden" : `${percent(point.ratio)} on ${number(point.usual)}`;
  const verdict = point.level ? `${level}: ${usual}.` : "Too little history to say what is usual.";
  return [
    [element("strong", {}, number(point.value)), ` ${unit} ${kind}${interval}`],
    point.status === "partial" ? `${verdict} Part of the zone is not reporting.` : verdict,
  ];
}

export function showReasons(explanation, clock) {
  $("#why").hidden = !explanation;
  if (!explanation) return;
  const { time, base, categories } = explanation;
  const reasons = categories.filter(({ contribution }) => contribution).slice(0, REASONS_SHOWN);
  $("#why h3").textContent = `What moves the forecast for ${clock.time(time)} from its base of ${number(base)}`;
  $("#why ul").replaceChildren(
    ...reasons.map(({ name, contribution: value }) => {
      const bar = element("i", { className: value > 0 ? "up" : "" });
      bar.style.width = `${(100 * Math.abs(value)) / Math.abs(reasons[0].contribution)}%`;
      return element("li", {}, element("span", {}, name), bar, element("span", {}, signed(value)));
    }),
  );
}

export function showZones(zones, kind, unit, chosen, choose) {
  $("#ranking").hidden = !zones.length;
  $("#ranking-unit").textContent = unit;
  const ranked = [...zones].sort((one, other) => (other[kind]?.value ?? -1) - (one[kind]?.value ?? -1));
  const rows = ranked.map(({ name, [kind]: point }) =>
    element(
      "tr",
      { className: name === chosen?.name ? "chosen" : "", onclick: () => choose({ name }) },
      element("td", {}, element("button", {}, name)),
      element("td", {}, point?.status === "hidden" ? "hidden" : number(point?.value)),
      element("td", {}, number(point?.per_km2)),
      element(
        "td",
        { className: point?.level ?? "" },
        point?.status === "partial" ? "partial" : point?.level ? `${MARKS[point.level]} ${percent(point.ratio)}` : "–",
      ),
    ),
  );
  $("#ranking tbody").replaceChildren(...rows);
}

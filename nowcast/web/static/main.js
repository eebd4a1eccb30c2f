// The page's state, and what changes it.

import { follow, get } from "./api.js";
import { GridMap } from "./canvas.js";
import { layerOf, zoneColumns } from "./layers.js";
import * as panels from "./panels.js";
import { $, HOUR_MS, clockOf, element, iso } from "./text.js";

const [HOURS_BACK, HOURS_AHEAD] = [24, 24];
const ARROWS = { ArrowUp: [1, 0], ArrowDown: [-1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const state = { layer: "observed", by: "cells", picked: null, alerts: [], hours: new Map() };
let city, clock, map;

const slider = $("#slider");
const timeAt = (offset) => state.next + offset * HOUR_MS;
const zoneIndex = (name) => city.zones.findIndex((zone) => zone.name === name);
// Hours that have not closed have only a forecast.
const kindAt = (offset) => (offset >= 0 || state.layer === "forecast" ? "forecast" : "observed");

function load(offset) {
  const [time, hours] = [iso(timeAt(offset)), state.hours];
  if (!hours.has(time)) {
    const both = Promise.all([get("cells", { time }), get("zones", { time })]);
    both.catch(() => hours.delete(time));
    hours.set(time, both);
  }
  return hours.get(time);
}

async function render() {
  if (!state.next) return;
  const [offset, version] = [slider.valueAsNumber, state.version];
  const [cells, { zones }] = await load(offset);
  if (offset !== slider.valueAsNumber || version !== state.version) return; // overtaken
  const kind = kindAt(offset);
  state.shown = { time: timeAt(offset), kind };
  if (!state.picked) state.chosen = mostPressing(cells[kind], zones, kind);
  drawLayer(cells, zones, kind);
  drawControls(cells[kind], offset, kind);
  panels.showZones(zones, kind, city.unit, state.chosen, choose);
  document.body.dataset.drawn = iso(timeAt(offset));
  for (const near of [offset - 1, offset + 1]) if (near >= -HOURS_BACK && near < HOURS_AHEAD) load(near);
  await drawPlace();
}

// Until somebody picks a place, the panel follows the newest alert, or else the fullest place.
function mostPressing(cells, zones, kind) {
  const alert = state.alerts.find(({ zone }) => zone == null || zoneIndex(zone) >= 0);
  if (alert) return panels.placeOfAlert(alert);
  if (state.chosen) return state.chosen;
  const values = (zones.length ? zones.map((zone) => zone[kind]?.value) : cells?.value) ?? [];
  const fullest = values.reduce((best, value, at) => ((value ?? 0) > (values[best] ?? 0) ? at : best), 0);
  return zones.length ? { name: zones[fullest].name } : { row: Math.floor(fullest / city.grid.cols), col: fullest % city.grid.cols };
}

function drawLayer(cells, zones, kind) {
  const byZone = state.by === "zones";
  const columns = byZone ? { observed: zoneColumns(zones, "observed"), forecast: zoneColumns(zones, "forecast") } : cells;
  const layer = (state.drawn = layerOf(state.layer, kind, columns, {
    unit: `${city.unit} per ${byZone ? "km²" : "cell"}`,
    peak: (byZone ? state.peaks.zone_per_km2 : state.peaks.cell) || 1,
    far: city.alert_ratio,
  }));
  const colourOf = (at) => (layer.values?.[at] == null ? null : layer.scale.colour(layer.values[at]));
  const { name, row, col } = state.chosen;
  map.mark(
    name == null ? { cells: [row * city.grid.cols + col] } : { zone: zoneIndex(name) },
    state.alerts.map((alert) => (alert.zone == null ? { cells: alert.cells } : { zone: zoneIndex(alert.zone) })),
  );
  if (byZone) map.showZones(zones.map((_, at) => (layer.hidden.includes(at) ? "hidden" : colourOf(at))));
  else map.showCells(colourOf, layer.hidden);
  Object.assign($("#empty"), { textContent: layer.absent, hidden: Boolean(layer.values) });
  $("#legend-title").textContent = layer.title;
  $("#ramp").style.background = layer.scale.gradient;
  $("#ticks").replaceChildren(...layer.scale.ticks.map((tick) => element("span", {}, tick)));
}

function drawControls(source, offset, kind) {
  const time = timeAt(offset);
  const pressed = [state.layer === "observed" ? kind : state.layer, state.by];
  for (const button of document.querySelectorAll(".toolbar button")) button.ariaPressed = pressed.includes(button.value);
  slider.ariaValueText = $("#when").textContent = `${clock.day(time)} ${clock.time(time)}–${clock.time(time + HOUR_MS)}`;
  const origin = source?.issued ? `forecast issued ${clock.weekday(source.issued)} ${clock.time(source.issued)}` : kind;
  const flags = source?.flags.filter((flag) => flag !== "simulated") ?? [];
  $("#what").textContent = source ? [origin, ...flags].join(" · ") : "";
  const marks = [-24, -12, 0, 12, 24].map((at) => (at ? `${clock.weekday(timeAt(at))} ${clock.time(timeAt(at))}` : "now"));
  $("#marks").replaceChildren(...marks.map((mark) => element("span", {}, mark)));
}

async function drawPlace() {
  const { name, row, col } = state.chosen;
  const cell = `cells/${row}/${col}`;
  const key = JSON.stringify([state.chosen, state.version]);
  if (state.place?.key !== key) {
    const range = { start: iso(timeAt(-2 * HOURS_BACK)), end: iso(timeAt(HOURS_AHEAD)) };
    const series = name == null ? get(`${cell}/series`, range) : get("zones/series", { name, ...range });
    const place = (state.place = { key, series });
    series.catch(() => (place.key = null));
    explain();
  }
  const series = await state.place.series;
  if (state.place?.key !== key) return;
  const around = name == null && city.zones[map.placeAt([col + 0.5, city.grid.rows - row - 0.5]).zone]?.name;
  const title = name ?? `Cell ${row}, ${col}${around ? ` in ${around}` : ""}`;
  panels.showPlace(title, series, state.shown.time, state.shown.kind, clock);
}

// Explanations are slow, so only a picked cell gets one, and one is asked for at a time.
async function explain() {
  const picked = state.picked;
  if (state.explaining || picked?.row == null) return;
  state.explaining = true;
  // A hidden cell has none, and the panel does without.
  const explanation = await get(`cells/${picked.row}/${picked.col}/explanation`).catch(() => null);
  state.explaining = false;
  if (picked === state.picked) panels.showReasons(explanation, clock);
  else explain();
}

// A model's first explanation takes the server seconds, so ask for one before anybody waits for it.
async function prepareExplanations() {
  const [{ forecast }] = await load(0);
  const at = forecast?.value.findIndex((value) => value != null) ?? -1;
  if (at < 0 || ["baseline", state.prepared].includes(forecast.model_version)) return;
  state.prepared = forecast.model_version;
  const cell = `cells/${Math.floor(at / city.grid.cols)}/${at % city.grid.cols}`;
  get(`${cell}/explanation`, { time: forecast.issued }).catch(() => null);
}

function choose(place) {
  state.picked = state.chosen = place;
  state.place = null;
  panels.showReasons(null);
  render();
}

function pick(place) {
  if (!place) return;
  if (state.by === "cells") choose({ row: place.row, col: place.col });
  else if (place.zone >= 0) choose({ name: city.zones[place.zone].name });
}

function point(place, event) {
  const at = place && (state.by === "zones" ? place.zone : place.row * city.grid.cols + place.col);
  const tip = $("#tip");
  tip.hidden = !place || at < 0 || !state.drawn?.values;
  if (tip.hidden) return;
  const { values, hidden, format } = state.drawn;
  const figure = hidden.includes(at) ? "hidden" : values[at] == null ? "no data" : format(values[at]);
  tip.textContent = [city.zones[place.zone]?.name, figure].filter(Boolean).join("\n");
  tip.style.left = `${Math.min(event.offsetX + 14, event.target.clientWidth - tip.offsetWidth)}px`;
  tip.style.top = `${Math.min(event.offsetY + 14, event.target.clientHeight - tip.offsetHeight)}px`;
}

function step(event) {
  if (!ARROWS[event.key]) return;
  event.preventDefault();
  const { rows, cols } = city.grid;
  const { row = rows >> 1, col = cols >> 1 } = state.chosen ?? {};
  const within = (at, size) => Math.min(Math.max(at, 0), size - 1);
  choose({ row: within(row + ARROWS[event.key][0], rows), col: within(col + ARROWS[event.key][1], cols) });
}

async function start() {
  const [about, backdrop] = await Promise.all([get("city"), get("map/backdrop")]);
  [city, clock] = [about, clockOf(about.timezone)];
  map = new GridMap($("#map"), city.grid, backdrop, point, pick);
  document.title = `${city.name} · nowcast`;
  $("#city").textContent = city.name;
  $("#simulated").hidden = !city.simulated;
  $("#frame").style.setProperty("--shape", city.grid.cols / city.grid.rows);
  $("#credit").textContent = backdrop.credit;
  $("#places").hidden = !city.zones.length;
  $("#hidden-key").hidden = !city.threshold;
  $("#hidden-key :last-child").textContent = `Hidden: under ${city.threshold} counted`;
}

async function update(news) {
  if (!city) await start();
  panels.showFreshness(news, clock);
  if (!news.frames_until) Object.assign($("#empty"), { textContent: "No frames are stored yet.", hidden: false });
  if (!news.frames_until || news.version === state.version) return;
  const [about, alerts, scores, peaks] = await Promise.all([get("city"), get("alerts"), get("scores"), get("map/peaks")]);
  city.unit = about.unit; // a calibration changes it
  const open = alerts.filter((alert) => !alert.ended);
  Object.assign(state, { version: news.version, next: Date.parse(news.frames_until), alerts: open, peaks, hours: new Map() });
  panels.showScore(scores.summary);
  panels.showAlerts(open, news.forecast, clock, choose);
  await render();
  await prepareExplanations();
}

function onButton(group, act) {
  $(group).onclick = ({ target }) => target.value && act(target.value);
}

onButton("#layers", (layer) => {
  state.layer = layer;
  if ((layer === "observed" || layer === "error") && slider.valueAsNumber >= 0) slider.value = -1;
  render();
});
onButton("#places", (by) => {
  state.by = by;
  render();
});
onButton("#zoom", (factor) => map.zoomBy(Number(factor)));
$("#now").onclick = () => {
  slider.value = 0;
  if (state.layer === "error") state.layer = "observed";
  render();
};
$("#map").onkeydown = step;
slider.oninput = window.onresize = render;
follow(update, () => {
  state.version = state.prepared = null;
  panels.showFreshness(null);
});

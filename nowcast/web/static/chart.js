// One place's hours: observed, usual, and the forecast with its interval.

import { compact } from "./text.js";

const [LEFT, TOP, BOTTOM] = [44, 8, 22];

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// Runs of consecutive hours that have a value, so that a gap is drawn as a gap.
function runs(values) {
  const found = [];
  values.forEach((value, at) => {
    if (value == null) return;
    if (values[at - 1] == null) found.push([]);
    found.at(-1).push(at);
  });
  return found;
}

export function drawChart(svg, { hours, capacity }, cursor, clock) {
  const { width, height } = svg.getBoundingClientRect();
  const column = (kind, name) => hours.map((hour) => hour[kind]?.[name]);
  const [observed, forecast] = [column("observed", "value"), column("forecast", "value")];
  const [lower, upper] = [column("forecast", "lower"), column("forecast", "upper")];
  const usual = hours.map((hour) => hour.observed?.usual ?? hour.forecast?.usual);
  const highest = Math.max(...[...observed, ...upper, ...usual, capacity].map((value) => value ?? 0)) || 1;
  const power = 10 ** Math.floor(Math.log10(highest / 5));
  const step = power * [1, 2, 5, 10].find((times) => 5 * times * power >= highest);

  const x = (at) => LEFT + ((width - LEFT) * at) / (hours.length - 1);
  const y = (value) => height - BOTTOM - ((height - BOTTOM - TOP) * value) / highest;
  const points = (values, run) => run.map((at) => `${x(at)} ${y(values[at])}`).join("L");
  const path = (name, d) => shape("path", { class: name, d });
  const line = (name, values) => path(name, runs(values).map((run) => `M${points(values, run)}h0`).join(""));
  const upright = (name, at) => path(name, `M${x(at)} ${TOP}V${height - BOTTOM}`);

  const parts = [];
  for (let value = 0; value <= highest; value += step) {
    parts.push(path("rule", `M${LEFT} ${y(value)}H${width}`));
    parts.push(shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, compact(value)));
  }
  hours.forEach(({ time }, at) => {
    const hour = clock.time(time).slice(0, 2);
    if (hour === "00") parts.push(upright("rule", at));
    if (hour === "00" || hour === "12") {
      const text = hour === "00" ? clock.weekday(time) : clock.time(time);
      parts.push(shape("text", { x: x(at), y: height - 6, "text-anchor": "middle" }, text));
    }
    if (Date.parse(time) === cursor) parts.push(upright("cursor", at));
  });
  if (capacity) {
    parts.push(path("capacity", `M${LEFT} ${y(capacity)}H${width}`));
    parts.push(shape("text", { x: LEFT + 4, y: y(capacity) + 13 }, "capacity"));
  }
  const band = runs(upper).map((run) => `M${points(upper, run)}L${points(lower, [...run].reverse())}Z`);
  parts.push(path("interval", band.join("")), line("usual", usual));
  svg.replaceChildren(...parts, line("forecast", forecast), line("observed", observed));
}

// Colours. Both ramps differ in lightness and avoid red against green, so they suit colour-blind readers.

import { compact, number, percent, signed } from "./text.js";

const AMOUNT = ["#1b1642", "#45217a", "#7a2a82", "#b03a78", "#e0556a", "#f98a62", "#fec488", "#fcf6bd"];
const BALANCE = ["#bfe6ff", "#4ba3e8", "#27598c", "#272d38", "#8a5320", "#ee9433", "#ffe2a8"];
const STEPS = 256;

function palette(stops) {
  const channels = stops.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  return Array.from({ length: STEPS }, (_, step) => {
    const at = (step / (STEPS - 1)) * (stops.length - 1);
    const [from, to] = [channels[Math.floor(at)], channels[Math.ceil(at)]];
    return [...from.map((level, channel) => Math.round(level + (to[channel] - level) * (at % 1))), 255];
  });
}

function scale(stops, position, ticks) {
  const colours = palette(stops);
  return {
    gradient: `linear-gradient(90deg, ${stops})`,
    ticks,
    colour: (value) => colours[Math.round(Math.min(Math.max(position(value), 0), 1) * (STEPS - 1))],
  };
}

// A square root, so that quiet streets and the busiest squares can be read at once.
export function amounts(peak) {
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((at) => compact(Number((peak * at * at).toPrecision(2))));
  return scale(AMOUNT, (value) => Math.sqrt(value / peak), [...ticks.slice(0, -1), `${ticks.at(-1)}+`]);
}

export function errors(limit) {
  const ticks = [`${signed(-limit)} too low`, number(0), `${signed(limit)} too high`];
  return scale(BALANCE, (error) => 0.5 + error / limit / 2, ticks);
}

export function ratios(far) {
  const ticks = [`${percent(1 / far)} far below`, "usual", `${percent(far)} far above`];
  return scale(BALANCE, (ratio) => 0.5 + Math.log(ratio) / Math.log(far) / 2, ticks);
}

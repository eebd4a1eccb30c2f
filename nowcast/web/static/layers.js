// What each layer shows for one hour.

import * as scales from "./scales.js";
import { number, percent, signed } from "./text.js";

const ERROR_SHARE = 0.1; // of the peak, at each end of the error scale

// Zones in the shape that cells come in. They are drawn by density, as their sizes differ.
export function zoneColumns(zones, kind) {
  const points = zones.map((zone) => zone[kind]);
  if (!points.some(Boolean)) return null;
  return {
    value: points.map((point) => point?.per_km2),
    ratio: points.map((point) => point?.ratio),
    hidden: points.flatMap((point, at) => (point?.status === "hidden" ? [at] : [])),
  };
}

// `kind` says whether the hour's own figures are "observed" or "forecast".
export function layerOf(name, kind, columns, { unit, peak, far }) {
  const { observed, forecast, [kind]: own } = columns;
  if (name === "error") {
    const both = observed && forecast;
    return {
      title: `Forecast minus observed, ${unit}`,
      scale: scales.errors(Number((peak * ERROR_SHARE).toPrecision(1))),
      values: both && forecast.value.map((value, at) => (value == null || observed.value[at] == null ? null : value - observed.value[at])),
      hidden: both ? [...new Set([...observed.hidden, ...forecast.hidden])].sort((one, other) => one - other) : [],
      format: signed,
      absent: observed ? "No forecast was issued for this hour." : "This hour has not been observed. Move the slider back.",
    };
  }
  const common = { hidden: own?.hidden ?? [], absent: `There is no ${kind === "observed" ? "frame" : "forecast"} for this hour.` };
  if (name === "departure") {
    const known = own?.ratio.some((ratio) => ratio != null);
    return {
      ...common,
      title: `${kind === "observed" ? "Observed" : "Forecast"}, against the usual for this hour`,
      scale: scales.ratios(far),
      values: known ? own.ratio : null,
      format: percent,
      ...(own && { absent: "Two comparable days are needed to say what is usual." }),
    };
  }
  return { ...common, title: `${kind === "observed" ? "Observed" : "Forecast"} ${unit}`, scale: scales.amounts(peak), values: own?.value, format: number };
}

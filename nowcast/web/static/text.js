// Numbers, times and elements. Text from the server only ever becomes text nodes.

export const HOUR_MS = 3600000;
export const $ = (selector) => document.querySelector(selector);
export const iso = (ms) => new Date(ms).toISOString();

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const number = (value) => (value == null ? "–" : (Math.abs(value) < 10 ? small : whole).format(value));
export const compact = (value) => brief.format(value);
export const signed = (value) => (value > 0 ? "+" : value < 0 ? "−" : "") + number(Math.abs(value));
export const percent = (ratio) => `${signed(Math.round(100 * (ratio - 1)))}%`;

// Times are the city's own, wherever the reader is.
export function clockOf(timeZone) {
  const format = (options) => {
    const formatter = new Intl.DateTimeFormat("en-GB", { timeZone, ...options });
    return (time) => formatter.format(new Date(time));
  };
  return {
    time: format({ hour: "2-digit", minute: "2-digit" }),
    date: format({ dateStyle: "medium" }),
    weekday: format({ weekday: "short" }),
    day: format({ weekday: "short", day: "numeric", month: "short" }),
  };
}

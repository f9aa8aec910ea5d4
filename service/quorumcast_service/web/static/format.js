// Numbers, times and names as text. Numbers follow the language of the page.

const NONE = "–";
const formatter = (options) => {
  const format = new Intl.NumberFormat("en", { signDisplay: "negative", ...options });
  return (value) => (value == null ? NONE : format.format(value));
};

export const number = formatter({ maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent" });
const TENTHS = { style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 };
export const share = formatter(TENTHS);
export const signedShare = formatter({ ...TENTHS, signDisplay: "exceptZero" });
export const twoPlaces = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const whole = formatter({});

/** A format with enough decimals to tell apart values that differ by a hundredth of `spread`. */
export function precise(spread) {
  if (!(spread > 0)) return formatter({ maximumSignificantDigits: 10 });
  const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(spread)), 0), 20);
  return formatter({ minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/** A format that shows the differences among these values to three digits. */
export function distinguishing(values) {
  const spread = Math.max(...values) - Math.min(...values);
  return spread > 0 ? precise(spread) : formatter({ maximumSignificantDigits: 6 });
}

export function count(amount, one, many = `${one}s`) {
  return `${whole(amount)} ${amount === 1 ? one : many}`;
}

export function moment(iso) {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function duration(from, to) {
  if (!from || !to) return NONE;
  const seconds = (new Date(to) - new Date(from)) / 1000;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const spaced = (name) => name.replaceAll("_", " ");

const STEPS = {
  h: "hourly",
  D: "daily",
  B: "on business days",
  W: "weekly",
  M: "monthly",
  Q: "quarterly",
  Y: "yearly",
};

/** What a series spans, from its `rows`, `freq`, `start` and `end`. */
export function extent({ rows, freq, start, end }) {
  if (start == null) return `${count(rows, "row")} in row order`;
  const step = STEPS[freq] ?? `in steps of ${freq}`;
  return `${count(rows, "row")} from ${start} to ${end}, ${step}`;
}

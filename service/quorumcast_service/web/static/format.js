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

/** What to call a target. A table with its periods in columns has no name for it but `y`. */
export const valueName = (target) => (target === "y" ? "Value" : target);

/** A download's name without its suffix: the model, its version, and the `parts` that are given. */
export function fileName({ name, version }, ...parts) {
  const given = [name, version && `v${version}`, ...parts].filter((part) => part || part === 0);
  return given.join("-").replace(/[^\p{L}\p{N}._]+/gu, "-");
}

const UNITS = {
  us: ["microsecond"],
  ms: ["millisecond"],
  s: ["second"],
  min: ["minute"],
  h: ["hour", "hourly"],
  D: ["day", "daily"],
  B: ["business day", "on business days"],
  W: ["week", "weekly"],
  SM: ["half month", "twice a month"],
  M: ["month", "monthly"],
  Q: ["quarter", "quarterly"],
  Y: ["year", "yearly"],
};

export const unitOf = (freq) => freq.replace(/^\d+/, "");

/** A time step in words: `15min` is 15 minutes. A step between plain numbers stays as it is. */
export function stepsOf(freq) {
  const [unit] = UNITS[unitOf(freq)] ?? [];
  return unit ? count(parseInt(freq) || 1, unit) : freq;
}

/** What a series spans, from its `rows`, `freq`, `start` and `end`. */
export function extent({ rows, freq, start, end }) {
  if (start == null) return `${count(rows, "row")} in row order`;
  const step = UNITS[freq]?.[1] ?? `in steps of ${stepsOf(freq)}`;
  return `${count(rows, "row")} from ${start} to ${end}, ${step}`;
}

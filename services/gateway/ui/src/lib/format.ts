/** Figures as people read them. */

function short(value: number): string {
  return value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2);
}

export function count(value: number): string {
  return value.toLocaleString("en-US");
}

export function counted(value: number, noun: string, plural = `${noun}s`): string {
  return `${count(value)} ${value === 1 ? noun : plural}`;
}

export function percent(share: number): string {
  return `${(100 * (share || 0)).toFixed(1)}%`;
}

export function duration(ns: number): string {
  const seconds = Math.round(ns / 1e9);
  if (seconds >= 86400)
    return `${Math.floor(seconds / 86400)} d ${Math.floor(seconds / 3600) % 24} h`;
  if (seconds >= 3600)
    return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
  if (seconds >= 100) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  if (ns >= 1e9) return `${short(ns / 1e9)} s`;
  if (ns >= 1e6) return `${short(ns / 1e6)} ms`;
  if (ns >= 1e3) return `${short(ns / 1e3)} µs`;
  return ns ? `${Math.round(ns)} ns` : "0 s";
}

/** A point on an axis, with as many digits as tell it from the one a step away. */
export function moment(ns: number, stepNs: number): string {
  const size = Math.max(ns, stepNs);
  const [unit, name] =
    size >= 1e9 ? [1e9, "s"] : size >= 1e6 ? [1e6, "ms"] : size >= 1e3 ? [1e3, "µs"] : [1, "ns"];
  const digits = Math.max(0, Math.ceil(Math.log10(unit / stepNs) - 1e-9));
  return ns ? `${(ns / unit).toFixed(digits)} ${name}` : "0";
}

export function bytes(size: number): string {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return power ? `${short(size / 1024 ** power)} ${"KMGTP"[power - 1]}iB` : `${Math.round(size)} B`;
}

export function signed(value: number, format: (value: number) => string): string {
  return (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
}

/** For a figure that is 0 where it was not measured. */
export function orDash(format: (value: number) => string): (value: number) => string {
  return (value) => (value ? format(value) : "–");
}

export function date(unixNs: number): string {
  return new Date(unixNs / 1e6).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

/** "OUTCOME_HIT" is "hit". */
export function word(enumValue: string | number): string {
  if (typeof enumValue === "number") return String(enumValue);
  return enumValue.slice(enumValue.indexOf("_") + 1).toLowerCase();
}

export function place(location: { file: string; line: number }): string {
  return location.line ? `${location.file}:${location.line}` : location.file;
}

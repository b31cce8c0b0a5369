// Numbers, times and the bytes of records, as text.

export const UNKNOWN = "–";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const number = (value) => (value == null ? UNKNOWN : WHOLE.format(value));
export const compact = (value) => value.toLocaleString("en", { notation: "compact" });
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
/** Null if a part is unknown, since a partial sum would pass for the whole. */
export const sum = (values) => (values.includes(null) ? null : values.reduce((total, value) => total + value, 0));
/** For a number that always exists but may be unknown, where a dash would be read as "none". */
export const measured = (value) => (value == null ? "unknown" : number(value));
/** Null if the lag is unknown. A group without topics has none. */
export const lagOf = (group) => (group.lag_unknown ? null : (group.lag ?? 0));
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function size(bytes) {
  if (bytes == null) return UNKNOWN;
  const step = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 5);
  return `${(bytes / 1024 ** step).toFixed(step ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][step]}`;
}

/** In its two largest units. */
export function age(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  const [days, hours, minutes] = [86_400, 3600, 60].map((unit) => Math.floor(seconds / unit));
  if (days) return `${number(days)} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

/** The browser's time zone at that time, such as UTC+9 or UTC-3:30. */
export function zone(milliseconds = Date.now()) {
  const ahead = -new Date(milliseconds).getTimezoneOffset();
  const [hours, minutes] = [Math.floor(Math.abs(ahead) / 60), Math.abs(ahead) % 60];
  return ahead ? `UTC${ahead > 0 ? "+" : "-"}${hours}${minutes ? `:${minutes}` : ""}` : "UTC";
}

/** In the browser's time zone, without naming it. Null for a record that has no time. */
export function localTime(milliseconds) {
  const local = new Date(milliseconds - new Date(milliseconds).getTimezoneOffset() * 60_000);
  return milliseconds < 0 || isNaN(local) ? null : local.toISOString().slice(0, -1);
}

export function time(milliseconds) {
  const local = localTime(milliseconds);
  return local ? `${local.replace("T", " ")} ${zone(milliseconds)}` : UNKNOWN;
}

const SIZE_UNITS = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 };
const AGE_UNITS = { ms: 1, s: 1000, m: 60_000, min: 60_000, h: 3_600_000, d: 86_400_000 };

/** The value of a setting or a limit as the broker takes it: "7 d" or "1.5GiB" becomes a number. */
export function withoutUnit(name, text) {
  const units = /\.ms$/.test(name) ? AGE_UNITS : /bytes$|byte_rate$/.test(name) ? SIZE_UNITS : {};
  const [, amount, unit] = text.trim().match(/^(\d+(?:\.\d+)?) ?([a-z]+)$/i) ?? [];
  return Object.hasOwn(units, unit) ? String(Math.round(amount * units[unit])) : text;
}

/** What a setting's number means, or null if it is plain enough. */
export function meaning(name, text) {
  const value = Number(text);
  if (!/\.ms$|bytes$/.test(name) || !(value >= 1000 || (value === -1 && name.startsWith("retention.")))) return null;
  if (value === -1 || value >= 2 ** 63) return "no limit";
  return name.endsWith(".ms") ? age(value).replace(/ 0 \w+$/, "") : size(value);
}

/** Makes control characters and bidirectional overrides visible, so that they have no effect. */
export function visible(text) {
  const spell = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, spell);
}

// Data is a string if it is UTF-8, and otherwise { base64 }.

export const isText = (data) => typeof data === "string";

export function bytes(data) {
  if (isText(data)) return new TextEncoder().encode(data);
  return Uint8Array.from(atob(data.base64), (character) => character.charCodeAt(0));
}

const hex = (values) => Array.from(values, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** One short line. */
export function preview(data) {
  return isText(data) ? visible(data.slice(0, 300)) : hex(bytes(data).subarray(0, 100));
}

export function asText(data) {
  return visible(isText(data) ? data : new TextDecoder().decode(bytes(data)));
}

export function asHex(data) {
  const all = bytes(data);
  const lines = [];
  for (let at = 0; at < all.length; at += 16) {
    const line = all.subarray(at, at + 16);
    const letters = String.fromCharCode(...line.map((byte) => (byte >= 32 && byte < 127 ? byte : 46)));
    lines.push(`${at.toString(16).padStart(8, "0")}  ${hex(line).padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}

/** Indents JSON, or gives null for other data. Its tokens stay as they are, so no digit is lost. */
export function asJson(data) {
  try {
    JSON.parse(isText(data) ? data : "");
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, 32));
  const indented = data.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/gs, (token) => {
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (token === "{" || token === "[" || token === ",") return token + newLine();
    if (token === "}" || token === "]") return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
  return visible(indented);
}

/** Data from hex digits, which may be spaced. */
export function fromHex(text) {
  const digits = text.replace(/\s/g, "");
  if (!/^([0-9a-f]{2})*$/i.test(digits)) throw new Error("the value is not pairs of hex digits");
  return { base64: btoa(digits.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16)))) };
}

/** [name, value] for each line of the form NAME=VALUE. */
export function pairs(text) {
  return text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const at = line.indexOf("=");
      if (at < 1) throw new Error(`expected NAME=VALUE, not ${line}`);
      return [line.slice(0, at).trim(), line.slice(at + 1)];
    });
}

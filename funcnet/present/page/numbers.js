// These functions turn numbers into text: for a table, for an axis, and for the status line.
const clamp = (x, low, high) => Math.min(high, Math.max(low, x));
const largestOf = (values) => Math.max(0, ...values.filter(Number.isFinite).map(Math.abs));

function unpack(text, Kind = Float64Array) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length).map((_, k) => letters.charCodeAt(k));
  return Array.from(new Kind(bytes.buffer));
}

// Returns a number with at most `digits` significant digits.
function written(x, digits) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "nan" : x > 0 ? "inf" : "-inf";
  const rounded = Number(x.toPrecision(digits));
  const isPlain = x === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6);
  return isPlain ? `${rounded}` : rounded.toExponential().replace("+", "");
}

const raised = (power) => `${power}`.replace(/./g, (sign) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[sign] ?? "⁻");

// Returns two numbers, with more digits if they would look alike.
function toldApart(a, b, digits) {
  const texts = [written(a, digits), written(b, digits)];
  return texts[0] === texts[1] && a !== b && digits < 17 ? toldApart(a, b, digits + 1) : texts;
}

// A table has four places and one scale: the power of ten of its largest number, unless that is 0.01 to 10.
function tabulate(values) {
  const largest = largestOf(values);
  const powerOf = (x) => Number(x.toExponential(4).split("e")[1]);
  const power = [-2, -1].includes(powerOf(largest)) ? 0 : Math.max(-307, powerOf(largest));
  const text = (x) => (Number.isFinite(x) ? (x / 10 ** power).toFixed(4).replace("-0.0000", "0.0000") : written(x));
  const heat = (x) => "abcdefghi"[Math.round(4 + 4 * (x / (largest || 1)))];
  return { power, texts: values.map(text), heats: values.map(heat) };
}

// Returns a cell's formula with its sources' numbers in place of their names, and then its value.
function workedOut({ text, product }, sources, value) {
  if (!text) return written(value, 15);
  const [left, right] = sources;
  const terms = product ? left.lit.map((x, k) => x * right.lit[k]) : [];
  const named = sources.slice(product ? 2 : 0).filter(({ inOneRow }) => inOneRow);
  // Each digit that cancels is made up for, so that the numbers as written give the value.
  const cancelled = value && Math.log10(largestOf([...terms, ...named.flatMap(({ lit }) => lit)]) / Math.abs(value));
  const digits = clamp(6 + Math.floor(cancelled || 0), 6, 17);
  const operand = (x) => (x < 0 ? `(${written(x, digits)})` : written(x, digits));

  function sum() {
    const shown = terms.map((_, k) => `${operand(left.lit[k])}\u00a0*\u00a0${operand(right.lit[k])}`).join(" + ");
    const [hidden, rest] = [left.all - terms.length, terms.reduce((rest, term) => rest - term, value)];
    if (!hidden) return shown;
    return `${shown} + ${text === product ? operand(rest) : "…"} [${hidden} more ${hidden > 1 ? "terms" : "term"}]`;
  }

  function numbersOf(word) {
    const { lit, all } = named.find(({ name }) => name === word) ?? {};
    if (!lit?.length) return word;
    return all > 1 ? `[${lit.map((x) => written(x, digits)).join(", ")}${lit.length < all ? ", …" : ""}]` : operand(lit[0]);
  }

  const filled = (product ? text.replace(product, sum) : text).replace(/(?<!\bd )\b[A-Z]\d*\b/g, numbersOf);
  return `${filled.replace(/\(\(([^()]*)\)\)/g, "($1)")} = ${written(value, 5)}`;
}

// Numbers as the commands print them, and elements in which a string is always text.

// Python rounds an exact half to the even digit, and `toFixed` rounds it up.
function fixed(number, digits) {
  const isHalf = (number * 2 ** (digits + 1)) % 2 === 1;
  const lower = Math.floor(number * 10 ** digits);
  return (isHalf ? (lower + (lower % 2)) / 10 ** digits : number).toFixed(digits);
}

export function formatAmount(amount, unit) {
  if (unit !== "bytes") {
    if (amount < 1000) return `${fixed(amount, 0)} us`;
    return amount < 999950 ? `${fixed(amount / 1e3, 1)} ms` : `${fixed(amount / 1e6, 2)} s`;
  }
  if (amount < 1024) return `${fixed(amount, 0)} B`;
  let power = 1;
  while (power < 4 && amount / 1024 ** power >= 1023.95) power++;
  return `${fixed(amount / 1024 ** power, 1)} ${"KMGT"[power - 1]}iB`;
}

export function formatShare(part, whole) {
  return `${fixed((part / (whole || 1)) * 100, 1)}%`;
}

export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export function describePlace(frame) {
  const parts = [element("div", { className: "place" }, frame.title)];
  if (frame.source) parts.push(element("code", { className: "source" }, frame.source));
  return parts;
}

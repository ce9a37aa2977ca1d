// Numbers as the commands print them, and elements in which a string is always text.

export function formatAmount(amount, unit) {
  if (unit !== "bytes") {
    if (amount < 1000) return `${amount.toFixed(0)} us`;
    return amount < 999950 ? `${(amount / 1e3).toFixed(1)} ms` : `${(amount / 1e6).toFixed(2)} s`;
  }
  if (amount < 1024) return `${amount.toFixed(0)} B`;
  let power = 1;
  while (power < 4 && amount / 1024 ** power >= 1023.95) power++;
  return `${(amount / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB`;
}

export function formatShare(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(1)}%`;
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

// Keeps the view in the page's address, so that Back undoes a step and a link shows the same.

const LABEL = "label.";

// `labels` maps a key to a value, or to null for entries that lack it. `zoom` is a path of frames.
export function readAddress(defaults) {
  const given = new URLSearchParams(location.hash.slice(1));
  const flag = (name) => (given.has(name) ? given.get(name) === "1" : defaults[name]);
  const labels = [...given]
    .filter(([name]) => name.startsWith(LABEL))
    .map(([name, value]) => [name.slice(LABEL.length), value ? value.slice(1) : null]);
  return {
    view: given.get("view") ?? defaults.view,
    own: flag("own"),
    inverted: flag("inverted"),
    search: given.get("search") ?? "",
    zoom: given.get("zoom")?.split(".").map(Number) ?? [],
    labels: new Map(labels),
  };
}

export function writeAddress(state, defaults, isNewStep) {
  const parts = new URLSearchParams();
  if (state.view !== defaults.view) parts.set("view", state.view);
  for (const name of ["own", "inverted"]) {
    if (state[name] !== defaults[name]) parts.set(name, Number(state[name]));
  }
  for (const [key, value] of state.labels)
    parts.set(LABEL + key, value === null ? "" : `:${value}`);
  if (state.search) parts.set("search", state.search);
  if (state.zoom.length) parts.set("zoom", state.zoom.join("."));
  if (location.hash.slice(1) === String(parts)) return;
  try {
    history[isNewStep ? "pushState" : "replaceState"](null, "", `#${parts}`);
  } catch {
    // A mail program's preview may forbid it, and the page works all the same.
  }
}

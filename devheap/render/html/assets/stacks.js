// The profile that stacks.py packed, and the call tree of whichever part the user has chosen.

export const MEMORY_KIND = "devheap.memory";
export const EXTRA_VIEW = "devheap.view";
const MOST_MATCHES = 500;

function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

export async function readData(text) {
  const data = JSON.parse(text);
  if (typeof data !== "string") return data;
  const stream = new Blob([fromBase64(data)]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("gzip"))).json();
}

// For each stack: how many frames it shares with the one before, how many follow, and those.
function unpackStacks(packed, isWide) {
  const numbers = new (isWide ? Uint32Array : Uint16Array)(fromBase64(packed).buffer);
  const stacks = [];
  let before = [];
  for (let at = 0; at < numbers.length; ) {
    const shared = numbers[at++];
    const stack = new Array(shared + numbers[at++]);
    for (let depth = 0; depth < stack.length; depth++) {
      stack[depth] = depth < shared ? before[depth] : numbers[at++];
    }
    stacks.push(stack);
    before = stack;
  }
  return stacks;
}

export function unpack(data, packed) {
  const frames = data.frames.map(([line, ...indexes]) => {
    const [name, file, source, group, kind] = indexes.map((index) => data.texts[index]);
    const place = line && file ? `${file}:${line}` : file;
    const title = [place, name].filter(Boolean).join(" in ") || "(anonymous)";
    return { name, place, title, source, group, kind };
  });
  const stacks = unpackStacks(packed, data.isWide);
  const labelSets = data.labelSets.map((pairs) => new Map(pairs));
  const labels = data.labels.map((index) => labelSets[index]);
  return { unit: data.unit, views: data.views, frames, stacks, labelSets, labels };
}

// A stack with no own frame keeps its innermost.
export function ownStacks({ frames, stacks }) {
  const isOwn = frames.map((frame) => frame.kind === "own");
  return stacks.map((stack) => {
    const own = stack.filter((frame) => isOwn[frame]);
    return own.length ? own : stack.slice(-1);
  });
}

export class Tree {
  // `wanted` maps a label's key to its value, or to null for entries that lack the label.
  constructor(profile, stacks, view, wanted, inverted) {
    Object.assign(this, { profile, stacks, inverted }, profile.views[view]);
    const fits = (labels) =>
      [...wanted].every(([key, value]) => (labels.get(key) ?? null) === value);
    const fitting = new Set(profile.labelSets.filter(fits));
    this.root = { frame: -1, depth: 0, parent: null, entries: [], total: 0 };
    stacks.forEach((_, entry) => {
      if (this.values[entry] && fitting.has(profile.labels[entry])) this.add(this.root, entry);
    });
  }

  add(node, entry) {
    node.entries.push(entry);
    node.total += this.values[entry];
  }

  // Heaviest first. They are found on first use, since most of a large tree is never seen.
  children(parent) {
    if (parent.children) return parent.children;
    const found = new Map();
    for (const entry of parent.entries) {
      const stack = this.stacks[entry];
      if (stack.length <= parent.depth) continue;
      const frame = stack[this.inverted ? stack.length - 1 - parent.depth : parent.depth];
      if (!found.has(frame)) {
        found.set(frame, { frame, depth: parent.depth + 1, parent, entries: [], total: 0 });
      }
      this.add(found.get(frame), entry);
    }
    parent.children = [...found.values()].sort((a, b) => b.total - a.total);
    return parent.children;
  }

  pathTo(node) {
    return node.parent ? [...this.pathTo(node.parent), node.frame] : [];
  }

  // As far along a path of frames as this tree goes.
  follow(path) {
    let node = this.root;
    for (const frame of path) {
      const child = this.children(node).find((each) => each.frame === frame);
      if (!child) break;
      node = child;
    }
    return node;
  }

  framesOf(entry) {
    return this.inverted ? [...this.stacks[entry]].reverse() : this.stacks[entry];
  }

  // The place of another tree's node in this one, which has more or fewer of the same frames.
  nearestTo(node, other) {
    if (!node.parent) return this.root;
    const heaviest = node.entries.reduce((a, b) => (this.values[b] > this.values[a] ? b : a));
    const [ours, theirs] = [this.framesOf(heaviest), other.pathTo(node)];
    const shared = theirs.filter((frame) => ours.includes(frame));
    let depth = 0;
    for (const frame of shared) depth = ours.indexOf(frame, depth) + 1 || depth;
    return this.follow(ours.slice(0, depth || 1));
  }

  // At or below a node: the outermost nodes whose frame is wanted, heaviest first.
  nodesWith(top, isWanted) {
    const found = [];
    const leadsToOne = (entry) => this.stacks[entry].some(isWanted);
    for (let node = top; node.parent; node = node.parent) if (isWanted(node.frame)) return [node];
    for (const pending = [top]; pending.length && found.length < MOST_MATCHES; ) {
      const node = pending.pop();
      if (node.parent && isWanted(node.frame)) found.push(node);
      else if (node.entries.some(leadsToOne)) {
        for (const child of [...this.children(node)].reverse()) pending.push(child);
      }
    }
    return found.sort((a, b) => b.total - a.total);
  }

  // A search looks at whole stacks. A match that is not shown marks the shown frame that called it.
  search(matches) {
    const { frames, stacks } = this.profile;
    const [shown, entries] = [[...matches], new Set()];
    for (const entry of this.root.entries) {
      const last = stacks[entry].findLastIndex((frame) => matches[frame]);
      if (last < 0) continue;
      entries.add(entry);
      if (this.stacks[entry].some((frame) => matches[frame])) continue;
      const caller = stacks[entry].slice(0, last).findLast((frame) => frames[frame].kind === "own");
      shown[caller ?? this.stacks[entry][0]] = true;
    }
    return { shown, entries };
  }

  matching(node, { entries }) {
    return node.entries.reduce((sum, entry) => sum + entries.has(entry) * this.values[entry], 0);
  }

  // A row for each frame in the node's stacks. Recursion counts once in a total.
  rows(node) {
    const { frames, labels } = this.profile;
    const totals = new Float64Array(frames.length);
    const lastSeen = new Int32Array(frames.length).fill(-1);
    const leaves = new Map();
    for (const entry of node.entries) {
      const [stack, value] = [this.stacks[entry], this.values[entry]];
      for (const frame of stack) {
        if (lastSeen[frame] !== entry) totals[frame] += value;
        lastSeen[frame] = entry;
      }
      const leaf = leaves.get(stack.at(-1)) ?? {
        self: 0,
        blocks: 0,
        variance: 0,
        kinds: new Map(),
      };
      leaves.set(stack.at(-1), leaf);
      leaf.self += value;
      leaf.blocks += this.counts?.[entry] ?? 0;
      leaf.variance += (this.errors?.[entry] ?? 0) ** 2;
      const kind = labels[entry].get(MEMORY_KIND);
      if (kind) leaf.kinds.set(kind, (leaf.kinds.get(kind) ?? 0) + value);
    }
    const rows = [];
    totals.forEach((total, index) => {
      if (total) rows.push({ index, frame: frames[index], total, ...ownPart(leaves.get(index)) });
    });
    return rows;
  }
}

// Pages are not sampled and are not blocks, so they have neither an error nor a count.
function ownPart(leaf) {
  if (!leaf) return { self: 0, blocks: 0, error: 0, memory: "" };
  const kinds = [...leaf.kinds]
    .filter(([kind, size]) => size >= leaf.self / 10 || kind === "pages")
    .sort((a, b) => b[1] - a[1])
    .map(([kind]) => kind);
  return {
    self: leaf.self,
    blocks: kinds.includes("pages") ? 0 : leaf.blocks,
    error: kinds[0] === "pages" ? 0 : Math.sqrt(leaf.variance),
    memory: kinds.join("+"),
  };
}

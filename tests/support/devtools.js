// Evaluated inside the DevTools front end: opens a file and reads back what the panel shows.
// It uses the front end's internals, which change between releases; written for Chromium 156.
globalThis.harness = {
  problems: [],

  module: path => import(`./${path}/${path.split('/').at(-1)}.js`),

  async waitFor(probe) {
    while (!this.problems.length) {
      const found = probe();
      if (found) return found;
      await new Promise(resolve => setTimeout(resolve, 15));
    }
    throw this.problems.at(-1);
  },

  location(url, line) {
    if (!url) return null;
    return line > 0 ? `${url}:${line}` : url;
  },

  async showPanel(id) {
    await this.waitFor(() => document.querySelector('.root-view'));
    const UI = await this.module('ui/legacy'), Common = await this.module('core/common');
    for (const name of ['record-allocation-stacks', 'timeline-show-memory']) {
      Common.Settings.Settings.instance().createSetting(name, true).set(true);
    }
    localStorage.setItem('hide-shortcuts-dialog-for-test', 'true');  // It would cover screenshots.
    const views = UI.ViewManager.ViewManager.instance();
    await views.showView(id);
    const panel = await views.view(id).widget();
    // DevTools reports a bad file in any of three ways.
    Common.Console.Console.instance().addEventListener('messageAdded', ({data}) => {
      if (data.level === 'error') this.problems.push(data.text);
    });
    addEventListener('error', ({error}) => error && this.problems.push(String(error)));
    addEventListener('unhandledrejection', ({reason}) => this.problems.push(String(reason)));
    return panel;
  },

  async heavyRows(view) {
    const tree = await this.waitFor(() => view.profileDataGridTree);
    await view.updateComplete;
    const rows = tree.children.map(({functionName, profileNode: node, self, total}) => ({
      name: functionName,
      location: node.scriptId === '0' ? null : this.location(node.url, node.lineNumber + 1),
      self_size: self,
      total_size: total,
    }));
    return {total_size: tree.total, rows: rows.sort((a, b) => b.self_size - a.self_size)};
  },

  async summaryRows(view, snapshot) {
    const grid = view.constructorsDataGrid;
    await this.waitFor(() => grid.lastFilter && !grid.filterInProgress);
    const rows = grid.topLevelNodes().map(row => ({
      name: row.name,
      count: row.count,
      distance: row.data.distance,
      self_size: row.shallowSize,
      retained_size: row.retainedSize,
    }));
    return {
      total_size: snapshot.totalSize,
      node_count: snapshot.nodeCount,
      rows: rows.sort((a, b) => b.retained_size - a.retained_size),
      ...(view.trackingOverviewGrid ? await this.allocationRows(snapshot) : {}),
    };
  },

  async allocationRows(snapshot) {
    const bars = await snapshot.getSamples();
    const tops = await snapshot.allocationTracesTops().catch(() => []);
    this.problems.length = 0;  // A timeline without stacks makes that call complain.
    return {
      samples: (bars?.timestamps ?? []).map((ms, i) => ({ms, size: bars.sizes[i]})),
      allocations: tops.map(top => ({
        name: top.name,
        location: this.location(top.scriptName, top.line),
        count: top.count,
        size: top.size,
        live_count: top.liveCount,
        live_size: top.liveSize,
      })),
    };
  },

  async children(row) {
    row.expand();
    return this.waitFor(() => row.children.length && row.children);
  },

  async perspective(title) {
    const {perspectives, perspectiveSelect} = this.view;
    const index = perspectives.findIndex(each => each.title() === title);
    perspectiveSelect.select(perspectiveSelect.options().find(({value}) => +value === index));
    this.view.changePerspective(index);
    return this.view.dataGrid;
  },

  // Selects a class's first object. Gives the edge and the holder of each step of its first path.
  async retainersOfFirst(name) {
    const row = this.view.constructorsDataGrid.topLevelNodes().find(each => each.name === name);
    (await this.children(row))[0].select();
    const path = [];
    let holder = this.view.retainmentDataGrid.rootNode();
    do {
      [holder] = await this.children(holder);
      path.push([holder.referenceName, holder.nameInternal]);
    } while (holder.distance > 1);
    return path;
  },

  async roots() {
    const grid = await this.perspective('Containment');
    return (await this.children(grid.rootNode())).map(row => row.nameInternal);
  },

  // With the snapshot that was loaded before this one.
  async comparison() {
    const grid = await this.perspective('Comparison');
    const rows = await this.waitFor(() => grid.topLevelNodes().length && grid.topLevelNodes());
    return Object.fromEntries(
        rows.map(row => [row.name, {added: row.addedCount, removed: row.removedCount}]));
  },

  async openInMemory(panel, file) {
    const type = panel.findProfileTypeByExtension(file.name);
    if (!type) throw `the Memory panel does not know the extension of ${file.name}`;
    const load = type.loadFromFile.bind(type);
    type.loadFromFile = async chosen => {  // The panel would put this error in a dialog.
      const error = await load(chosen);
      if (error) this.problems.push(String(error));
      return error;
    };
    let loaded = false;  // The promise stays pending for a broken snapshot.
    panel.loadFromFile(file).then(() => { loaded = true; });
    const profile = await this.waitFor(() => loaded && type.getProfiles().at(-1));
    const view = this.view = panel.showProfile(profile);
    const snapshot = profile.snapshotProxy;
    return snapshot ? this.summaryRows(view, snapshot) : this.heavyRows(view);
  },

  async performanceRows(panel) {
    const bounds = panel.model.parsedTrace().data.Meta.traceBounds;
    if (!(bounds.range > 0 && isFinite(bounds.range))) throw 'the recording has no time range';
    const chart = panel.getFlameChart(), provider = chart.getMainDataProvider();
    const nameOf = event => event.callFrame?.functionName ?? event.name;
    const {entryLevels, groups} = provider.timelineData(), events = new Map(), counters = {};
    for (let i = 0; i < entryLevels.length; i++) {
      const event = provider.eventByIndex(i);
      if (event) events.set(nameOf(event), (events.get(nameOf(event)) ?? 0) + 1);
    }
    for (const [name, {values}] of chart.countersView.countersByName) {
      const sorted = values.toSorted((a, b) => a - b);
      if (sorted.length) counters[name] = {points: sorted.length, min: sorted[0], max: sorted.at(-1)};
    }
    // On opening, DevTools zooms to the busiest part.
    const {TraceBounds} = await this.module('services/trace_bounds');
    TraceBounds.BoundsManager.instance().setTimelineVisibleWindow(bounds);
    chart.detailsView.selectTab('bottom-up', null);
    const bottomUp = chart.detailsView.tabbedPane.visibleView;
    bottomUp.setRange(bounds.min / 1000, bounds.max / 1000);
    const rows = [...bottomUp.root?.children().values() ?? []].map(row => ({
      name: nameOf(row.event),
      location: this.location(row.event.callFrame?.url, row.event.callFrame?.lineNumber + 1),
      self_ms: row.selfTime,
      total_ms: row.totalTime,
    }));
    return {
      total_ms: bounds.range / 1000,
      rows: rows.sort((a, b) => b.self_ms - a.self_ms),
      tracks: groups.map(group => group.name),
      events: Object.fromEntries(events),
      counters,
    };
  },

  async openInPerformance(panel, file) {
    let loaded = false;
    panel.addEventListener('RecordingCompleted', ({data}) => {
      if (data.errorText) this.problems.push(data.errorText);
      else loaded = true;
    });
    await panel.loadFromFile(file);
    if (await panel.loader?.traceLoaded() === 'SUCCESS' && !loaded) throw 'no trace events';
    await this.waitFor(() => loaded);
    return this.performanceRows(panel);
  },

  async open(panelId, file) {
    const panel = this.panel = await this.showPanel(panelId);
    try {
      const shown = await (panelId === 'timeline' ?
          this.openInPerformance(panel, file) : this.openInMemory(panel, file));
      for (let i = 0; i < 2; i++) await new Promise(requestAnimationFrame);
      return await this.waitFor(() => shown);
    } catch (error) {
      return {refused: String(error)};
    }
  },
};

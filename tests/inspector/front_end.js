// Presses the live front end's own buttons. It builds on `harness` of tests/support/devtools.js.
globalThis.live = {
  *everything(root = document) {
    for (const element of root.querySelectorAll('*')) {
      yield element;
      if (element.shadowRoot) yield* this.everything(element.shadowRoot);
    }
  },

  find(selector, text = '') {
    return harness.waitFor(() => [...this.everything()].find(
        each => each.matches(selector) && each.checkVisibility() && each.textContent.includes(text)));
  },

  pause: milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds)),

  async press(id) {
    const UI = await harness.module('ui/legacy');
    const action = UI.ActionRegistry.ActionRegistry.instance().getAction(id);
    await harness.waitFor(() => action.enabled());
    action.execute();
  },

  async heapSize() {
    await harness.showPanel('heap-profiler');
    return (await this.find('.profile-memory-usage-item-size', 'B')).textContent;
  },

  async recordMemory(typeId, milliseconds) {
    const panel = await harness.showPanel('heap-profiler');
    panel.showLauncherView();
    (await this.find(`#profile-type-${typeId}`)).click();
    await this.find('.javascript-vm-instances-list .selected');
    const type = panel.selectedProfileType, count = type.getProfiles().length;
    await this.press('profiler.heap-toggle-recording');
    if (milliseconds) {
      await this.pause(milliseconds);
      await this.press('profiler.heap-toggle-recording');
    }
    const profile = await harness.waitFor(() => type.getProfiles()[count]);
    if (typeId === 'SamplingHeap') return harness.heavyRows(harness.view = panel.showProfile(profile));
    const snapshot = await harness.waitFor(() => profile.snapshotProxy);
    return harness.summaryRows(harness.view = panel.showProfile(profile), snapshot);
  },

  // Gives the place on screen of a class's first object.
  async reveal(name) {
    const row = harness.view.constructorsDataGrid.topLevelNodes().find(each => each.name === name);
    const [first] = await harness.children(row);
    first.revealAndSelect();
    await this.pause(500);
    const {x, y} = first.element().querySelector('.value').getBoundingClientRect();
    return {x: x + 10, y: y + 5};
  },

  async popover() {
    await this.find('.object-properties-section .name', 'basket');
    return [...this.everything()].filter(each => each.matches('.name-and-value')).map(each => each.textContent);
  },

  async followFirstLink() {
    (await this.find('.data-grid .devtools-link', '.py:')).click();
    harness.problems.length = 0;  // The grid throws at a click that it did not expect.
    const editor = await this.find('devtools-text-editor');
    const {state} = await harness.waitFor(() => editor.state.selection.main.head && editor);
    await this.find('.token-keyword', 'def');
    return state.doc.lineAt(state.selection.main.head).text;
  },

  async recordCpu(milliseconds) {
    const panel = await harness.showPanel('timeline');
    let done = false;
    panel.addEventListener('RecordingCompleted', () => { done = true; });
    await this.press('timeline.toggle-recording');
    await this.pause(milliseconds);
    await this.press('timeline.toggle-recording');
    await harness.waitFor(() => done);
    return harness.performanceRows(panel);
  },
};

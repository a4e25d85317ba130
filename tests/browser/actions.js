// What the tests do inside ComfyUI's page.

window.actions = {
  nodes: (type) => app.graph.nodes.filter((node) => node.type === type),

  /** Set widgets on every node of a type. */
  set(type, values) {
    for (const node of this.nodes(type)) {
      for (const [name, value] of Object.entries(values)) node.widgets.find((w) => w.name === name).value = value;
    }
  },

  async changeAndUndo(type, values) {
    this.commit();
    this.set(type, values);
    this.commit();
    await app.extensionManager.workflow.activeWorkflow.changeTracker.undo();
  },

  /** Make the open workflow run on the test server: its files and text encoder, at a small size. */
  shrink(files, limits) {
    for (const loader of this.nodes("CLIPLoader")) {
      const standIn = LiteGraph.createNode("ProbeSeededEncoder");
      app.graph.add(standIn);
      standIn.pos = [...loader.pos];
      for (const link of loader.outputs[0].links.map((id) => app.graph.links.get(id))) {
        standIn.connect(0, app.graph.getNodeById(link.target_id), link.target_slot);
      }
      app.graph.remove(loader);
    }
    for (const [type, values] of Object.entries(files)) this.set(type, values);
    for (const node of app.graph.nodes) {
      for (const own of node.widgets?.filter(({ name }) => name in limits) ?? []) {
        const widget = node.getInputNode(node.findInputSlot(own.name))?.widgets[0] ?? own; // it may be shared
        const [above, value] = limits[own.name];
        if (widget.value > above) widget.value = value;
      }
    }
  },

  /** Press Run, and resolve with what each node showed. */
  queue(seconds) {
    const outputs = {};
    const listeners = [];
    return new Promise((resolve, reject) => {
      const fail = (message) => reject(new Error(message));
      listeners.push(
        ["executed", ({ detail }) => detail.output && (outputs[detail.node] = detail.output)],
        ["execution_success", () => resolve(outputs)],
        ["execution_error", ({ detail }) => fail(`${detail.node_type}: ${detail.exception_message}`)],
      );
      for (const listener of listeners) app.api.addEventListener(...listener);
      app.queuePrompt(0).then(() => {
        if (Object.keys(app.lastNodeErrors ?? {}).length) fail(JSON.stringify(app.lastNodeErrors));
      });
      setTimeout(fail, 1000 * seconds, "the run did not end");
    }).finally(() => listeners.forEach((listener) => app.api.removeEventListener(...listener)));
  },

  /** Add a node, with each input in `sources` wired to the first output of the first node of that type. */
  add(type, position, sources = {}) {
    const node = LiteGraph.createNode(type);
    app.graph.add(node);
    node.pos = position;
    for (const [input, source] of Object.entries(sources)) this.nodes(source)[0].connect(0, node, input);
  },

  /** Bring a node to the top left, at a zoom. */
  lookAt(type, scale) {
    const [x, y] = this.nodes(type)[0].pos;
    app.canvas.ds.scale = scale;
    app.canvas.ds.offset = [110 / scale - x, 170 / scale - y];
    app.canvas.setDirty(true, true);
  },

  /** The place on the screen by which a node is resized. */
  corner(type) {
    const [node] = this.nodes(type);
    const box = document.querySelector(`.lg-node[data-node-id="${node.id}"]`)?.getBoundingClientRect();
    const [x, y] = app.canvasPosToClientPos([node.pos[0] + node.size[0], node.pos[1] + node.size[1]]);
    return [(box?.right ?? x) - 3, (box?.bottom ?? y) - 3];
  },

  /** What follows a user's own edit. It has the editor store its draft. */
  commit: () => app.extensionManager.workflow.activeWorkflow.changeTracker.checkState(),
  announce: (type, detail) => app.api.dispatchEvent(new CustomEvent(type, { detail })),
  open: (workflow, name) => app.loadGraphData(workflow, true, true, name).then(() => {}),
  workflow: () => JSON.parse(JSON.stringify(app.graph.serialize())),
  async prompt() {
    const { output } = await app.graphToPrompt();
    for (const { inputs } of Object.values(output)) delete inputs["video-preview"]; // there once Load Video's has loaded
    return output;
  },
  command: (name) => app.extensionManager.command.execute(name),
  setting: (name, value) => app.extensionManager.setting.set(name, value),
};

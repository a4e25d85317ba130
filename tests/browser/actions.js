// What the tests do inside ComfyUI's page.

window.actions = {
  nodes: (type) => app.graph.nodes.filter((node) => node.type === type),

  /** Set widgets on every node of a type. */
  set(type, values) {
    for (const node of this.nodes(type)) {
      for (const [name, value] of Object.entries(values)) node.widgets.find((w) => w.name === name).value = value;
    }
  },

  get(type, name) {
    return this.nodes(type)[0].widgets.find((widget) => widget.name === name).value;
  },

  /** As picking from a list does. */
  choose(type, name, value) {
    this.set(type, { [name]: value });
    for (const node of this.nodes(type)) node.widgets.find((widget) => widget.name === name).callback?.(value);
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
      standIn.pos = [...loader.pos];
      app.graph.add(standIn);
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

  press: () => app.queuePrompt(0).then(() => {}),

  /** Press Run, and resolve with what the next event of a type says. */
  pressUntil(type) {
    this.press();
    return new Promise((resolve) => app.api.addEventListener(type, ({ detail }) => resolve(detail), { once: true }));
  },

  /** Wire each input in `sources` to the first node of a type: to its first output, or as [type, output]. */
  wire(type, sources) {
    for (const [input, source] of Object.entries(sources)) {
      const [from, output = 0] = [source].flat();
      this.nodes(from)[0].connect(output, this.nodes(type).at(-1), input);
    }
  },

  add(type, position, sources = {}) {
    const node = LiteGraph.createNode(type);
    node.pos = position;
    app.graph.add(node);
    this.wire(type, sources);
  },

  remove(type) {
    for (const node of this.nodes(type)) app.graph.remove(node);
  },

  /** The node that each input's line is drawn from. */
  drawnLinks(type) {
    const [node] = this.nodes(type);
    const links = [...app.graph.links.values()].filter((link) => link.target_id === node.id);
    return Object.fromEntries(links.map((link) => [node.inputs[link.target_slot].name, `${link.origin_id}`]));
  },

  /** Gather the players that start from now on, and mark those that reach their end. */
  watchPlayers() {
    this.players = [];
    document.addEventListener("play", ({ target }) => this.players.push(target), true);
    document.addEventListener("ended", ({ target }) => (target.playedThrough = true), true);
  },

  /** Have every node that shows a file show `name`.mp4 or `name`.png from the input folder, as a run of it would. */
  async showEverywhere(name, outputs) {
    // The editor passes over a change of file while a node's last preview is loading.
    while (app.graph.nodes.some((node) => node.isLoading)) await new Promise((resolve) => setTimeout(resolve, 50));
    const files = [{ filename: `${name}.mp4`, subfolder: "", type: "input" }];
    for (const [node, output] of Object.entries(outputs)) {
      for (const key of ["recap_video", "images"].filter((key) => output[key])) output[key] = files;
      this.announce("executed", { node, display_node: node, output }); // newer frontends heed only a running job's
    }
    app.nodeOutputs = outputs;
    this.choose("LoadVideo", "file", `${name}.mp4`);
    this.choose("LoadImage", "image", `${name}.png`);
    app.canvas.setDirty(true, true);
  },

  /** Playing costs much where there is no GPU. */
  pause: () => document.querySelectorAll("video").forEach((video) => ((video.autoplay = false), video.pause())),

  /** How many players have loaded a video of this name. */
  playersOf: (name) => [...document.querySelectorAll("video")].filter((v) => v.currentSrc.includes(name) && v.videoWidth).length,

  /** The titles of the nodes that cover one another on the screen, with all that they show. */
  async overlaps() {
    app.canvas.draw(true, true);
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    const parts = app.graph.nodes.flatMap((node) => {
      const [x, y, width, height] = node.getBounding();
      const [[left, top], [right, bottom]] = [[x, y], [x + width, y + height]].map((at) => app.canvasPosToClientPos(at));
      const own = document.querySelector(`.lg-node[data-node-id="${node.id}"]`);
      const elements = own ? [own] : (node.widgets ?? []).flatMap((widget) => widget.element ?? []);
      const all = elements.flatMap((element) => [element, ...element.querySelectorAll("video")]);
      const boxes = all.map((element) => element.getBoundingClientRect()).filter((box) => box.height);
      return [...boxes, ...(own ? [] : [{ left, top, right, bottom }])].map((box) => ({ node, box }));
    });
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const covers = (one) => parts.some((other) => other.node !== one.node && meet(one.box, other.box));
    return [...new Set(parts.filter(covers).map(({ node }) => node.title))];
  },

  /** Bring a node to the top left, at a zoom. */
  lookAt(type, scale) {
    const [x, y] = this.nodes(type)[0].pos;
    app.canvas.ds.scale = scale;
    app.canvas.ds.offset = [110 / scale - x, 170 / scale - y];
    app.canvas.setDirty(true, true);
  },

  /** The least zoom at which the editor draws previews, which brings a template's first screen into a small window. */
  fit() {
    Object.assign(app.canvas.ds, { scale: 0.6, offset: [100, 180] });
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

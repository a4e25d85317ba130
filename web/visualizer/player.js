// The video, its play button and its scrubber. It owns the playhead, which counts the traced frames:
// the video itself may have more to the second.

import { clock, html, svg } from "../shared/dom.js";

const PLAY = "M4 2.5v11l9.5-5.5z";
const PAUSE = "M3.5 2.5h3.2v11H3.5zM9.3 2.5h3.2v11H9.3z";

export class Player {
  frame = 0;
  #report;
  #onMove;
  #slider;
  #time = html("b");
  #behind = false;

  /** `onMove` gets the number of each frame that the playhead comes to. */
  constructor(report, onMove) {
    this.#report = report;
    this.#onMove = onMove;
    const icon = svg("path", { d: PLAY });
    const onclick = () => this.toggle();
    const button = html("button", { "aria-label": "Play", onclick }, svg("svg", { viewBox: "0 0 16 16" }, icon));
    const showState = () => {
      icon.setAttribute("d", this.video.paused ? PLAY : PAUSE);
      button.setAttribute("aria-label", this.video.paused ? "Play" : "Pause");
    };
    this.video = html("video", {
      src: report.url("report.mp4"),
      loop: "",
      playsinline: "",
      preload: "auto",
      onclick,
      onplay: showState,
      onpause: showState,
      onseeked: () => this.#behind && this.#catchUp(),
    });
    this.video.muted = true;
    this.#slider = html("input", {
      type: "range",
      max: report.frames - 1,
      "aria-label": "Time",
      oninput: () => this.seek(this.#slider.valueAsNumber),
      onkeydown: (event) => {
        if (event.key === " ") this.toggle();
        if (/^( |Arrow|Home|End|Page)/.test(event.key)) event.stopPropagation();
      },
    });
    const time = html("span", { class: "recap-time" }, this.#time, ` / ${clock(report.frames / report.fps)}`);
    this.element = html("div", { class: "recap-transport" }, button, this.#slider, time);
    this.#follow();
  }

  toggle() {
    if (this.video.paused)
      this.video.play().catch(() => {}); // a pause before it starts rejects
    else this.video.pause();
  }

  seek(frame) {
    this.video.pause();
    this.#move(frame);
    this.#behind = true;
    if (!this.video.seeking) this.#catchUp();
  }

  close() {
    this.video.removeAttribute("src");
    this.video.load();
  }

  // One seek at a time: a new one would cancel the last, and a drag would show no frames at all.
  #catchUp() {
    this.#behind = false;
    this.video.currentTime = (this.frame + 0.5) / this.#report.fps;
  }

  #follow() {
    this.video.requestVideoFrameCallback((_, { mediaTime }) => {
      if (!this.video.paused) this.#move(Math.round(mediaTime * this.#report.fps));
      this.#follow();
    });
  }

  #move(frame) {
    const { frames, fps } = this.#report;
    this.#slider.value = this.frame = Math.min(frame, frames - 1);
    this.#slider.style.setProperty("--played", `${(100 * this.frame) / Math.max(1, frames - 1)}%`);
    this.#time.textContent = clock(this.frame / fps);
    this.#onMove(this.frame);
  }
}

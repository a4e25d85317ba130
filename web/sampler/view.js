// A sampler's views: its video as it grows, and its finished videos.

import { api } from "../../../scripts/api.js";
import { clock, html, notesOf } from "../shared/dom.js";
import { fileUrl } from "../shared/pane.js";

/** The video that was last seen growing. It plays by itself once it is finished. */
let watched;

const stemOf = ({ filename }) => filename.replace(/(\.partial)?\.mp4$/, "");
const player = (attributes) => Object.assign(html("video", { playsinline: "", ...attributes }), { muted: true });
const play = (video) => video.play().catch(() => {}); // a pause before it starts rejects

function release(video) {
  video.removeAttribute("src");
  video.load();
}

export const sampler = {
  name: "recap-sampler",
  size: [420, 700],
  minHeight: 240,
  waiting: "The video plays here while it is made.",

  /** Several seeds give several videos. */
  result: (output) => output.recap_video?.length && { videos: output.recap_video, notes: output.recap_text },

  build(element, { videos, notes }) {
    const video = player({ controls: "", loop: "" });
    const names = videos.map((file, take) => html("option", { value: take }, `${file.subfolder}/${file.filename}`));
    const takes = html("select", { "aria-label": "Video", onchange: () => choose(takes.value) }, ...names);
    const header = html("header", {}, videos.length > 1 ? takes : names[0].text);
    function choose(take) {
      takes.value = take;
      video.src = fileUrl(videos[take]);
      element.replaceChildren(video, header, notesOf(notes[take]));
    }
    choose(videos.length - 1);
    video.autoplay = watched === stemOf(videos.at(-1));
    return () => release(video);
  },
};

/**
 * Its result is the first news of a video, and it listens for the rest. Most cards make a video slower than it plays,
 * and to wait for each block would show a stutter in place of the motion. So it plays the newest seconds through, and
 * then asks for those that are the newest by then.
 */
export const growing = {
  build(element, first) {
    const stem = (watched = stemOf(first.video));
    const ask = (what) => api.fetchApi(`/recap/${what}/${encodeURIComponent(first.node)}`, { method: "POST" });
    const [made, showing] = [html("span", { role: "status" }), html("span", { class: "recap-span" })];
    const finish = html("button", { title: "End the video at this block, and pass it on" }, "Finish here");
    finish.onclick = () => {
      finish.disabled = true;
      ask("finish").catch(() => (finish.disabled = false));
    };
    let [video, idle, closed] = [player(), true, false];

    async function playLatest() {
      idle = false;
      const latest = await ask("latest").then((reply) => reply.json()).catch(() => null);
      if (closed || !latest) return (idle = true);
      if (video.getAttribute("src") === fileUrl(latest.video)) return play(video);
      const next = player({ src: fileUrl(latest.video), preload: "auto", onended: playLatest });
      next.onclick = () => (next.paused ? play(next) : next.pause());
      next.onerror = () => (idle = true);
      next.onloadeddata = () => {
        if (closed) return release(next);
        video.replaceWith(next); // only now, so that nothing flashes
        release(video);
        play((video = next));
        showing.textContent = `playing ${latest.span.map(clock).join("–")}`;
      };
    }

    function update({ detail: news }) {
      if (stemOf(news.video) !== stem) return;
      made.textContent = `${news.seconds.toFixed(1)} s of ${news.of.toFixed(1)} s`;
      if (idle && news.seconds) playLatest();
    }

    element.replaceChildren(video, html("header", {}, made, showing, finish), notesOf(first.notes));
    api.addEventListener("recap.growing", update);
    update({ detail: first });
    return () => {
      closed = true;
      api.removeEventListener("recap.growing", update);
      release(video);
    };
  },
};

// <track-thumbnail .track .frame>: a crop of one frame around a track's mask.
import { clamp } from "../numbers.js";
import { state } from "../state.js";
import { loadFrame } from "./frames.js";
import { LruCache } from "./lru-cache.js";
import { getMaskPath } from "./outlines.js";
import { isFrameLoading } from "./player.js";

const HEIGHT = 112;
const MARGIN = 1.25;
const MAX_SCALE = 2.5; // a small object is easier to recognize with its surroundings
const RETRY_MS = 200;

const crops = new LruCache(1500);
const visibleElements = new Set();
let isLoading = false;

const getCropKey = (clip, track, frame) => `${clip.index}/${track.key}/${track.revision}/${frame}`;

const getWidth = ({ size: [width, height] }) =>
  Math.round(HEIGHT * clamp(width / height, 0.55, 1.2));

function drawCrop(clip, track, image, mask) {
  const canvas = new OffscreenCanvas(getWidth(track), HEIGHT);
  const context = canvas.getContext("2d");
  const [left, top, width, height] = mask.box;
  const scale = Math.min(canvas.width / width, HEIGHT / height, MAX_SCALE) / MARGIN;
  context.translate(canvas.width / 2, HEIGHT / 2);
  context.scale(scale, scale);
  context.translate(-left - width / 2, -top - height / 2);
  context.drawImage(image, 0, 0, ...clip.size);
  Object.assign(context, { strokeStyle: track.color, lineWidth: 1.5 / scale });
  context.stroke(getMaskPath(mask, clip.size[1]));
  return canvas.transferToImageBitmap();
}

/** Crop every track that uses `frame`, visible or not, since decoding it is the main cost. */
async function cropFrame(frame) {
  const { clip, candidates } = state;
  const tracks = [...clip.tracks, ...candidates].filter((track) =>
    track.sample_frames.includes(frame),
  );
  const source = { clip, reduction: 1, withCandidates: candidates.length > 0 };
  const loaded = await loadFrame(source, frame).catch(() => null); // the stage reports such errors
  for (const track of tracks) {
    const mask = loaded?.masks.find(({ key }) => key === track.key);
    crops.set(
      getCropKey(clip, track, frame),
      mask ? drawCrop(clip, track, loaded.image, mask) : null,
    );
  }
  loaded?.image.close();
}

/** Frames are loaded one at a time, in ascending order, and only while the stage needs none. */
async function loadVisibleThumbnails() {
  if (isLoading) return;
  isLoading = true;
  for (let previous = -1; ;) {
    const frames = [...visibleElements]
      .filter((element) => !element.paint())
      .map((element) => element.frame);
    if (!frames.length) break;
    if (state.playUntil !== null || isFrameLoading()) {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      continue;
    }
    const later = frames.filter((frame) => frame > previous);
    previous = Math.min(...(later.length ? later : frames));
    await cropFrame(previous);
  }
  isLoading = false;
}

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries)
    visibleElements[isIntersecting ? "add" : "delete"](target);
  loadVisibleThumbnails();
});

class TrackThumbnail extends HTMLElement {
  #canvas = Object.assign(document.createElement("canvas"), { height: HEIGHT });
  #paintedKey = null;
  #track;

  set track(track) {
    this.#track = track;
    if (this.#canvas.width !== getWidth(track))
      [this.#canvas.width, this.#paintedKey] = [getWidth(track), null];
    if (visibleElements.has(this)) queueMicrotask(loadVisibleThumbnails);
  }

  connectedCallback() {
    this.replaceChildren(this.#canvas);
    observer.observe(this);
  }

  disconnectedCallback() {
    observer.unobserve(this);
    visibleElements.delete(this);
  }

  /** Draw the crop if it is cached, and return whether the element is up to date. */
  paint() {
    const key = getCropKey(state.clip, this.#track, this.frame);
    if (key === this.#paintedKey) return true;
    const context = this.#canvas.getContext("2d");
    context.reset();
    if (crops.get(key)) context.drawImage(crops.get(key), 0, 0);
    this.#paintedKey = crops.has(key) ? key : null;
    return crops.has(key);
  }
}

customElements.define("track-thumbnail", TrackThumbnail);

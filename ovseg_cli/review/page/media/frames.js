// Frames and their masks, fetched by frame index and cached.
//
// The server decodes each frame with the reader that labelled it. A <video> element would be
// cheaper, but it lacks many codecs and addresses frames by time, so masks could be a frame off.
//
// A `source` is { clip, reduction, withCandidates }. Images are `reduction` times smaller.
import { getBlob, getJson } from "../api.js";
import { LruCache } from "./lru-cache.js";

const MASK_BATCH_FRAMES = 8;
const images = new LruCache(300);
const maskBatches = new LruCache(40);
let decodedAhead = null; // { key, image }, where `image` is a promise

const getImageKey = ({ clip, reduction }, frame) => `${clip.index}/${reduction}/${frame}`;

export const isImageRequested = (source, frame) => images.has(getImageKey(source, frame));

function loadImage(source, frame) {
  const { clip, reduction } = source;
  return images.getOrLoad(getImageKey(source, frame), () =>
    getBlob(`clips/${clip.index}/image`, { frame, reduction }),
  );
}

async function loadMasks({ clip, withCandidates }, frame) {
  const offset = ((frame - clip.first) / clip.step) % MASK_BATCH_FRAMES;
  const query = {
    first: frame - offset * clip.step,
    count: MASK_BATCH_FRAMES,
    candidates: Number(withCandidates),
  };
  const key = JSON.stringify([clip.index, clip.mask_revision, query]);
  return (await maskBatches.getOrLoad(key, () => getJson(`clips/${clip.index}/masks`, query)))[
    offset
  ];
}

/** Request `frames` in order, two at a time, so that the decoder neither seeks nor idles. */
export async function prefetchFrames(source, frames, signal) {
  const remaining = frames.values();
  async function loadRemaining(count = Infinity) {
    for (const frame of remaining) {
      if (signal?.aborted) return;
      await Promise.all([loadImage(source, frame), loadMasks(source, frame)]);
      if (--count === 0) return;
    }
  }
  await loadRemaining(1); // alone, since it determines where the decoder seeks to
  await Promise.all([loadRemaining(), loadRemaining()]);
}

const decodeImage = (source, frame) => loadImage(source, frame).then(createImageBitmap);

/** Start decoding the image that is likely to be shown next, if it has been requested. */
export function decodeAhead(source, frame) {
  const key = getImageKey(source, frame);
  if (decodedAhead?.key === key || !images.has(key)) return;
  decodedAhead?.image.then((image) => image?.close());
  decodedAhead = { key, image: decodeImage(source, frame).catch(() => null) };
}

async function takeImage(source, frame) {
  if (decodedAhead?.key !== getImageKey(source, frame)) return decodeImage(source, frame);
  const { image } = decodedAhead;
  decodedAhead = null;
  return (await image) ?? decodeImage(source, frame);
}

/** Return { index, seconds, masks, image }. The caller closes `image`. */
export async function loadFrame(source, frame) {
  const [masks, image] = await Promise.all([loadMasks(source, frame), takeImage(source, frame)]);
  return { ...masks, image };
}

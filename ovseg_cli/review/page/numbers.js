export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export const sortPair = (a, b) => [Math.min(a, b), Math.max(a, b)];

/** Return the labelled frame of `clip` that is nearest to `frame`. */
export const snapFrame = (clip, frame) =>
  clamp(
    clip.first + Math.round((frame - clip.first) / clip.step) * clip.step,
    clip.first,
    clip.last,
  );

/** Return the labelled frames among `count` that start at `first` and are `stride` apart. */
export const listFrames = (clip, first, count, stride = 1) =>
  Array.from({ length: count }, (_, index) => first + index * stride * clip.step).filter(
    (frame) => frame >= clip.first && frame <= clip.last,
  );

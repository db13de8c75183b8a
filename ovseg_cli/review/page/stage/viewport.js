// The mapping between frame pixels and the stage's CSS pixels.
import { clamp } from "../numbers.js";
import { memoize, state, updateState } from "../state.js";
import { getSelectedTrack } from "../tracks.js";

const MAX_SCALE = 32;
const FOLLOWED_FRACTION = 0.5; // of the stage that a followed object fills
const MAX_FOLLOWING_SCALE = 5;
const MAX_ENLARGEMENT = 1.25; // of a reduced image

const getFitScale = () =>
  Math.min(...state.clip.size.map((side, axis) => state.stageSize[axis] / side));

const getScale = () => getFitScale() * state.zoom;

/** The largest power of two by which images can be reduced without visible loss. */
export const getReduction = memoize(() =>
  clamp(2 ** Math.floor(Math.log2(MAX_ENLARGEMENT / (getScale() * devicePixelRatio))), 1, 16),
);

/** Return { scale, offset }, where stage = frame * scale + offset. */
export const getTransform = memoize(() => {
  const scale = getScale();
  const center = state.zoom > 1 || state.isFollowing ? state.center : [0.5, 0.5];
  const offset = state.clip.size.map(
    (side, axis) => state.stageSize[axis] / 2 - clamp(center[axis], 0, 1) * side * scale,
  );
  return { scale, offset };
});

export function toFramePoint(stagePoint) {
  const { scale, offset } = getTransform();
  return stagePoint.map((value, axis) => (value - offset[axis]) / scale);
}

export function toStagePoint(framePoint) {
  const { scale, offset } = getTransform();
  return framePoint.map((value, axis) => value * scale + offset[axis]);
}

/** Put `framePoint` at `stagePoint`, at the given zoom. */
function setViewport(zoom, framePoint, stagePoint) {
  const scale = getFitScale() * zoom;
  const center = framePoint.map(
    (value, axis) =>
      (value + (state.stageSize[axis] / 2 - stagePoint[axis]) / scale) / state.clip.size[axis],
  );
  updateState({ zoom, center });
}

const getStageCenter = () => state.stageSize.map((side) => side / 2);

export function zoomBy(factor, stagePoint = getStageCenter()) {
  const zoom = clamp(state.zoom * factor, 1, Math.max(1, MAX_SCALE / getFitScale()));
  setViewport(zoom, toFramePoint(stagePoint), stagePoint);
  followSelectedMask();
}

export function panTo(framePoint, stagePoint) {
  if (!state.draft) state.isFollowing = false;
  setViewport(state.zoom, framePoint, stagePoint);
}

export const fitFrame = () => updateState({ zoom: 1, isFollowing: false });

/** While drawing, and where the selected track has no mask, the view stays where it is. */
export function followSelectedMask() {
  if (!state.isFollowing || state.draft) return;
  const box = state.shown?.masks.find((mask) => mask.key === state.selectedKey)?.box;
  if (box)
    state.center = state.clip.size.map((side, axis) => (box[axis] + box[axis + 2] / 2) / side);
}

export function zoomToSelectedTrack() {
  const size = getSelectedTrack()?.size;
  if (!size) return;
  const scales = size.map((side, axis) => (FOLLOWED_FRACTION * state.stageSize[axis]) / side);
  state.zoom = Math.max(1, Math.min(...scales, MAX_FOLLOWING_SCALE) / getFitScale());
}

export function toggleFollowing() {
  state.isFollowing = !state.isFollowing;
  if (state.isFollowing) zoomToSelectedTrack();
}

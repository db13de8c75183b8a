// The pointer on the stage: selecting, panning, zooming and drawing.
import { addStep } from "../actions/drawing.js";
import { pickTrack } from "../actions/edits.js";
import { dispatchUserAction } from "../dispatch.js";
import { containsPixel } from "../media/outlines.js";
import { clamp } from "../numbers.js";
import { getMode, state } from "../state.js";
import { findTrack } from "../tracks.js";
import { effect } from "../vendor/index.js";
import { getTransform, panTo, toFramePoint, zoomBy } from "./viewport.js";

const MAX_CLICK_DISTANCE = 5; // in CSS pixels
const [MIDDLE_BUTTON, RIGHT_BUTTON] = [1, 2];

const getStagePoint = (event) => [event.offsetX, event.offsetY];

const getFramePoint = (event) => toFramePoint(getStagePoint(event));

const clampToFrame = (point) =>
  point.map((value, axis) => clamp(value, 0, state.clip.size[axis] - 1));

/** Return the key of the smallest mask at `point`, since a candidate may overlap a track. */
function findKeyAt(point) {
  if (state.areMasksHidden || !state.shown) return null;
  const masks = state.shown.masks.filter(
    (mask) => findTrack(mask.key) && containsPixel(mask, point, state.clip.size[1]),
  );
  return masks.sort((a, b) => a.box[2] * a.box[3] - b.box[2] * b.box[3])[0]?.key ?? null;
}

// A gesture has `drag`, called for each move once it is no click, and `finish`.

function startPan(down) {
  const [point, frame] = [getFramePoint(down), state.shown.index];
  const key = findKeyAt(point);
  const isPicking = down.button === 0 && ["frame", "merge"].includes(getMode());
  return {
    drag: (event) => panTo(point, getStagePoint(event)),
    finish: (isClick) => isClick && isPicking && dispatchUserAction(() => pickTrack(key, frame)),
  };
}

function startPrompt(down) {
  const [point, frame] = [clampToFrame(getFramePoint(down)), state.shown.index];
  const isPositive = !down.shiftKey && down.button !== RIGHT_BUTTON;
  let step = { point, isPositive };
  return {
    drag(event) {
      const end = clampToFrame(getFramePoint(event));
      const corner = point.map((value, axis) => Math.min(value, end[axis]));
      const size = point.map((value, axis) => Math.max(1, Math.abs(value - end[axis])));
      state.gesture = step = { box: [...corner, ...size] };
    },
    finish: () => dispatchUserAction(() => addStep(step, frame)),
  };
}

function startStroke(down) {
  const frame = state.shown.index;
  const isInverted = down.shiftKey || down.button === RIGHT_BUTTON;
  const stroke = {
    points: [getFramePoint(down)],
    radius: state.brushRadius / getTransform().scale,
    is_eraser: (state.tool === "eraser") !== isInverted,
  };
  state.gesture = { stroke };
  return {
    minDistance: 0,
    drag(event) {
      stroke.points.push(getFramePoint(event));
      state.gesture = { stroke };
    },
    finish: () => dispatchUserAction(() => addStep({ stroke }, frame)),
  };
}

function startGesture(down) {
  if (getMode() !== "draw" || down.button === MIDDLE_BUTTON || down.ctrlKey || down.metaKey)
    return startPan(down);
  state.playUntil = null;
  return state.tool === "prompt" ? startPrompt(down) : startStroke(down);
}

function getCursor() {
  if (getMode() !== "draw")
    return state.hoveredKey ? "pointer" : state.zoom > 1 ? "grab" : "default";
  if (state.tool === "prompt") return "crosshair";
  const radius = state.brushRadius;
  const center = Math.ceil(radius) + 1;
  const circle = `<circle cx="${center}" cy="${center}" r="${radius}" fill="none"`;
  const image = `<svg xmlns="http://www.w3.org/2000/svg" width="${2 * center}" height="${2 * center}">
    ${circle} stroke="black" stroke-width="2"/>${circle} stroke="white"/></svg>`;
  return `url("data:image/svg+xml,${encodeURIComponent(image)}") ${center} ${center}, crosshair`;
}

export function startPointer(canvas) {
  let gesture = null;
  canvas.oncontextmenu = (event) => state.draft && event.preventDefault();
  canvas.onpointerdown = (event) => {
    if (!state.shown) return;
    document.activeElement.blur();
    canvas.setPointerCapture(event.pointerId);
    gesture = {
      minDistance: MAX_CLICK_DISTANCE,
      ...startGesture(event),
      start: getStagePoint(event),
      isClick: true,
    };
  };
  canvas.onpointermove = (event) => {
    if (!gesture)
      return void (state.hoveredKey = state.draft ? null : findKeyAt(getFramePoint(event)));
    const distance = Math.hypot(event.offsetX - gesture.start[0], event.offsetY - gesture.start[1]);
    gesture.isClick &&= distance <= gesture.minDistance;
    if (!gesture.isClick) gesture.drag(event);
  };
  canvas.onpointerup = () => gesture?.finish(gesture.isClick);
  canvas.onlostpointercapture = () => (gesture = state.gesture = null);
  canvas.onpointerleave = () => (state.hoveredKey = null);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const rate = event.ctrlKey ? 0.01 : 0.003; // a touchpad's pinch sets ctrlKey, with small deltas
    zoomBy(Math.exp(-clamp(event.deltaY * rate, -0.5, 0.5)), getStagePoint(event));
  };
  effect(() => void (canvas.style.cursor = getCursor()));
}

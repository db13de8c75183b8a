// Drawing the frame, its masks and the user's marks on the stage's canvas.
import { findTopPoint, getMaskPath } from "../media/outlines.js";
import { state } from "../state.js";
import { findTrack, formatTrackId, formatTrackName } from "../tracks.js";
import { effect } from "../vendor/index.js";
import { CAPTION_HEIGHT, placeCaptions } from "./captions.js";
import { followSelectedMask, getTransform, toStagePoint } from "./viewport.js";

const [POSITIVE_COLOR, NEGATIVE_COLOR, DRAFT_COLOR] = ["#3e6", "#f44", "#2df"];
const UNSELECTED_OPACITY = 0.5; // relative to the selected mask's
const MAX_NAMED_MASKS = 12; // with more, only unchecked tracks are captioned, by id
const MIN_CAPTIONED_SIDE = 64; // in a crowd, in CSS pixels
const PLAYBACK_TOLERANCE = 1.25; // of outlines, in CSS pixels; a paused frame's are exact
const MIN_PIXELATED_SCALE = 6;

/** Return the masks to draw with their tracks, the selected one last. */
function listLayers({ shown, draft, selectedKey, hoveredKey }) {
  const replacedKey =
    draft?.preview?.mask &&
    draft.frame === shown.index &&
    typeof draft.target === "number" &&
    selectedKey;
  const isAdding = typeof draft?.target === "string";
  return shown.masks
    .filter((mask) => findTrack(mask.key) && mask.key !== replacedKey)
    .map((mask) => {
      const isSelected = mask.key === selectedKey && !isAdding;
      return {
        mask,
        track: findTrack(mask.key),
        isSelected,
        emphasis: 2 * isSelected + (mask.key === hoveredKey),
      };
    })
    .sort((a, b) => a.emphasis - b.emphasis);
}

function drawMask(context, mask, { color, opacity, lineColor = color, lineWidth, isDashed }) {
  const { scale } = getTransform();
  const tolerance = state.playUntil === null ? 0 : Math.floor(PLAYBACK_TOLERANCE / scale);
  const path = getMaskPath(mask, state.clip.size[1], tolerance);
  if (opacity && !state.showsOutlinesOnly) {
    Object.assign(context, { fillStyle: color, globalAlpha: opacity });
    context.fill(path, "evenodd");
  }
  Object.assign(context, { strokeStyle: lineColor, globalAlpha: 1, lineWidth: lineWidth / scale });
  context.setLineDash(isDashed ? [5 / scale, 4 / scale] : []);
  context.stroke(path);
}

function drawLayer(context, { mask, track, isSelected, emphasis }) {
  drawMask(context, mask, {
    color: track.color,
    opacity: state.opacity * (emphasis ? 1 : track.is_candidate ? 0 : UNSELECTED_OPACITY),
    lineColor: isSelected ? "#fff" : track.color,
    // Just under one device pixel, a line is a hairline, which is several times faster to draw.
    lineWidth: emphasis ? 2 : 0.99 / devicePixelRatio,
    isDashed: track.is_candidate,
  });
}

function drawStep(context, { box, point, isPositive, stroke }) {
  const { scale } = getTransform();
  context.setLineDash([]);
  context.beginPath();
  if (box) {
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 / scale, globalAlpha: 1 });
    context.rect(...box);
  } else if (point) {
    const fillStyle = isPositive ? POSITIVE_COLOR : NEGATIVE_COLOR;
    Object.assign(context, {
      fillStyle,
      strokeStyle: "#000",
      lineWidth: 1 / scale,
      globalAlpha: 1,
    });
    context.arc(...point, 5 / scale, 0, 2 * Math.PI);
    context.fill();
  } else {
    const strokeStyle = stroke.is_eraser ? NEGATIVE_COLOR : DRAFT_COLOR;
    Object.assign(context, {
      strokeStyle,
      lineWidth: 2 * stroke.radius,
      globalAlpha: 0.5,
      lineCap: "round",
    });
    context.moveTo(stroke.points[0][0] - 0.01, stroke.points[0][1]); // an empty line is not drawn
    for (const [x, y] of stroke.points) context.lineTo(x, y);
  }
  context.stroke();
}

function drawDraft(context, { steps, preview }) {
  if (preview?.mask)
    drawMask(context, preview.mask, { color: DRAFT_COLOR, opacity: state.opacity, lineWidth: 2 });
  const lastBox = steps.findLast((step) => step.box);
  const isVisible = (step) =>
    step.stroke ? !preview?.steps.includes(step) : !step.box || step === lastBox;
  for (const step of steps.filter(isVisible)) drawStep(context, step);
}

function isOnStage({ mask: { box } }) {
  const start = toStagePoint(box.slice(0, 2));
  const end = toStagePoint([box[0] + box[2], box[1] + box[3]]);
  return state.stageSize.every((side, axis) => start[axis] < side && end[axis] > 0);
}

function drawCaptions(context, layers) {
  const { scale } = getTransform();
  Object.assign(context, {
    font: "11px system-ui, sans-serif",
    textBaseline: "middle",
    globalAlpha: 1,
  });
  const isCrowd = layers.length > MAX_NAMED_MASKS;
  const isLarge = ({ box }) => Math.max(box[2], box[3]) * scale >= MIN_CAPTIONED_SIDE;
  const captioned = layers.filter(
    ({ mask, track, emphasis }) => emphasis || !isCrowd || (!track.accepted && isLarge(mask)),
  );
  const captions = captioned
    .reverse()
    .filter(isOnStage)
    .map(({ mask, track, emphasis }) => {
      const name = emphasis || !isCrowd ? formatTrackName(track) : formatTrackId(track);
      const text = track.accepted ? `✓ ${name}` : name;
      const anchor = toStagePoint(findTopPoint(mask, state.clip.size[1]));
      const width = Math.ceil(context.measureText(text).width) + 7;
      return { text, color: track.color, emphasis, anchor, width };
    });
  for (const { text, color, emphasis, x, y, width } of placeCaptions(captions, state.stageSize)) {
    const [left, top] = [Math.round(x), Math.round(y)];
    context.fillStyle = emphasis ? "#fff" : "#0009";
    context.fillRect(left, top, width, CAPTION_HEIGHT);
    context.fillStyle = color;
    context.fillRect(left, top, 3, CAPTION_HEIGHT);
    context.fillStyle = emphasis ? "#000" : "#fff";
    context.fillText(text, left + 5, top + CAPTION_HEIGHT / 2 + 0.5);
  }
}

function drawStage(context) {
  const { shown, draft, gesture, areMasksHidden } = state;
  const [width, height] = state.stageSize.map((side) => Math.round(side * devicePixelRatio));
  if (context.canvas.width !== width || context.canvas.height !== height)
    Object.assign(context.canvas, { width, height });
  context.reset();
  if (!shown) return;
  const { scale, offset } = getTransform();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.save();
  context.transform(scale, 0, 0, scale, ...offset);
  Object.assign(context, { imageSmoothingEnabled: scale < MIN_PIXELATED_SCALE, lineJoin: "round" });
  context.drawImage(shown.image, 0, 0, ...state.clip.size);
  const layers = areMasksHidden ? [] : listLayers(state);
  for (const layer of layers) drawLayer(context, layer);
  if (draft?.frame === shown.index && !areMasksHidden) drawDraft(context, draft);
  if (gesture) drawStep(context, gesture);
  context.restore();
  // While drawing, captions would be in the way, except those of the tracks in the warning.
  const isCovered = ({ track }) =>
    draft.preview?.covered.some((entry) => String(entry.track) === track.key);
  drawCaptions(context, draft ? layers.filter(isCovered) : layers);
}

export function startRenderer(canvas) {
  const context = canvas.getContext("2d", { alpha: false });
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width && contentRect.height)
      state.stageSize = [contentRect.width, contentRect.height];
  }).observe(canvas.parentElement);
  effect(followSelectedMask);
  effect(() => drawStage(context));
}

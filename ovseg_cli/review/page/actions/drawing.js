// Drawing a mask on one frame, and saving it to one frame or many.
//
// `state.draft` has:
//   target   the id of the track to fix, or the class of a new one
//   steps    the marks in order, each { box }, { point, isPositive } or { stroke }
//   frame    the frame that the marks are on; it stays fixed while the user looks at other frames
//   preview  { steps, mask, covered }: the server's result for those steps
//   scope    "frame", "range", "all" or "auto", and `range`, the first and last frame
//   takesPixels  whether the mask may cover accepted and corrected tracks
import { getJson, postJson } from "../api.js";
import { clamp, snapFrame, sortPair } from "../numbers.js";
import { showError, showStatus, state, updateState } from "../state.js";
import { getSelectedTrack, requireSelectedTrack } from "../tracks.js";
import { askForClass } from "../views/dialogs.js";
import { submitEdit } from "./edits.js";
import { seekFrame, selectTrack } from "./navigation.js";

const CONFIRMED_COVER_FRACTION = 0.25; // covering this much of another mask needs a second Enter
const PROGRESS_INTERVAL_MS = 200;
export const MAX_BRUSH_RADIUS = 62; // browsers limit cursor images to 128 pixels

let previewRequest = Promise.resolve();

const updateDraft = (values) => void (state.draft = { ...state.draft, ...values });

function startDraft(target, tool) {
  const { frame } = state;
  const scope = tool === "prompt" ? "auto" : "frame"; // a brush stroke is a local repair
  const draft = { target, steps: [], frame, preview: null, scope, range: [frame, frame] };
  updateState({
    draft: { ...draft, takesPixels: false, isConfirmed: false },
    tool,
    playUntil: null,
    areMasksHidden: false,
  });
  // The model loads while the user aims. If that fails, so does the preview, which reports it.
  if (tool === "prompt") postJson(`clips/${state.clip.index}/prepare`, { frame }).catch(() => {});
}

export const startFix = (tool) => startDraft(requireSelectedTrack().id, tool);

export async function startAdd() {
  const { classes } = state.clip;
  const label = await askForClass(
    "Class of the new object",
    getSelectedTrack()?.label ?? classes[0],
  );
  if (label) startDraft(label, "prompt");
}

export const scaleBrush = (factor) =>
  void (state.brushRadius = clamp(state.brushRadius * factor, 1, MAX_BRUSH_RADIUS));

function describeDraft({ target, frame, steps }) {
  const getPoints = (isPositive) =>
    steps.filter((step) => step.isPositive === isPositive).map((step) => step.point);
  return {
    target,
    frame,
    box: steps.findLast((step) => step.box)?.box ?? null,
    positive_points: getPoints(true),
    negative_points: getPoints(false),
    strokes: steps.flatMap((step) => step.stroke ?? []),
  };
}

/** One request is in flight at a time, and marks that are added meanwhile share the next. */
function setSteps(steps) {
  updateDraft({ steps, isConfirmed: false, ...(!steps.length && { preview: null }) });
  const isCurrent = () => state.draft?.steps === steps;
  previewRequest = previewRequest.then(async () => {
    if (!isCurrent() || !steps.length) return;
    const reply = await postJson(
      `clips/${state.clip.index}/preview`,
      describeDraft(state.draft),
    ).catch((error) => {
      if (isCurrent()) showError(error);
      return { mask: null, covered: [], error };
    });
    if (isCurrent()) updateDraft({ preview: { ...reply, steps } });
  });
}

export function addStep(step, frame) {
  const { draft } = state;
  if (!draft || state.progress) return;
  if (draft.steps.length && frame !== draft.frame) {
    seekFrame(draft.frame);
    throw new Error(
      `Your marks are on frame ${draft.frame}, shown again now. Save or discard them to draw on another.`,
    );
  }
  if (frame !== draft.frame) updateDraft({ frame, range: [frame, frame] });
  setSteps([...draft.steps, step]);
}

export function undoStep() {
  if (!state.draft.steps.length) return showStatus("There is no mark to remove.");
  seekFrame(state.draft.frame);
  setSteps(state.draft.steps.slice(0, -1));
}

/** Choosing "range" moves the range's end on that side of the marks to the frame shown. */
export function setScope(scope) {
  updateDraft({ scope });
  if (scope === "range") setRangeEnd(Number(state.frame > state.draft.frame), state.frame);
}

/** `side` is 0 for the first frame and 1 for the last. The range always contains the marks. */
export function setRangeEnd(side, frame) {
  const end = sortPair(state.draft.frame, snapFrame(state.clip, frame))[side];
  updateDraft({ range: state.draft.range.with(side, end) });
}

export const toggleTakingPixels = () =>
  updateDraft({ takesPixels: !state.draft.takesPixels, isConfirmed: false });

/** Return the entries of `preview.covered` that would lose their pixels. */
export const listLosingTracks = ({ preview, takesPixels }) =>
  preview.covered.filter(({ is_locked }) => takesPixels || !is_locked);

/** The work is not awaited, so that Esc is handled meanwhile. */
export function saveDraft() {
  if (!state.draft.steps.length)
    throw new Error("Drag a box, click on the object, or paint it first.");
  state.progress = { id: crypto.randomUUID(), done: 0, total: 0, isCancelling: false };
  previewRequest.then(submitDraft).catch(showError).then(finishSave);
}

/** Unless the mask was saved, the marks stay. */
function finishSave(result) {
  const { frame } = state.draft;
  state.progress = null;
  if (!result?.tracks) return;
  state.draft = null;
  selectTrack(String(result.tracks[0]), frame);
}

const updateProgress = (values) => void (state.progress = { ...state.progress, ...values });

/** Return the edit's result, or nothing if the user has yet to confirm it. */
async function submitDraft() {
  const {
    draft,
    progress: { id },
  } = state;
  if (draft.preview.error) throw draft.preview.error;
  const losing = listLosingTracks(draft);
  if (!draft.isConfirmed && losing.some(({ fraction }) => fraction >= CONFIRMED_COVER_FRACTION)) {
    seekFrame(draft.frame);
    return updateDraft({ isConfirmed: true });
  }
  const frames =
    { frame: [draft.frame, draft.frame], range: draft.range }[draft.scope] ?? draft.scope;
  const take_from = losing.filter(({ is_locked }) => is_locked).map(({ track }) => track);
  const timer = setInterval(async () => {
    const counts = await getJson(`propagations/${id}`).catch(() => null);
    if (state.progress?.id === id) updateProgress(counts);
  }, PROGRESS_INTERVAL_MS);
  try {
    return await submitEdit(`propagations/${id}`, { ...describeDraft(draft), frames, take_from });
  } finally {
    clearInterval(timer);
  }
}

/** The reply to the propagation's own request says whether this came in time. */
export function cancelSave() {
  updateProgress({ isCancelling: true });
  return postJson(`propagations/${state.progress.id}/cancel`);
}

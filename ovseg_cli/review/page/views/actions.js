// The buttons of the current mode, and the status line.
import { MAX_BRUSH_RADIUS, listLosingTracks, setRangeEnd } from "../actions/drawing.js";
import { getTargets, getTrimRange } from "../actions/edits.js";
import { getMode, state } from "../state.js";
import { html, nothing } from "../vendor/index.js";
import { renderCommand, renderFrameInput, renderSlider } from "./controls.js";

function renderTrackCommands(names) {
  const targets = getTargets();
  const isEvery = (name) => targets.length > 0 && targets.every((track) => track[name]);
  const verb = isEvery("is_candidate") ? "Promote" : isEvery("accepted") ? "Uncheck" : "Accept";
  const count = state.gridSelection.size ? ` ${targets.length}` : "";
  return [
    renderCommand("accept", { text: verb + count }),
    renderCommand("drop", { text: `Drop${count}` }),
    ...names.map((name) => renderCommand(name)),
  ];
}

function renderDrawingCommands() {
  const { tool, draft } = state;
  const renderRangeEnd = (frame, side) =>
    renderFrameInput(`range-${side}`, ["First frame", "Last frame"][side], frame, (end) =>
      setRangeEnd(side, end),
    );
  return html`
    ${["prompt", "brush", "eraser"].map((name) => renderCommand(`${name}Tool`, { isPressed: tool === name }))}
    ${tool === "prompt" ? nothing : renderSlider("brushRadius", "Brush size ([ and ])", { min: 1, max: MAX_BRUSH_RADIUS, step: 1 })}
    ${renderCommand("undoStep", { text: "Undo", isDisabled: !draft.steps.length })}
    <span class="bar group">
      ${renderCommand("thisFrame", { isPressed: draft.scope === "frame" })}
      ${renderCommand("frameRange", { isPressed: draft.scope === "range" })}
      ${draft.scope === "range" ? draft.range.map(renderRangeEnd) : nothing}
      ${renderCommand("allFrames", { isPressed: draft.scope === "all" })}
      ${renderCommand("betterFrames", { isPressed: draft.scope === "auto" })}
    </span>
    ${renderCommand("save", { text: draft.isConfirmed ? "Save anyway" : "Save" })}
    ${renderCommand("cancel")}
  `;
}

function renderSaveProgress() {
  const { done, total } = state.progress;
  return html`
    <progress value=${total ? done / total : nothing}></progress>
    ${renderCommand("cancelSave")}
  `;
}

const ACTIONS = {
  frame: () =>
    renderTrackCommands([
      "relabel",
      "merge",
      "split",
      "trim",
      "fix",
      "paint",
      "add",
      "nextFlag",
      "undo",
    ]),
  grid: () => renderTrackCommands(["relabel", "merge", "selectAll", "undo"]),
  merge: () => renderCommand("cancel"),
  trim: () => [renderCommand("finishTrim"), renderCommand("cancel")],
  draw: renderDrawingCommands,
  save: renderSaveProgress,
};

export const renderActions = () => ACTIONS[getMode()]();

function renderCoverWarning(draft) {
  const losing = listLosingTracks(draft);
  const keeping = draft.preview.covered.filter((entry) => !losing.includes(entry));
  const format = (entries) =>
    entries.map(({ track, fraction }) => `${Math.ceil(100 * fraction)}% of #${track}`).join(", ");
  return html`
    <span class="warning">
      ${losing.length ? `This mask takes ${format(losing)}.` : nothing}
      ${keeping.length ? `It goes behind ${format(keeping)} (accepted or corrected).` : nothing}
      ${draft.isConfirmed ? "Press Enter again to save it anyway." : nothing}
    </span>
    ${
      draft.preview.covered.some(({ is_locked }) => is_locked)
        ? renderCommand("takePixels", { text: "Take their pixels", isPressed: draft.takesPixels })
        : nothing
    }
  `;
}

function renderDrawingHint() {
  const { steps, preview, scope } = state.draft;
  if (steps.length && preview?.steps !== steps) return "Computing the mask…";
  if (preview?.covered.length) return renderCoverWarning(state.draft);
  if (scope === "range")
    return "Go to an end of the range and press 2, or type its frames. Enter saves.";
  if (state.tool !== "prompt")
    return `Drag to ${state.tool === "brush" ? "paint" : "erase"}; Shift does the opposite. Enter saves.`;
  return steps.length
    ? "Add clicks to refine the mask. Enter saves it."
    : "Drag a box or click on the object. Shift-click what is not part of it.";
}

function describeSaveProgress() {
  const { done, total, isCancelling } = state.progress;
  if (isCancelling) return "Cancelling…";
  return total
    ? `Propagating: ${done} of up to ${total} frames. Nothing is saved until it ends.`
    : "Preparing…";
}

const HINTS = {
  frame: () => nothing,
  grid: () =>
    "Click selects, Shift-click selects a range, and a double click shows the track in its frame.",
  merge: () =>
    `Click the mask or the row of the track that #${state.selectedKey} belongs to, on any frame.`,
  trim: () =>
    `Frames ${getTrimRange().join(" to ")} of #${state.selectedKey} will be deleted. Go to the range's other end, and press Enter.`,
  draw: renderDrawingHint,
  save: describeSaveProgress,
};

export function renderStatus() {
  const { status, clip } = state;
  if (status)
    return html`
      <span class=${status.isError ? "error" : ""}>${status.text}</span>
    `;
  return clip
    ? html`
        <span class="hint">${HINTS[getMode()]()}</span>
      `
    : "Loading…";
}

// Every command, with its keys and the modes in which it applies.
import * as clips from "./actions/clips.js";
import * as drawing from "./actions/drawing.js";
import * as edits from "./actions/edits.js";
import * as grid from "./actions/grid.js";
import * as navigation from "./actions/navigation.js";
import * as viewport from "./stage/viewport.js";
import { getMode, state, updateState } from "./state.js";
import { showHelp } from "./views/dialogs.js";

const BROWSING = ["frame", "grid"];
const VIEWING = ["frame", "merge", "trim", "draw", "save"];

const toggleState = (name) => () => (state[name] = !state[name]);

function focusSearch() {
  state.panel = "tracks";
  document.getElementById("track-search").select();
}

function cancelMode() {
  updateState({
    isMerging: false,
    trimStart: null,
    draft: null,
    gesture: null,
    gridSelection: new Set(),
  });
}

/** Each command is [keys, label, run, modes]. An arrow, a bracket or a zoom key may be held. */
const SECTIONS = {
  Playback: {
    play: [["Space"], "Play or pause", navigation.togglePlayback, VIEWING],
    playTrack: [["Shift-Space"], "Play the selected track", navigation.playSelectedTrack, VIEWING],
    back: [["ArrowLeft"], "Previous frame", () => navigation.stepFrames(-1), VIEWING],
    forward: [["ArrowRight"], "Next frame", () => navigation.stepFrames(1), VIEWING],
    backTen: [["Shift-ArrowLeft"], "Back ten frames", () => navigation.stepFrames(-10), VIEWING],
    forwardTen: [
      ["Shift-ArrowRight"],
      "Forward ten frames",
      () => navigation.stepFrames(10),
      VIEWING,
    ],
    first: [["Home"], "The track's first frame", () => navigation.seekTrackEnd(0), VIEWING],
    last: [["End"], "The track's last frame", () => navigation.seekTrackEnd(1), VIEWING],
    slower: [["<"], "Slower", () => navigation.stepSpeed(-1), VIEWING],
    faster: [[">"], "Faster", () => navigation.stepSpeed(1), VIEWING],
  },
  Navigation: {
    previousTrack: [
      ["ArrowUp", "ArrowLeft"],
      "Previous track",
      () => navigation.stepTrack(-1),
      BROWSING,
    ],
    nextTrack: [["ArrowDown", "ArrowRight"], "Next track", () => navigation.stepTrack(1), BROWSING],
    nextFlag: [["J"], "Next flag", navigation.seekNextFlag, ["frame"]],
    previousClip: [["P"], "Previous clip", () => clips.stepClip(-1), BROWSING],
    nextClip: [["N"], "Next clip", () => clips.stepClip(1), BROWSING],
    search: [["/"], "Find a track", focusSearch, [...BROWSING, "merge"]],
    grid: [["G"], "Grid", grid.toggleGrid, BROWSING],
    candidates: [["T"], "Candidates", clips.toggleCandidates, BROWSING],
    help: [["?"], "Keys", () => showHelp(SECTIONS), [...VIEWING, "grid"]],
  },
  View: {
    zoomIn: [["+", "="], "Zoom in", () => viewport.zoomBy(1.5), VIEWING],
    zoomOut: [["-"], "Zoom out", () => viewport.zoomBy(1 / 1.5), VIEWING],
    fit: [["0"], "Fit", viewport.fitFrame, VIEWING],
    follow: [["C"], "Centre", viewport.toggleFollowing, VIEWING],
    outlines: [["L"], "Outlines", toggleState("showsOutlinesOnly"), VIEWING],
    hide: [["H"], "Hide", toggleState("areMasksHidden"), VIEWING],
  },
  Tracks: {
    accept: [["A"], "Accept", edits.acceptTargets, BROWSING],
    drop: [["D"], "Drop", edits.dropTargets, BROWSING],
    relabel: [["R"], "Relabel", edits.relabelTargets, BROWSING],
    merge: [["M"], "Merge", edits.startMerge, BROWSING],
    split: [["S"], "Split", edits.splitTrack, ["frame"]],
    trim: [["X"], "Delete frames", edits.startTrim, ["frame"]],
    finishTrim: [["Enter", "X"], "Delete the range", edits.finishTrim, ["trim"]],
    fix: [["F"], "Fix", () => drawing.startFix("prompt"), ["frame"]],
    paint: [["B"], "Brush", () => drawing.startFix("brush"), ["frame"]],
    erase: [["E"], "Eraser", () => drawing.startFix("eraser"), ["frame"]],
    add: [["O"], "Add object", drawing.startAdd, ["frame"]],
    undo: [["U", "Ctrl-Z"], "Undo", () => edits.stepHistory("undo"), BROWSING],
    redo: [["Y", "Ctrl-Shift-Z", "Ctrl-Y"], "Redo", () => edits.stepHistory("redo"), BROWSING],
    cancel: [["Escape"], "Cancel", cancelMode, [...BROWSING, "merge", "trim", "draw"]],
  },
  Drawing: {
    promptTool: [["F"], "Box, clicks", () => (state.tool = "prompt"), ["draw"]],
    brushTool: [["B"], "Brush", () => (state.tool = "brush"), ["draw"]],
    eraserTool: [["E"], "Eraser", () => (state.tool = "eraser"), ["draw"]],
    smallerBrush: [["["], "Smaller brush", () => drawing.scaleBrush(0.8), ["draw"]],
    largerBrush: [["]"], "Larger brush", () => drawing.scaleBrush(1.25), ["draw"]],
    undoStep: [["Ctrl-Z", "U", "Backspace"], "Undo mark", drawing.undoStep, ["draw"]],
    thisFrame: [["1"], "This frame", () => drawing.setScope("frame"), ["draw"]],
    frameRange: [["2"], "Range", () => drawing.setScope("range"), ["draw"]],
    allFrames: [["3"], "All", () => drawing.setScope("all"), ["draw"]],
    betterFrames: [["4"], "Where better", () => drawing.setScope("auto"), ["draw"]],
    takePixels: [["T"], "Take the pixels of locked tracks", drawing.toggleTakingPixels, ["draw"]],
    save: [["Enter"], "Save", drawing.saveDraft, ["draw"]],
    cancelSave: [["Escape"], "Cancel saving", drawing.cancelSave, ["save"]],
  },
  Grid: {
    toggleCard: [["Space"], "Select the track", () => grid.toggleCard(state.selectedKey), ["grid"]],
    selectAll: [["Ctrl-A"], "Select all", () => grid.toggleCards(), ["grid"]],
    openCard: [["Enter"], "Show in its frame", grid.toggleGrid, ["grid"]],
  },
};

export const COMMANDS = {};
for (const section of Object.values(SECTIONS)) {
  for (const [name, [keys, label, run, modes]] of Object.entries(section)) {
    COMMANDS[name] = { keys, label, run, modes, repeats: /Arrow|^[-+[\]]$/.test(keys[0]) };
  }
}

export const isAvailable = (command) => command.modes.includes(getMode());

/** Return the first command that has `key`. */
export const findCommand = (key, { inAnyMode = false } = {}) =>
  Object.values(COMMANDS).find(
    (command) => command.keys.includes(key) && (inAnyMode || isAvailable(command)),
  );

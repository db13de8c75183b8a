// The page's state. An effect that reads a property runs again when that property is assigned.
import { batch, computed, signal } from "./vendor/index.js";

function createReactiveObject(initialValues) {
  const object = {};
  for (const [name, initialValue] of Object.entries(initialValues)) {
    const cell = signal(initialValue);
    Object.defineProperty(object, name, {
      get: () => cell.value,
      set(value) {
        cell.value = value;
      },
    });
  }
  return Object.seal(object);
}

export const state = createReactiveObject({
  clips: [],
  clip: null,
  candidates: [], // tracks under the threshold; their keys start with "c"
  ranks: new Map(), // by track key; fixed when the clip opens, so that edits keep the order
  selectedKey: null,
  hoveredKey: null,
  gridSelection: new Set(),

  frame: 0, // the requested frame
  shown: null, // the frame on screen: { request, index, seconds, image, masks }
  playUntil: null, // the last frame to play; null while paused
  speed: 1,

  view: "frame", // or "grid"
  panel: "tracks", // or "clips", "history"
  trackQuery: "",
  clipQuery: "",
  sort: "priority",
  filter: "all",
  showsCandidates: false,
  minCandidateScore: 0,

  stageSize: [1, 1], // in CSS pixels
  zoom: 1, // 1 fits the frame to the stage
  center: [0.5, 0.5], // in fractions of the frame
  isFollowing: false,
  opacity: 0.4,
  showsOutlinesOnly: false,
  areMasksHidden: false,

  isMerging: false,
  trimStart: null,
  draft: null, // see actions/drawing.js
  tool: "prompt", // or "brush", "eraser"
  brushRadius: 10, // in CSS pixels
  gesture: null, // the box or stroke being dragged
  progress: null, // of a propagation: { id, done, total }

  status: null, // { text, isError }
  isDisconnected: false,
});

export const updateState = (values) => batch(() => void Object.assign(state, values));

export const showStatus = (text) => void (state.status = { text, isError: false });

export const showError = (error) => void (state.status = { text: error.message, isError: true });

/** Return a getter that calls `compute` again only after the state that it read has changed. */
export function memoize(compute) {
  const cell = computed(compute);
  return () => cell.value;
}

/** The mode determines which commands are available. */
export const getMode = memoize(() => {
  if (state.progress) return "save";
  if (state.draft) return "draw";
  if (state.trimStart !== null) return "trim";
  return state.isMerging ? "merge" : state.view;
});

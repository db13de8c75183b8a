// A track's frames and flags along the clip.
import { getTrimRange } from "../actions/edits.js";
import { seekFrame } from "../actions/navigation.js";
import { getMode, state } from "../state.js";
import { getFlags, getSelectedTrack } from "../tracks.js";
import { guard, html, nothing } from "../vendor/index.js";

const getLength = ({ first, last, step }) => last - first + step;

export function getFrameAtPointer(event) {
  const { left, width } = event.currentTarget.getBoundingClientRect();
  return (
    state.clip.first +
    ((event.clientX - left) / width) * getLength(state.clip) -
    state.clip.step / 2
  );
}

export function renderSpans(track) {
  const { clip } = state;
  const spans = track.spans.map(([first, last]) => `M${first} 0H${last + clip.step}V1H${first}z`);
  const flags = getFlags(track).map(({ frame }) => `M${frame + clip.step / 2} 0v1`);
  return html`
    <svg class="spans" viewBox="${clip.first} 0 ${getLength(clip)} 1" preserveAspectRatio="none">
      <path d=${spans.join("")} fill=${track.color} stroke=${track.color}></path>
      <path class="flags" d=${flags.join("")}></path>
    </svg>
  `;
}

function renderRange(className, [first, last]) {
  const toPercent = (frameCount) => `${(100 * frameCount) / getLength(state.clip)}%`;
  const style = `left: ${toPercent(first - state.clip.first)}; width: ${toPercent(last - first + state.clip.step)}`;
  return html`
    <div class=${className} .style=${style}></div>
  `;
}

function scrub(event) {
  if (event.type === "pointerdown") event.currentTarget.setPointerCapture(event.pointerId);
  if (!event.currentTarget.hasPointerCapture(event.pointerId)) return;
  state.status = null;
  seekFrame(getFrameAtPointer(event));
}

export function renderTimeline() {
  const [track, { draft, frame }] = [getSelectedTrack(), state];
  const draftRange =
    draft?.steps.length && (draft.scope === "range" ? draft.range : [draft.frame, draft.frame]);
  return html`
    <div class="scrubber" @pointerdown=${scrub} @pointermove=${scrub}>
      ${guard([track], () => (track ? renderSpans(track) : nothing))}
      ${getMode() === "trim" ? renderRange("range deleted", getTrimRange()) : nothing}
      ${draftRange ? renderRange("range", draftRange) : nothing}
      ${renderRange("playhead", [frame, frame])}
    </div>
  `;
}

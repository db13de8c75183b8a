// Keeps `state.shown` at the requested frame, and advances that frame during playback.
// An image and its masks enter `state.shown` together, so they always match.
import { clamp, listFrames } from "../numbers.js";
import { getReduction } from "../stage/viewport.js";
import { memoize, showError, state, updateState } from "../state.js";
import { getEntryFrame, listTracksAfterSelected } from "../tracks.js";
import { effect } from "../vendor/index.js";
import { decodeAhead, isImageRequested, loadFrame, prefetchFrames } from "./frames.js";

const FRAMES_AHEAD = 12;
const BACKWARD_BLOCK_FRAMES = 32; // each backward block costs the decoder one seek
const IDLE_MS = 300;
const MAX_LAG_MS = 80; // past this, playback slows down instead of catching up
const [MIN_SKIPPING_RATE, MAX_DISPLAY_RATE] = [25, 60]; // frames a second

let isRunning = false;
let failedRequest = null;
let prefetch = new AbortController();

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const waitForPaint = () => new Promise(requestAnimationFrame);

const getSource = memoize(() => ({
  clip: state.clip,
  reduction: getReduction(),
  withCandidates: state.showsCandidates,
}));

const isSameRequest = (request) => request?.source === getSource() && request.frame === state.frame;

export const isFrameLoading = () =>
  state.view === "frame" && !isSameRequest(state.shown?.request) && !isSameRequest(failedRequest);

/** Above normal speed, frames are skipped so that the display rate stays the clip's own. */
function getStride() {
  const rate = state.clip.frame_rate / state.clip.step;
  return Math.max(
    1,
    Math.round((rate * state.speed) / clamp(rate, MIN_SKIPPING_RATE, MAX_DISPLAY_RATE)),
  );
}

/** Return the block that ends at the nearest unrequested frame of `count` before `frame`. */
function listBackwardBlock(source, frame, count) {
  const { clip } = source;
  const end = listFrames(clip, frame - clip.step, count, -1).find(
    (earlier) => !isImageRequested(source, earlier),
  );
  return end === undefined ? [] : listFrames(clip, end, BACKWARD_BLOCK_FRAMES, -1).reverse();
}

async function prefetchAround({ source, frame }, isBackward, signal) {
  if (isBackward)
    return prefetchFrames(source, listBackwardBlock(source, frame, BACKWARD_BLOCK_FRAMES), signal);
  const stride = state.playUntil === null ? 1 : getStride();
  await prefetchFrames(source, listFrames(source.clip, frame, FRAMES_AHEAD, stride), signal);
  await sleep(IDLE_MS); // each of the rest costs a seek
  if (signal.aborted) return;
  await prefetchFrames(source, listBackwardBlock(source, frame, 2), signal);
  const nextTrack = listTracksAfterSelected().find((track) => !track.accepted);
  if (nextTrack) await prefetchFrames(source, [getEntryFrame(nextTrack)], signal);
}

function showFrame(request, loaded, requestedFrame) {
  const previous = state.shown;
  updateState({ shown: { ...loaded, request }, frame: requestedFrame });
  previous?.image.close();
}

function restartPrefetch(request, isBackward) {
  prefetch.abort();
  prefetch = new AbortController();
  // An error is reported only if its frame is to be shown.
  prefetchAround(request, isBackward, prefetch.signal).catch(() => {});
}

async function showRequestedFrame() {
  const request = { source: getSource(), frame: state.frame };
  const { source, frame } = request;
  const isBackward = state.shown?.index === frame + source.clip.step;
  prefetch.abort();
  if (isBackward) await prefetchFrames(source, listBackwardBlock(source, state.shown.index, 1));
  const loaded = await loadFrame(source, frame);
  if (source.clip.index !== state.clip.index) return loaded.image.close();
  // If the user has moved on meanwhile, this frame is still shown while the next one loads.
  showFrame(request, loaded, state.frame);
  if (!isSameRequest(request)) return;
  restartPrefetch(request, isBackward);
  await waitForPaint();
  decodeAhead(source, frame + (isBackward ? -1 : 1) * source.clip.step);
}

/** Show the next frame at its own timestamp after `previousDue`, and return when it was due. */
async function playNextFrame(previousDue) {
  const current = state.shown;
  const frame = Math.min(current.index + getStride() * state.clip.step, state.playUntil);
  const request = { source: getSource(), frame };
  restartPrefetch(request, false);
  const loaded = await loadFrame(request.source, frame);
  decodeAhead(request.source, frame + getStride() * state.clip.step);
  const scheduled = previousDue + (1000 * (loaded.seconds - current.seconds)) / state.speed;
  const due = Math.max(scheduled, performance.now() - MAX_LAG_MS);
  const isInterrupted = () => state.playUntil === null || !isSameRequest(current.request);
  while (!isInterrupted() && performance.now() < due)
    await sleep(Math.min(due - performance.now(), 40));
  if (isInterrupted()) {
    loaded.image.close();
    return performance.now();
  }
  showFrame(request, loaded, frame);
  await waitForPaint();
  return due;
}

async function runPlayer() {
  if (isRunning) return;
  isRunning = true;
  let due = performance.now();
  while (isFrameLoading() || state.playUntil !== null) {
    const request = { source: getSource(), frame: state.frame };
    try {
      if (!isSameRequest(state.shown?.request)) {
        await showRequestedFrame();
        due = performance.now();
      } else if (state.frame < state.playUntil) due = await playNextFrame(due);
      else state.playUntil = null;
    } catch (error) {
      failedRequest = request;
      updateState({
        playUntil: null,
        shown: isSameRequest(state.shown?.request) ? state.shown : null,
      });
      if (!state.isDisconnected) showError(error);
    }
  }
  isRunning = false;
}

export function startPlayer() {
  effect(() => {
    void [getSource(), state.frame, state.playUntil, state.view]; // the effect's dependencies
    failedRequest = null;
    queueMicrotask(runPlayer);
  });
}

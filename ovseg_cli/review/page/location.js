// The URL's fragment contains the clip, the track and the frame.
import { selectClip } from "./actions/clips.js";
import { state } from "./state.js";
import { effect } from "./vendor/index.js";

const WRITE_INTERVAL_MS = 350; // Safari allows 100 history updates in 30 seconds

export async function restoreLocation() {
  const {
    clip: name,
    track,
    frame,
  } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const clip = state.clips.find((entry) => entry.name.toWellFormed() === name);
  if (clip)
    await selectClip(clip.index, {
      key: track,
      frame: /^\d+$/.test(frame) ? Number(frame) : undefined,
    });
  else await selectClip(state.clips[0].index);
}

export function formatFragment() {
  const track = state.selectedKey ? { track: state.selectedKey } : {};
  return `#${new URLSearchParams({ clip: state.clip.name, ...track, frame: state.frame })}`;
}

export function startWritingLocation() {
  let isThrottled = false;
  function writeFragment() {
    if (state.playUntil !== null) return; // a history update costs the browser as much as a frame
    const fragment = formatFragment();
    if (isThrottled || location.hash === fragment) return;
    history.replaceState(null, "", fragment);
    isThrottled = true;
    setTimeout(() => {
      isThrottled = false;
      writeFragment();
    }, WRITE_INTERVAL_MS);
  }
  effect(() => void (state.clip && writeFragment()));
}

import { refreshClip } from "./actions/clips.js";
import { getJson } from "./api.js";
import { dispatch, dispatchUserAction } from "./dispatch.js";
import { handleKeyDown } from "./keyboard.js";
import { restoreLocation, startWritingLocation } from "./location.js";
import { startPlayer } from "./media/player.js";
import { startPointer } from "./stage/pointer.js";
import { startRenderer } from "./stage/renderer.js";
import { state } from "./state.js";
import { mountViews } from "./views/layout.js";

dispatch(async () => {
  mountViews();
  startRenderer(document.getElementById("canvas"));
  state.clips = await getJson("clips");
  await restoreLocation();
  startWritingLocation();
  startPlayer();
  startPointer(document.getElementById("canvas"));

  addEventListener("keydown", handleKeyDown);
  addEventListener("hashchange", () => dispatchUserAction(restoreLocation));
  // Another tab, or `ovseg tracks`, may have edited the clip.
  addEventListener("focus", () => state.progress || dispatch(refreshClip));
  addEventListener("beforeunload", (event) => state.draft?.steps.length && event.preventDefault());
});

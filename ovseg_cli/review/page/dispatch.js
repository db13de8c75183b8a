// Actions run one at a time, so that a quick second key sees the result of the first.
import { showError, state } from "./state.js";

const pendingActions = [];
let isRunning = false;

export async function dispatch(action) {
  pendingActions.push(action);
  if (isRunning) return;
  isRunning = true;
  while (pendingActions.length) {
    try {
      await pendingActions.shift()();
    } catch (error) {
      showError(error);
      discardPendingActions(); // they assumed that this one would succeed
    }
  }
  isRunning = false;
}

/** A user's action makes the previous status message stale. */
export const dispatchUserAction = (action) =>
  dispatch(() => {
    state.status = null;
    return action();
  });

export const discardPendingActions = () => void (pendingActions.length = 0);

/** Return an event handler that dispatches `action`, once for a double click. */
export const createClickHandler = (action) => (event) => {
  event.stopPropagation();
  if (event.detail < 2) dispatchUserAction(() => action(event));
};

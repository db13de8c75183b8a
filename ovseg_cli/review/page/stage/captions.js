// Placing captions so that none covers another.
import { clamp } from "../numbers.js";

export const CAPTION_HEIGHT = 15;

// From the anchor to a caption's top left corner, in its own widths and heights, best first.
const OFFSETS = [
  [-0.5, -1.15],
  [0, -1.15],
  [-1, -1.15],
  [-0.5, 0.15],
  [-0.5, 1.3],
];

const intersects = (a, b) =>
  a.x < b.x + b.width &&
  b.x < a.x + a.width &&
  a.y < b.y + CAPTION_HEIGHT &&
  b.y < a.y + CAPTION_HEIGHT;

/**
 * Add `x` and `y` to each of `captions`, which have a `width` and an `anchor` on the stage.
 * Earlier captions choose first, and one that finds no free position is omitted.
 */
export function placeCaptions(captions, [stageWidth, stageHeight]) {
  const placed = [];
  for (const caption of captions) {
    const { anchor, width } = caption;
    const free = OFFSETS.map(([dx, dy]) => ({
      ...caption,
      x: clamp(anchor[0] + dx * width, 0, stageWidth - width),
      y: clamp(anchor[1] + dy * CAPTION_HEIGHT, 0, stageHeight - CAPTION_HEIGHT),
    })).find((position) => !placed.some((other) => intersects(position, other)));
    if (free) placed.push(free);
  }
  return placed;
}

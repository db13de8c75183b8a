// Turning COCO run lengths into outlines along pixel edges.

/**
 * Return the corners of a mask as [x, y], ordered by x and then y.
 *
 * A column's boundaries are the rows at which its runs start or end. The line between two columns
 * has a corner at each row that is a boundary of exactly one of them.
 */
function findCorners(runs, height) {
  const corners = [];
  let [previous, current, column] = [[], [], -1];

  function finishColumn() {
    for (let i = 0, j = 0; i < previous.length || j < current.length;) {
      const [a, b] = [previous[i] ?? Infinity, current[j] ?? Infinity];
      if (a !== b) corners.push([column, Math.min(a, b)]);
      if (a <= b) i++;
      if (b <= a) j++;
    }
    [previous, current] = [current, []];
    column++;
  }

  for (let index = 1, end = 0; index < runs.length; index += 2) {
    let start = end + runs[index - 1];
    end = start + runs[index];
    while (start < end) {
      const x = Math.floor(start / height);
      if (column < 0) column = x;
      while (column < x) finishColumn();
      const stop = Math.min(end, (x + 1) * height); // a run may continue in the next column
      current.push(start - x * height, stop - x * height);
      start = stop;
    }
  }
  finishColumn();
  finishColumn();
  return corners;
}

/** Return closed outlines, to be filled by the even-odd rule. */
export function traceOutlines(runs, height) {
  const corners = findCorners(runs, height);
  // Consecutive corners of a column end a vertical edge, and those of a row a horizontal one.
  const horizontalPartners = new Int32Array(corners.length);
  const unpairedByRow = new Int32Array(height + 1).fill(-1);
  corners.forEach(([, y], index) => {
    const partner = unpairedByRow[y];
    unpairedByRow[y] = partner < 0 ? index : -1;
    if (partner >= 0) [horizontalPartners[index], horizontalPartners[partner]] = [partner, index];
  });
  const isVisited = new Uint8Array(corners.length);
  const outlines = [];
  for (let start = 0; start < corners.length; start += 2) {
    const outline = [];
    for (let index = start; !isVisited[index]; index = horizontalPartners[index ^ 1]) {
      isVisited[index] = isVisited[index ^ 1] = 1;
      outline.push(corners[index], corners[index ^ 1]);
    }
    if (outline.length) outlines.push(outline);
  }
  return outlines;
}

/**
 * Return the mask's Path2D in frame pixels. It is cached on `mask`.
 * A corner within `tolerance` of the previous one is omitted, which makes drawing faster.
 */
export function getMaskPath(mask, height, tolerance = 0) {
  if (mask.tolerance === tolerance) return mask.path;
  Object.assign(mask, { path: new Path2D(), tolerance });
  for (const outline of traceOutlines(mask.runs, height)) {
    let previous = outline[0];
    mask.path.moveTo(previous[0], previous[1]);
    for (const corner of outline) {
      if (
        Math.abs(corner[0] - previous[0]) <= tolerance &&
        Math.abs(corner[1] - previous[1]) <= tolerance
      )
        continue;
      mask.path.lineTo(corner[0], corner[1]);
      previous = corner;
    }
    mask.path.closePath();
  }
  return mask.path;
}

export function containsPixel(mask, [x, y], height) {
  let remaining = Math.floor(x) * height + Math.floor(y);
  return (
    y >= 0 && y < height && mask.runs.findIndex((length) => (remaining -= length) < 0) % 2 === 1
  );
}

/** Return the middle one of the mask's pixels in its top row, as [x, y]. */
export function findTopPoint({ runs, box }, height) {
  const columns = [];
  let position = 0;
  runs.forEach((length, index) => {
    if (index % 2 && position % height === box[1]) columns.push(Math.floor(position / height));
    position += length;
  });
  return [columns[columns.length >> 1] ?? box[0], box[1]];
}

"use strict";

const HANDLE_RADIUS = 9; // screen pixels within which an edge can be taken
const CONTEXT = 2.4; // the view's size, over the box's
const MIN_VIEW = 56; // image pixels
const MAX_ZOOM = 64;
const MAX_CACHED_CROPS = 8;

const $ = (selector) => document.querySelector(selector);
const canvas = $("canvas");
const context = canvas.getContext("2d");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

let review; // the run's name, its classes, and [class, is done] for each click
let current; // the click on screen: its index in the queue, its boxes and its crops
let view; // the image's point in the middle of the canvas, and screen pixels per image pixel
let drag = null;
let pointer = null;
let isAtEnd = false;
let pending = Promise.resolve();
const edits = []; // each one's index and the box before it, for undoing
const cropCache = new Map();
const lastDrawn = new Map(); // class -> box, whose size suggests the zoom for the next

// Requests

async function sendRequest(path, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("fewbox review has stopped. Start it again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function loadCrop(index, layer) {
  const path = `click/${index}/${layer}`;
  if (!cropCache.has(path)) {
    const loading = sendRequest(path).then((response) => response.blob()).then(createImageBitmap);
    loading.catch(() => cropCache.delete(path));
    cropCache.set(path, loading);
    if (cropCache.size > MAX_CACHED_CROPS) cropCache.delete(cropCache.keys().next().value);
  }
  return cropCache.get(path);
}

// Actions run one after another, so that quick keys reach the server in order.
function enqueueAction(action) {
  pending = pending
    .then(() => {
      $("#error").hidden = true;
      return action();
    })
    .catch(showError)
    .then(renderPage);
}

function showError(error) {
  $("#error").textContent = error.message;
  $("#error").hidden = false;
}

// Actions

async function showClick(index) {
  const click = await (await sendRequest(`click/${index}`)).json();
  const loading = Promise.all(click.crops.map((_, layer) => loadCrop(index, layer)));
  const layers = await loading.catch((error) => (showError(error), []));
  current = { ...click, index, layers, classIndex: review.queue[index][0] };
  isAtEnd = false;
  drag = null;
  fitView();
  const next = findNextIndex(index, 1, isOpen);
  if (next !== null) loadCrop(next, 0); // so that it is there when asked for
}

function findNextIndex(index, step, predicate = () => true) {
  const filteredClass = Number($("#filter").value);
  for (index += step; index in review.queue; index += step) {
    const [classIndex, isDone] = review.queue[index];
    if ((filteredClass < 0 || classIndex === filteredClass) && predicate(isDone)) return index;
  }
  return null;
}

async function advanceQueue(from, predicate) {
  const index = findNextIndex(from, 1, predicate);
  if (index !== null) await showClick(index);
  else isAtEnd = true;
}

async function postBox(index, box) {
  await sendRequest(`click/${index}`, { box }).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  review.queue[index][1] = box !== null;
}

async function saveBox(box) {
  await postBox(current.index, box);
  edits.push([current.index, current.saved]);
  current.saved = box;
  lastDrawn.set(current.classIndex, box);
}

const isOpen = (isDone) => !isDone;
const getCurrentBox = () => drag?.box ?? current.saved ?? current.predicted;
const canAccept = () => !isAtEnd && current.layers.length > 0 && getCurrentBox() !== null;

const actions = {
  async accept() {
    if (!canAccept()) return;
    if (!current.saved) await saveBox(current.predicted);
    await advanceQueue(current.index, isOpen);
  },
  skip: () => advanceQueue(current.index),
  back: () => showClick(isAtEnd ? current.index : (findNextIndex(current.index, -1) ?? current.index)),
  async undo() {
    if (!edits.length) return;
    const [index, box] = edits.at(-1);
    await postBox(index, box);
    edits.pop();
    if (index === current.index && !isAtEnd) current.saved = box;
    else await showClick(index);
  },
  async finish() {
    await sendRequest("finish", {});
    review.isFinished = true;
  },
};

async function showFirstClick() {
  await showClick(findNextIndex(-1, 1, isOpen) ?? findNextIndex(-1, 1));
}

// The view

function fitView() {
  const box = getCurrentBox();
  const guide = box ?? lastDrawn.get(current.classIndex);
  const [width, height] = guide
    ? [guide[2] - guide[0], guide[3] - guide[1]].map((side) => side * (box ? CONTEXT : 2 * CONTEXT))
    : current.size.map((side) => Math.min(side, 1000));
  const [x, y] = box ? [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2] : current.point;
  setView(x, y, computeFitZoom(Math.max(width, MIN_VIEW), Math.max(height, MIN_VIEW)));
}

// The canvas has a margin, in which an edge on the image's border can be taken.
const getViewportSize = () => [canvas.clientWidth - 4 * HANDLE_RADIUS, canvas.clientHeight - 4 * HANDLE_RADIUS];
const computeFitZoom = (width, height) => Math.min(getViewportSize()[0] / width, getViewportSize()[1] / height);

// Centers the view on (x, y), clamped so that the image stays on screen.
function setView(x, y, zoom) {
  zoom = Math.max(Math.min(zoom, MAX_ZOOM), computeFitZoom(...current.size));
  [x, y] = [x, y].map((value, axis) => {
    const radius = Math.min(getViewportSize()[axis] / zoom, current.size[axis]) / 2;
    return clamp(value, radius, current.size[axis] - radius);
  });
  view = { x, y, zoom };
}

function zoomBy(factor, at = toScreen(current.point)) {
  const [x, y] = toImage(at);
  setView(view.x, view.y, view.zoom * factor);
  const [movedX, movedY] = toImage(at);
  setView(view.x + x - movedX, view.y + y - movedY, view.zoom);
  draw();
}

// Both take a point or a box.
const getAxisCenters = (axis) => [[view.x, canvas.clientWidth / 2], [view.y, canvas.clientHeight / 2]][axis % 2];
const toScreen = (values) => values.map((v, i) => (v - getAxisCenters(i)[0]) * view.zoom + getAxisCenters(i)[1]);
const toImage = (values) => values.map((v, i) => (v - getAxisCenters(i)[1]) / view.zoom + getAxisCenters(i)[0]);

function toScreenRectangle(box) {
  const [x1, y1, x2, y2] = toScreen(box);
  return [x1, y1, x2 - x1, y2 - y1];
}

// Drawing

function drawOutline(rectangle, colour, width) {
  for (const [style, extra] of [["#0008", 2], [colour, 0]]) {
    Object.assign(context, { strokeStyle: style, lineWidth: width + extra });
    context.strokeRect(...rectangle);
  }
}

function drawDot([x, y], colour, radius) {
  Object.assign(context, { fillStyle: colour, strokeStyle: "#000", lineWidth: 1.5 });
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

function draw() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  context.scale(devicePixelRatio, devicePixelRatio);
  current.layers.forEach((layer, index) => context.drawImage(layer, ...toScreenRectangle(current.crops[index])));
  const box = getCurrentBox();
  if (box) {
    context.fillStyle = "#0003"; // what the box leaves out is a little darker
    context.rect(0, 0, width, height);
    context.rect(...toScreenRectangle(box));
    context.fill("evenodd");
  }
  context.strokeStyle = "#fff6";
  for (const other of current.others) if (other.box) context.strokeRect(...toScreenRectangle(other.box));
  context.globalAlpha = 0.7;
  for (const { point } of current.others) if (point) drawDot(toScreen(point), "#fff", 2.5);
  if (pointer && (drag ? drag.isNew : !findEdgesAt(pointer).length)) {
    context.globalAlpha = 0.5; // guides show where a corner belongs on a round object
    drawOutline([pointer[0], -9, 0, height + 18], "#fff", 1);
    drawOutline([-9, pointer[1], width + 18, 0], "#fff", 1);
  }
  context.globalAlpha = 1;
  const colour = `hsl(${review.classes[current.classIndex][1]} 100% 55%)`;
  if (box) {
    const [x, y, w, h] = toScreenRectangle(box);
    drawOutline([x, y, w, h], colour, 2);
    context.fillStyle = "#fff";
    for (const [u, v] of [[0.5, 0], [0.5, 1], [0, 0.5], [1, 0.5]]) {
      const [across, down] = u === 0.5 ? [Math.min(22, w / 3), 5] : [5, Math.min(22, h / 3)];
      const handle = [x + u * w - across / 2, y + v * h - down / 2, across, down];
      drawOutline(handle, "#000", 0.5);
      context.fillRect(...handle);
    }
  }
  const [x, y] = toScreen(current.point);
  for (const side of box ? [] : [-1, 1]) {
    // Rays lead the eye to the click, and leave a small object free.
    drawOutline([x + side * 26, y, side * 30, 0], colour, 3);
    drawOutline([x, y + side * 26, 0, side * 30], colour, 3);
  }
  drawDot([x, y], colour, 4.5);
}

function renderPage() {
  if (!current) return;
  const filteredClass = Number($("#filter").value);
  const chosen = review.queue.filter(([classIndex]) => filteredClass < 0 || classIndex === filteredClass);
  const done = chosen.filter(([, isDone]) => isDone).length;
  const [label, hue] = review.classes[current.classIndex];
  const unsaved = current.predicted ? `score ${(current.score ?? 0).toFixed(2)}` : "no box yet";
  const texts = {
    "#label": label,
    "#state": current.saved ? "✓ saved" : unsaved,
    "#name": current.name,
    "#count": `${done.toLocaleString()} of ${chosen.length.toLocaleString()} ${review.isInitial ? "boxed" : "checked"}`,
    "#help": `${getCurrentBox() ? "Drag an edge, or drag out a new box." : "Drag a box around the object under the coloured dot."} Scroll to zoom, Shift-drag to pan.`,
    "#accept span": current.saved || !current.predicted ? "Next" : "Accept",
    "#notice h2": review.isFinished ? "All saved" : "That was the last one",
    "#notice p": review.isFinished
      ? "You can close this tab. To train on your boxes, run the same fewbox label or train command again."
      : `${done < chosen.length ? "Reload the page for those that you skipped, or press" : "Press"} Finish, and run the same fewbox label or train command again to train on your boxes.`,
  };
  for (const [selector, text] of Object.entries(texts)) $(selector).textContent = text;
  document.body.style.setProperty("--hue", hue);
  $("#state").classList.toggle("saved", Boolean(current.saved));
  $("#bar").style.width = `${(100 * done) / chosen.length}%`;
  $("#notice").hidden = !(isAtEnd || review.isFinished);
  const isOff = { accept: !canAccept(), undo: !edits.length, skip: isAtEnd };
  for (const name of [...Object.keys(actions), "filter"]) {
    $(`#${name}`).disabled = Boolean(review.isFinished || isOff[name]);
  }
  draw();
}

// The pointer and the keys

// Which of the box's four values a drag from here would change.
function findEdgesAt(at) {
  if (!getCurrentBox()) return [];
  const box = toScreen(getCurrentBox());
  if (at.some((value, axis) => value < box[axis] - HANDLE_RADIUS || value > box[axis + 2] + HANDLE_RADIUS)) return [];
  return at.flatMap((value, axis) => {
    const edge = value < (box[axis] + box[axis + 2]) / 2 ? axis : axis + 2;
    return Math.abs(value - box[edge]) <= HANDLE_RADIUS ? [edge] : [];
  });
}

function dragTo(at) {
  const moved = at.map((value, axis) => (value - drag.from[axis]) / drag.view.zoom);
  if (drag.isPan) return setView(drag.view.x - moved[0], drag.view.y - moved[1], view.zoom);
  const [x1, y1, x2, y2] = drag.start.map((value, edge) => {
    if (!drag.isNew && !drag.edges.includes(edge)) return value;
    const position = value + (drag.edges.includes(edge) ? moved[edge % 2] : 0);
    return clamp(Math.round(position * 4) / 4, 0, current.size[edge % 2]);
  });
  const box = [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
  // Ignore an accidental drag.
  const minSide = drag.isNew ? HANDLE_RADIUS / view.zoom : 0;
  const isBox = Math.min(box[2] - box[0], box[3] - box[1]) > minSide && moved.some(Boolean);
  drag.box = isBox ? box : null;
}

canvas.onpointerdown = (event) => {
  if (!current?.layers.length || drag) return;
  const from = [event.offsetX, event.offsetY];
  const edges = findEdgesAt(from);
  const isPan = event.shiftKey || event.button !== 0;
  const isNew = !isPan && !edges.length;
  const start = isNew ? toImage([...from, ...from]) : getCurrentBox();
  drag = { from, view, isPan, isNew, start, edges: isNew ? [2, 3] : edges, box: null };
  canvas.setPointerCapture(event.pointerId);
};

canvas.onpointermove = (event) => {
  if (!current) return;
  pointer = [event.offsetX, event.offsetY];
  if (drag && !drag.isOver) dragTo(pointer);
  const cursors = { 0: "ew", 2: "ew", 1: "ns", 3: "ns", "0,1": "nwse", "2,3": "nwse", "0,3": "nesw", "2,1": "nesw" };
  const arrows = cursors[findEdgesAt(pointer)];
  if (!drag) canvas.style.cursor = arrows ? `${arrows}-resize` : "crosshair";
  draw();
};

canvas.onpointerup = () => {
  if (!drag?.box) return void (drag = null);
  if (drag.isOver) return;
  const ended = Object.assign(drag, { isOver: true }); // its box stays on screen until it is saved
  enqueueAction(async () => drag === ended && (await saveBox(ended.box).finally(() => (drag = null))));
};

canvas.onpointercancel = canvas.onpointerleave = () => {
  pointer = null;
  if (!drag?.isOver) drag = null;
  if (current) draw();
};

canvas.oncontextmenu = (event) => event.preventDefault();

canvas.onwheel = (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  if (current && !drag) zoomBy(Math.exp(-pixels / 400), [event.offsetX, event.offsetY]);
};

const KEYS = { Enter: "accept", " ": "accept", ArrowRight: "skip", ArrowLeft: "back", z: "undo", Z: "undo" };
const ZOOM_KEYS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

document.onkeydown = (event) => {
  const name = KEYS[event.key];
  const isForBrowser = (event.ctrlKey || event.metaKey || event.altKey) && name !== "undo";
  const isForControl = name === "accept" && event.target.matches("button, select");
  if (!current || review.isFinished || isForBrowser || isForControl) return;
  if (drag && !drag.isOver) {
    if (event.key === "Escape") drag = null;
    return draw();
  }
  if (event.key in ZOOM_KEYS) zoomBy(ZOOM_KEYS[event.key]);
  if (!name) return;
  event.preventDefault();
  if (!(event.repeat && name === "accept")) enqueueAction(actions[name]); // a held key accepts one box
};

for (const [name, action] of Object.entries(actions)) {
  $(`#${name}`).onclick = (event) => {
    if (event.detail) event.currentTarget.blur(); // after a mouse click, Enter accepts again
    enqueueAction(action);
  };
}

$("#filter").onchange = (event) => {
  event.target.blur();
  enqueueAction(showFirstClick);
};

new ResizeObserver(() => {
  if (!current) return;
  fitView();
  draw();
}).observe(canvas);

enqueueAction(async () => {
  review = await (await sendRequest("overview")).json();
  document.title = `${review.run} · fewbox review`;
  const classIndices = new Set(review.queue.map(([classIndex]) => classIndex));
  review.classes.forEach(([name], classIndex) => classIndices.has(classIndex) && $("#filter").add(new Option(name, classIndex)));
  await showFirstClick();
});

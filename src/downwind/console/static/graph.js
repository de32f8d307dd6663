// Moving and zooming in the lineage graph, and lighting a node's edges. The address keeps the view.
const READABLE = 0.75;
const LARGEST = 1.15;
const graph = () => document.querySelector("#graph");
const pointers = new Map();
let view = null; // The point at the middle, and the scale.
let isMoved = false;
let dragged = 0;
let saving;

function show(next) {
  view = next;
  const [width, height] = [graph().clientWidth / view.scale, graph().clientHeight / view.scale];
  graph().setAttribute("viewBox", `${view.x - width / 2} ${view.y - height / 2} ${width} ${height}`);
}

function fitted() {
  const [width, height] = graph().dataset.size.split(" ").map(Number);
  return { x: width / 2, y: height / 2, scale: Math.min(graph().clientWidth / width, graph().clientHeight / height, LARGEST) };
}

// What is too large to be read whole opens on the table that is traced, or else on its first node.
function opening() {
  const whole = fitted();
  if (whole.scale >= READABLE) return whole;
  const box = (graph().querySelector(".chosen") ?? graph().querySelector(".node")).getBBox();
  const within = (middle, half, room) => {
    const spare = Math.max(half - room / READABLE / 2, 0);
    return Math.min(Math.max(middle, half - spare), half + spare);
  };
  const x = within(box.x + box.width / 2, whole.x, graph().clientWidth);
  return { x, y: within(box.y, whole.y, graph().clientHeight), scale: READABLE };
}

function move(next) {
  isMoved = true;
  show(next);
  clearTimeout(saving);
  saving = setTimeout(save, 150);
}

function save() {
  const address = new URLSearchParams(location.search);
  address.set("view", `${Math.round(view.x)}_${Math.round(view.y)}_${view.scale.toFixed(3)}`);
  history.replaceState(null, "", `?${address}`);
}

function zoom(factor, at) {
  const around = at ? new DOMPoint(...at).matrixTransform(graph().getScreenCTM().inverse()) : view;
  const scale = Math.min(Math.max(view.scale * factor, 0.05), 3);
  const by = view.scale / scale;
  move({ x: around.x + (view.x - around.x) * by, y: around.y + (view.y - around.y) * by, scale });
}

function light(name) {
  for (const edge of graph().querySelectorAll("#edges path")) {
    edge.classList.toggle("lit", edge.dataset.from === name || edge.dataset.to === name);
  }
}

const on = (name, handle, options) => addEventListener(name, (event) => event.target.closest?.("#graph") && handle(event), options);

on("click", (event) => dragged >= 5 && event.preventDefault());
on("dragstart", (event) => event.preventDefault());
on("pointerover", (event) => light(event.target.closest(".node")?.dataset.name));
on("pointerdown", (event) => {
  dragged = 0;
  pointers.set(event.pointerId, [event.clientX, event.clientY]);
});
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, (event) => pointers.delete(event.pointerId));
addEventListener("pointermove", (event) => {
  const [before, now] = [pointers.get(event.pointerId), [event.clientX, event.clientY]];
  if (!before) return;
  const other = [...pointers.values()].find((own) => own !== before);
  const apart = (from, to) => Math.hypot(from[0] - to[0], from[1] - to[1]);
  pointers.set(event.pointerId, now);
  dragged += apart(before, now);
  if (other) zoom(apart(now, other) / (apart(before, other) || 1), other);
  else if (dragged >= 5) move({ ...view, x: view.x - (now[0] - before[0]) / view.scale, y: view.y - (now[1] - before[1]) / view.scale });
});
on("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-Math.max(-100, Math.min(event.deltaY, 100)) / 400), [event.clientX, event.clientY]);
}, { passive: false });
addEventListener("click", ({ target }) => {
  if (target.dataset?.zoom) Number(target.dataset.zoom) ? zoom(Number(target.dataset.zoom)) : move(fitted());
});

const sizes = new ResizeObserver(redraw);

function redraw() {
  if (!graph()) return;
  show(isMoved ? view : opening());
  sizes.observe(graph());
  graph().dataset.ready = "true";
}

const [x, y, scale] = (new URLSearchParams(location.search).get("view") ?? "").split("_").map(Number);
if (Number.isFinite(x + y) && scale > 0) [view, isMoved] = [{ x, y, scale }, true];
document.addEventListener("refreshed", redraw);
redraw();

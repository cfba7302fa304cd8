// Draws each section's figures when it is first expanded, and cuts its images through one movable point.
// plotly_figures.py describes the data. An axis is 0 for x, 1 for y and 2 for z.

// By default, Plotly has a button that uploads the figure's data to its cloud service.
const CONFIG = { showSendToCloud: false, displaylogo: false, modeBarButtonsToRemove: ["select2d", "lasso2d"] };
const AXIS_NAMES = "xyz";
const OVERLAY_LINE = { color: "white", width: 1, dash: "dot" };
const OBJECT_LABEL = { showarrow: false, yanchor: "bottom", bgcolor: "#00000099", font: { color: "white" } };
// Coordinates are rounded to this many decimals first, so that round-off at zero is not shown.
const MAX_DECIMALS = 6;

function decodeValues(base64) {
  return new Float32Array(Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)).buffer);
}

function findNearestIndex(centers, coordinate) {
  const distances = centers.map((center) => Math.abs(center - coordinate));
  return distances.indexOf(Math.min(...distances));
}

// Returns the values along one axis, or the rows of the slice along two, through the cell `indices`.
function sampleImage(image, axes, indices) {
  if (axes.length === 0) {
    return image.values[indices.reduceRight((offset, index, axis) => offset * image.centers[axis].length + index)];
  }
  const axis = axes.at(-1);
  return image.centers[axis].map((_, index) => sampleImage(image, axes.slice(0, -1), indices.with(axis, index)));
}

// Returns the lines through `point`, and the numbered circles in which the objects' discs or balls meet the slice.
function createOverlay(image, axes, point) {
  const [horizontal, vertical] = axes;
  const shapes = [
    { type: "line", x0: point[horizontal], x1: point[horizontal], yref: "y domain", y0: 0, y1: 1 },
    { type: "line", y0: point[vertical], y1: point[vertical], xref: "x domain", x0: 0, x1: 1 },
  ].map((shape) => ({ ...shape, line: { color: "#aaaaaa", width: 0.5 } }));
  const annotations = [];
  image.objects.forEach(({ position, radius }, index) => {
    const offset = Math.hypot(...position.map((value, axis) => (axes.includes(axis) ? 0 : value - point[axis])));
    if (offset >= radius) return;
    const sectionRadius = Math.sqrt(radius ** 2 - offset ** 2);
    shapes.push({
      type: "circle",
      x0: position[horizontal] - sectionRadius,
      x1: position[horizontal] + sectionRadius,
      y0: position[vertical] - sectionRadius,
      y1: position[vertical] + sectionRadius,
      line: OVERLAY_LINE,
    });
    annotations.push({ ...OBJECT_LABEL, text: String(index), x: position[horizontal], y: position[vertical] + sectionRadius });
  });
  return { shapes, annotations };
}

function formatCut(axes, point, unit) {
  const coordinates = point.flatMap((value, axis) =>
    axes.includes(axis) ? [] : `${AXIS_NAMES[axis]} = ${Number(Number(value.toFixed(MAX_DECIMALS)).toPrecision(3))}`,
  );
  return coordinates.length ? ` at ${coordinates.join(", ")} ${unit}` : "";
}

// Returns the outer edges of the cells, so that an outline beyond the image does not widen its axis.
function computeRange(centers) {
  const halfSpacing = (centers.at(-1) - centers[0]) / (centers.length - 1) / 2 || 0.5;
  return [centers[0] - halfSpacing, centers.at(-1) + halfSpacing];
}

// Returns `figure` with the values of its slice or profiles through the selection's point.
function fillFigure(figure, { images, point, unit }) {
  const { data, layout } = structuredClone(figure);
  for (const trace of data) {
    const image = images[trace.meta.image];
    const axes = trace.meta.axes;
    const indices = image.centers.map((centers, axis) => findNearestIndex(centers, point[axis]));
    const values = sampleImage(image, axes, indices);
    trace.x = image.centers[axes[0]];
    trace.y = axes.length === 1 ? values : image.centers[axes[1]];
    if (axes.length === 2) {
      trace.z = values;
      Object.assign(layout, createOverlay(image, axes, point));
      layout.xaxis.range = computeRange(trace.x);
      layout.yaxis.range = computeRange(trace.y);
    }
  }
  layout.title.text += formatCut(data[0].meta.axes, point, unit);
  // A constant revision keeps the user's zoom.
  layout.uirevision = true;
  return { data, layout, config: CONFIG };
}

function appendElement(parent, tagName, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tagName), properties));
}

function drawImages(section, selection) {
  for (const image of selection.images) image.values = decodeValues(image.values);
  const views = ["slices", "profiles"].flatMap((group) =>
    selection[group].map((figure) => ({ figure, element: appendElement(section.querySelector(`.${group}`), "div") })),
  );
  const cellCenters = selection.images[0].centers;
  const sliders = cellCenters.map((centers, axis) => {
    const label = appendElement(section.querySelector(".sliders"), "label", { textContent: `${AXIS_NAMES[axis]} ` });
    const slider = appendElement(label, "input", { type: "range", max: centers.length - 1 });
    slider.addEventListener("input", () => {
      selection.point[axis] = centers[slider.value];
      redraw();
    });
    return slider;
  });

  function redraw() {
    sliders.forEach((slider, axis) => (slider.value = findNearestIndex(cellCenters[axis], selection.point[axis])));
    for (const { figure, element } of views) Plotly.react(element, fillFigure(figure, selection));
  }

  redraw();
  for (const { figure, element } of views.slice(0, selection.slices.length)) {
    const [horizontal, vertical] = figure.data[0].meta.axes;
    element.on("plotly_click", ({ points: [clicked] }) => {
      selection.point[horizontal] = clicked.x;
      selection.point[vertical] = clicked.y;
      redraw();
    });
  }
}

function drawSection(section, { charts, selection }) {
  if (selection) drawImages(section, selection);
  for (const figure of charts) {
    Plotly.newPlot(appendElement(section.querySelector(".charts"), "div"), { ...figure, config: CONFIG });
  }
}

const figuresBySection = JSON.parse(document.getElementById("figures").textContent);
document.querySelectorAll("details").forEach((section, index) => {
  const draw = () => drawSection(section, figuresBySection[index]);
  if (section.open) draw();
  else section.addEventListener("toggle", draw, { once: true });
});

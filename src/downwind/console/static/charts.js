// Draws each `[data-chart]` with Plotly, which is fetched only for a page that has one. See charts.py.
const COLOURS = ["accent", "green", "orange", "violet", "yellow", "teal", "pink", "muted"];
const DASHES = ["solid", "dot", "dash"];
const MOST_DOTS = 45;
const dark = matchMedia("(prefers-color-scheme: dark)");
const drawn = new WeakMap();
let library = null;

const plotly = () =>
  (library ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "/plotly.js", onload, onerror }));
  }));

// Plotly reads tags and entities in any text.
const plain = (text) => (typeof text === "string" ? text.replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`) : text);
const column = (points, at) => points.map((point) => plain(point[at]));

function colour(name) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const found = getComputedStyle(probe).color;
  probe.remove();
  return found;
}

function traces(chart, colours) {
  const line = (points, at) => ({ x: column(points, 0), y: column(points, at), showlegend: false });
  const edge = { mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const fillcolor = colours.accent.replace("rgb", "rgba").replace(")", ", 0.14)");
  const band = chart.band.length ? [{ ...line(chart.band, 1), ...edge }, { ...line(chart.band, 2), ...edge, fill: "tonexty", fillcolor }] : [];
  const series = chart.series.map(([name, points], at) => {
    const color = colours[COLOURS[at % COLOURS.length]];
    const round = Math.floor(at / COLOURS.length) % DASHES.length;
    const look = chart.bars
      ? { type: "bar", marker: { color, pattern: { shape: ["", "/", "."][round] } } }
      : { mode: points.length > MOST_DOTS ? "lines" : "lines+markers", line: { color, width: 1.6, dash: DASHES[round] }, marker: { color, size: 5 } };
    const hovertemplate = `%{x}<br><b>%{y:,}</b> ${plain(chart.unit)}${chart.series.length > 1 ? "" : "<extra></extra>"}`;
    return { ...line(points, 1), ...look, name: plain(name), showlegend: chart.series.length > 1, hovertemplate };
  });
  const flags = {
    ...line(chart.flags, 1),
    text: column(chart.flags, 2),
    mode: "markers",
    marker: { color: colours.red, size: 9 },
    cliponaxis: false,
    hovertemplate: "%{x}<br>%{text}<extra></extra>",
  };
  return [...band, ...series, ...(chart.flags.length ? [flags] : [])];
}

function layout(chart, colours) {
  const axis = { automargin: true, fixedrange: true, gridcolor: colours.line, zerolinecolor: colours.line };
  return {
    height: chart.height + (chart.series.length > 4 ? 60 : 0),
    margin: { l: 8, r: 14, t: 8, b: 8 },
    paper_bgcolor: "rgba(0, 0, 0, 0)",
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    font: { color: colours.muted, size: 11, family: getComputedStyle(document.body).fontFamily },
    hoverlabel: { bgcolor: colours.card, bordercolor: colours.line, font: { color: colours.text }, namelength: -1 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { ...axis, showgrid: false, type: { time: "date", number: "linear", category: "category" }[chart.x], ...(chart.x === "time" && { nticks: 6 }) },
    yaxis: { ...axis, rangemode: "tozero", nticks: 5, ticksuffix: " " },
  };
}

export async function drawCharts() {
  const version = (box) => `${dark.matches}${box.dataset.chart}`;
  const due = () => [...document.querySelectorAll("[data-chart]")].filter((box) => drawn.get(box) !== version(box));
  if (!due().length) return;
  try {
    await plotly();
  } catch {
    library = null;
    for (const box of due()) box.dataset.failed = "The chart could not be loaded.";
    return;
  }
  const colours = Object.fromEntries([...COLOURS, "red", "line", "card", "text"].map((name) => [name, colour(name)]));
  for (const box of due()) {
    const chart = JSON.parse(box.dataset.chart);
    drawn.set(box, version(box));
    delete box.dataset.failed;
    await Plotly.react(box, traces(chart, colours), layout(chart, colours), { displayModeBar: false, responsive: true });
  }
}

dark.addEventListener("change", drawCharts);

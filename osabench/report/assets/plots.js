const DASHES = ["solid", "dash", "dot"];
const MARKERS = ["circle", "square", "diamond", "triangle-up", "triangle-down"];
const MAX_MARKED_POINTS = 16;

/** Plotly interprets some HTML tags in its labels. */
const escapeLabel = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Plotly is started, and each plot is drawn, when a plot nears the viewport: the page opens sooner.
function loadPlotly() {
  if (!window.Plotly) document.head.append(createElement("script", { text: document.getElementById("plotly").text }));
  return window.Plotly;
}

const pendingPlots = new WeakMap();
const plotObserver = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      plotObserver.unobserve(target);
      drawPanel(target, ...pendingPlots.get(target));
    }
  },
  { rootMargin: "200px" },
);

/** Plot the series of `models` in `panel`. `xAxis` overrides the layout of its x axis. */
function schedulePanel(element, panel, models, xAxis = {}) {
  pendingPlots.set(element, [panel, models, xAxis]);
  plotObserver.observe(element);
}

function createTrace({ x, y, margin }, model) {
  const { color } = getComputedStyle(model.swatch);
  const hasMarkers = y.filter((value) => value !== null).length <= MAX_MARKED_POINTS;
  return {
    x,
    y,
    name: escapeLabel(model.label),
    mode: hasMarkers ? "lines+markers" : "lines",
    line: { color, dash: DASHES[model.dash], width: 1.8 },
    marker: { color, symbol: MARKERS[model.marker], size: x.length > 1 ? 6 : 10 },
    error_y: { array: [margin], visible: Boolean(margin), color, thickness: 1, width: 3 },
    hovertemplate: "%{fullData.name}<br>%{x:.4~g}: %{y:.4~g}<extra></extra>",
  };
}

function createXAxis({ series, log_ticks: ticks, starts_at_zero: startsAtZero }) {
  if (ticks?.length) {
    const range = [Math.log10(ticks[0]) - 0.1, Math.log10(ticks.at(-1)) + 0.1];
    return { type: "log", tickvals: ticks, ticktext: ticks.map(String), range };
  }
  if (startsAtZero) return { rangemode: "tozero" };
  const values = series.flatMap(({ x }) => x);
  const isShort = values.every(Number.isInteger) && Math.max(...values) - Math.min(...values) < 10;
  return isShort ? { dtick: 1 } : {};
}

function drawPanel(element, panel, models, xAxis) {
  const style = getComputedStyle(element);
  const [l, r] = ["--axis-left", "--axis-right"].map((name) => parseInt(style.getPropertyValue(name)));
  const traces = models.flatMap((model) =>
    panel.series.filter((series) => series.model === model.label).map((series) => createTrace(series, model)),
  );
  const axis = { fixedrange: true, zeroline: false, gridcolor: style.borderColor, ticklabelstandoff: 4 };
  const layout = {
    margin: { l, r, t: 6, b: 24 },
    xaxis: { ...axis, ...createXAxis(panel), ...xAxis },
    yaxis: { ...axis, title: { text: escapeLabel(panel.y_label), font: { size: 12 } } },
    font: { color: style.color, family: style.fontFamily, size: 11 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    dragmode: false,
  };
  loadPlotly().react(element, traces, layout, { displayModeBar: false, responsive: true });
}

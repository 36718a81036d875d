// A chart is drawn as it nears the window, so a page of hundreds opens as fast as a page of two.
const waiting = new Set(document.querySelectorAll(".chart"));
const config = {
  responsive: true,
  displaylogo: false,
  // Named one by one, so that no button can offer to send the data anywhere.
  modeBarButtons: [["toImage", "resetScale2d"]],
};

// Plotly takes longer to start than all the rest, so the verdict does not wait for it.
function startPlotly() {
  const script = document.createElement("script");
  script.textContent = document.getElementById("plotly-source").textContent;
  document.body.append(script);
}

function draw(chart) {
  if (!waiting.delete(chart)) return;
  if (!window.Plotly) startPlotly();
  const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
  Plotly.newPlot(chart, data, layout, config).then(() => chart.classList.add("drawn"));
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
  { rootMargin: "200px" },
);
waiting.forEach((chart) => watcher.observe(chart));
addEventListener("beforeprint", () => waiting.forEach(draw));

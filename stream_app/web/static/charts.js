// Chart.js's configuration for each kind of canvas, from the values that the template put on it.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const percent = (share) => `${Math.round(1000 * share) / 10}%`;

/** Today's date goes without saying. */
export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}

const bars = (label, data, backgroundColor) => ({ label, data, backgroundColor, borderRadius: 3 });
const category = (text) => ({ grid: { display: false }, title: { display: true, text }, ticks: { maxRotation: 0 } });

const DAY = 86_400_000;

/** Few and short labels, so that they do not meet on a phone. */
function timeAxis(min, max) {
  const format =
    max - min > 3 * DAY ? { month: "short", day: "numeric" }
    : max - min > DAY / 2 ? { weekday: "short", hour: "numeric", minute: "2-digit" }
    : { timeStyle: max - min > 300_000 ? "short" : "medium" };
  const callback = (time) => new Date(time).toLocaleString([], format);
  return { type: "linear", min, max, grid: { display: false }, ticks: { callback, count: 3, maxRotation: 0, align: "inner" } };
}

function line(label, points, field, tone, style = {}) {
  const data = points.map((point) => ({ x: point.time, y: point[field] }));
  const paint = { borderColor: colour(tone), backgroundColor: colour(tone), borderWidth: 2, pointRadius: 0 };
  return { label, data, stepped: true, ...paint, ...style };
}

function overTime({ start, end }, datasets, y, format) {
  return {
    type: "line",
    data: { datasets },
    scales: { x: timeAxis(start, end), y: { ...y, ticks: { callback: format, maxTicksLimit: 5 } } },
    interaction: { mode: "index", intersect: false },
    legend: datasets.length > 1,
    title: ([item]) => moment(item.raw.x),
    tooltip: (item) => `${item.dataset.label}: ${item.raw.y === null ? "none yet" : format(item.raw.y)}`,
  };
}

const KINDS = {
  accuracy(trends) {
    const lines = [
      line("Proven", trends.levels, "bound", "good"),
      // Of certified labels only, which in a whole job are not those that the promise is about.
      ...(trends.whole ? [] : [line("Audited", trends.levels, "audited", "before")]),
      line("Target", trends.levels, "target", "ink", { borderWidth: 1, borderDash: [4, 4] }),
    ];
    return overTime(trends, lines, { suggestedMin: trends.levels[0].target - 0.05, max: 1 }, percent);
  },

  costs(trends) {
    const last = trends.costs.at(-1);
    const points = [...trends.costs.map((cost) => ({ ...cost, time: cost.from })), { ...last, time: last.to }];
    const areas = ["Models", "Crowd", "Experts"].map((name, at) =>
      line(name, points, name.toLowerCase(), name.toLowerCase(), { fill: at ? "-1" : "origin", borderWidth: 0 }),
    );
    return overTime(trends, areas, { stacked: true, min: 0 }, (cost) => cost.toLocaleString([], { maximumSignificantDigits: 3 }));
  },

  pool(trends) {
    const { skill } = trends.levels[0];
    const range = { suggestedMin: skill - 0.05, suggestedMax: Math.min(skill + 0.05, 1) };
    return overTime(trends, [line("Skill", trends.levels, "skill", "info")], range, percent);
  },

  overlaps({ tasks, baseline }) {
    const first = tasks[0] ? 0 : 1;
    const end = Math.max(tasks.findLastIndex(Boolean), baseline) + 1;
    const labels = tasks.map((_, answers) => (answers < tasks.length - 1 ? `${answers}` : `${answers}+`));
    return {
      data: { labels: labels.slice(first, end), datasets: [bars("Tasks", tasks.slice(first, end), colour("info"))] },
      scales: { x: category("Answers"), y: { ticks: { precision: 0, maxTicksLimit: 5 } } },
    };
  },

  skills({ now, before, then }) {
    const labels = now.map((_, bin) => `${(100 * bin) / now.length}–${(100 * (bin + 1)) / now.length}`);
    const earlier = before ? [bars(`Before the last shift (${moment(then)})`, before, colour("before"))] : [];
    return {
      data: { labels, datasets: [...earlier, bars("Now", now, colour("info"))] },
      scales: { x: category("Skill, %"), y: { ticks: { callback: percent, maxTicksLimit: 5 } } },
      legend: Boolean(before),
      tooltip: (item) => `${item.dataset.label}: ${percent(item.raw)}`,
    };
  },

  timeline(incidents) {
    const now = Date.now();
    const spans = incidents.map(({ kind, began, ended }) => ({
      y: kind,
      x: [Date.parse(began), ended ? Date.parse(ended) : now],
    }));
    const first = Math.min(...spans.map((span) => span.x[0]));
    const colours = incidents.map(({ severity, ended }) => colour(ended ? "before" : severity));
    const shape = { borderSkipped: false, minBarLength: 4, maxBarThickness: 14 };
    return {
      indexAxis: "y",
      data: { datasets: [{ ...bars("Open", spans, colours), ...shape }] },
      scales: {
        x: timeAxis(first - Math.max((now - first) / 10, 5000), now),
        y: { grid: { display: false }, ticks: { autoSkip: false } },
      },
      tooltip: (item) => item.raw.x.map(moment).join(" to "),
    };
  },
};

export function draw(canvas) {
  const values = JSON.parse(canvas.dataset.values);
  const { type = "bar", data, legend = false, tooltip, title, ...options } = KINDS[canvas.dataset.kind](values);
  Object.assign(Chart.defaults, { color: colour("soft"), borderColor: colour("line") });
  Chart.defaults.font.family = "system-ui, sans-serif";
  const plugins = {
    legend: { display: legend, align: "end", labels: { boxWidth: 12, boxHeight: type === "line" && !options.scales.y.stacked ? 0 : 12 } },
    tooltip: { callbacks: { label: tooltip, title } },
  };
  Chart.getChart(canvas)?.destroy();
  new Chart(canvas, { type, data, options: { ...options, plugins, animation: false, maintainAspectRatio: false } });
}

// Documents by place and period, and what is new, rising or fading.

// For each place, its documents in each period and then the undated ones. The totals come last.
function series(packed, valueCount = 1, value = 0) {
  const span = periods.length + 1;
  const rows = Array.from({ length: places.length + 1 }, () => new Float64Array(span));
  for (let at = 0, cell = 0; at < packed.length; at += 2) {
    cell += packed[at];
    if (cell % valueCount !== value) continue;
    const rest = Math.floor(cell / valueCount), place = places[Math.floor(rest / span)];
    for (const row of [place?.number, place?.parent?.number, places.length]) {
      if (row !== undefined) rows[row][rest % span] += packed[at + 1];
    }
  }
  return rows;
}
const allSeries = series(data.counts ?? []);
// Under a half-life the map's own sizes are faded weights, and these are what the filters count.
for (const place of data.counts ? places : []) if (place.id >= 0) place.size = sum(allSeries[place.number]);
const hasTimeline = periods.length > 1;

// How unlikely two shares are to differ so by chance: Chernoff's bound, as in `kcm trends`.
function surprise(own, total, other, otherTotal) {
  const share = own / (own + other), expected = total / (total + otherTotal);
  return (own && own * Math.log(share / expected)) + (other && other * Math.log((1 - share) / (1 - expected)));
}

// Each place's documents under a filter, and its change. A period is compared with those before
// it, and a field's value alone with all the others. With neither, the latest quarter is.
function measure({ period, field, value }) {
  const rows = field ? series(field.counts, field.values.length, value) : allSeries;
  const [lookBack, factor, chance] = data.rising ?? [];
  const byValue = Boolean(field) && !period;
  const [first, last] = period ?? [periods.length - Math.max(Math.floor(periods.length / 4), 1), periods.length - 1];
  const start = Math.max(first - Math.max(lookBack, last - first + 1), 0);
  const now = (row) => sum(byValue ? rows[row] : rows[row].subarray(first, last + 1));
  const then = (row) => (byValue ? sum(allSeries[row]) - now(row) : sum(rows[row].subarray(start, first)));
  const [total, otherTotal] = [now(places.length), then(places.length)];
  const entries = places.map((place) => {
    if (place.parent && field?.byTopic) return { growth: 0 };
    const own = now(place.number), other = then(place.number);
    const entry = { size: period || field ? own : place.size, series: rows[place.number], growth: 0, change: own ? "steady" : "absent" };
    if (!total || !otherTotal || !(own + other)) return entry;
    const ratio = (own * otherTotal) / (other * total), evidence = surprise(own, total, other, otherTotal);
    entry.growth = Math.sign(ratio - 1) * evidence;
    const unseen = !byValue && !sum(entry.series.subarray(0, first));
    if (unseen && own > 1 && evidence > Math.log(0.1 / chance)) entry.change = "new";
    else if (evidence > Math.log((place.parent ? places : topics).length / chance)) {
      if (ratio > factor) entry.change = byValue ? "more" : "rising";
      if (ratio < 1 / factor) entry.change = byValue ? "less" : "fading";
    }
    return entry;
  });
  return { entries, totals: rows[places.length], total, byValue, first, last, start };
}

const periodName = (first, last) => (first === last ? periods[first] : `${periods[first]} to ${periods[last]}`);

// The picture of a topic: each replica a bar from its log start through the high watermark (HW) to its
// log end (LEO), and each group a mark at its position. Every figure is also there as text.

import { h } from './dom.js';
import { bytes, count, duration, plural, short } from './format.js';
import { badge, name } from './parts.js';
import { groupLink, recordsLink, topicLink } from './route.js';
import { distanceScale, offsetScale, place } from './scale.js';

export const states = {
  leaderless: ['bad', 'no leader'],
  under_replicated: ['warn', 'under-replicated'],
  alerted: ['warn', 'alert'],
  moving: ['info', 'moving'],
  healthy: ['good', 'healthy'],
};

const percent = (x) => `${x.toFixed(3)}%`;
const signed = (n) => (n > 0 ? '+' : n < 0 ? '−' : '') + short(Math.abs(n));

function spanOf(p) {
  const offsets = [
    p.log_start_offset, p.last_stable_offset, p.high_watermark,
    ...p.replicas.flatMap((r) => [r.log_start_offset, r.log_end_offset]), ...p.groups.map((g) => g.committed_offset),
  ];
  return { anchor: p.high_watermark ?? 0, offsets: p.high_watermark == null ? [] : offsets.filter((offset) => offset != null) };
}

function lane({ key, kind, label, title, shapes, offset, delta, note }) {
  return h('div.lane', { key, class: kind, title, 'data-lane': key },
    h('span.label', label),
    h('span.track', { 'aria-hidden': 'true' }, shapes, h('i.waterline')),
    h('span.offset.wide-only', count(offset)),
    h('span.remark.wide-only', note),
    h('span.delta', delta));
}

function replicaNote(r, behind, down) {
  if (down) return [r.role === 'offline' ? 'offline' : 'no answer', behind > 0 && `, ${count(behind)} behind`];
  if (r.problem) return r.problem;
  if (r.role === 'leader' && behind < 0) return `${count(-behind)} uncommitted`;
  if (r.in_sync) return r.log_start_offset === r.log_end_offset ? 'in sync, empty' : 'in sync';
  return [r.role === 'learner' ? 'copying' : r.role === 'candidate' ? 'standing for election' : 'out of sync', behind > 0 && `, ${count(behind)} behind`];
}

function replicaLane(p, r, band) {
  const hw = p.high_watermark;
  const end = r.log_end_offset;
  const drawn = hw != null && end != null;
  const start = Math.min(r.log_start_offset ?? p.log_start_offset, end);
  const down = r.role === 'unknown' || r.role === 'offline';
  const arriving = r.role === 'learner' && p.moving_to.includes(r.id);
  const figures = down ? 'The log end is the last that the leader knew.' : `Log start ${count(r.log_start_offset)}, HW ${count(r.high_watermark)}, LEO ${count(end)}, ${bytes(r.size_bytes)}.`;
  return lane({
    key: `node-${r.id}`,
    kind: ['replica', down ? 'down' : arriving ? 'arriving' : (!r.in_sync || r.problem) && 'lagging', r.id === p.leader && 'leader'].filter(Boolean).join(' '),
    label: [`node ${r.id}`, r.id === p.leader && h('span.role', 'leader')],
    title: `Node ${r.id}, ${r.role}. ${figures} ${r.problem}`,
    shapes: drawn && [
      band('missing', Math.min(end, hw), hw),
      band('committed', start, Math.min(end, hw)),
      !down && band('undecided', Math.min(end, Math.max(start, p.last_stable_offset ?? hw)), Math.min(end, hw)),
      band('uncommitted', hw, Math.max(end, hw)),
    ],
    offset: end,
    delta: down && !drawn ? 'down' : drawn && end !== hw && signed(end - hw),
    note: replicaNote(r, drawn ? hw - end : 0, down),
  });
}

function stableLane(p, band) {
  const held = p.high_watermark - p.last_stable_offset;
  return p.last_stable_offset != null && held > 0 && lane({
    key: 'stable', kind: 'stable', label: 'LSO',
    title: 'The last stable offset. Consumers that read only committed transactions wait here.',
    shapes: band('reach', p.last_stable_offset, p.high_watermark),
    offset: p.last_stable_offset, delta: signed(-held), note: `${count(held)} await a transaction`,
  });
}

function groupLane(p, g, band) {
  const lost = p.log_start_offset - g.committed_offset;
  const behind = `${count(g.lag_records)} behind, ${duration(g.lag_seconds)}`;
  return lane({
    key: `group-${g.group}`, kind: g.alerted || lost > 0 ? 'group lagging' : g.lag_records ? 'group' : 'group caught-up',
    label: h('a', { href: groupLink(g.group) }, name(g.group)),
    shapes: p.high_watermark != null && band('reach', g.committed_offset, Math.max(g.committed_offset, p.high_watermark)),
    offset: g.committed_offset, delta: signed(-g.lag_records),
    note: lost > 0 ? `${count(lost)} removed unread` : g.lag_records ? behind : 'caught up',
  });
}

function partition(topic, p, xs) {
  const band = (kind, from, to) => h(`i.${kind}`, { style: { left: percent(xs.get(from)), width: percent(Math.max(0, xs.get(to) - xs.get(from))) } });
  const figure = (label, value) => h('div', h('dt', label), h('dd', value));
  return h('article.partition', { key: p.partition, class: p.state, 'data-partition': p.partition, style: { '--hw': percent(xs.get(p.high_watermark ?? 0)) } },
    h('header',
      h('h3', h('a', { href: topicLink(topic, { partitions: p.partition }), 'data-row': true }, `Partition ${p.partition}`)),
      p.state !== 'healthy' && badge(states[p.state][0], p.state === 'moving' ? `moving to ${p.moving_to.join(', ')}` : states[p.state][1]),
      h('dl', figure('Log start', count(p.log_start_offset)), figure('HW', count(p.high_watermark)), figure('Written', `${short(p.rate.records_in)}/s`)),
      h('a.wide-only', { href: recordsLink(topic, { partitions: p.partition }), 'aria-label': `Records of partition ${p.partition}` }, 'Records')),
    p.replicas.map((r) => replicaLane(p, r, band)),
    stableLane(p, band),
    p.groups.map((g) => groupLane(p, g, band)),
    p.more_groups > 0 && h('p.more', `${plural(p.more_groups, 'more group')}, no further behind`));
}

const legend = h('ul.legend', [
  ['committed', 'Committed'], ['uncommitted', 'Written, not yet committed'], ['missing', 'Missing'], ['undecided', 'Above the last stable offset'], ['reach', "A group's position and lag"],
].map(([kind, text]) => h('li', h('span.track', h(`i.${kind}`)), text)));

export function picture(topic, partitions, linear) {
  const narrow = innerWidth < 720;
  const spans = partitions.map(spanOf);
  const scale = (linear ? offsetScale : distanceScale)(spans, narrow ? 3 : innerWidth < 1100 ? 5 : 9);
  const gap = narrow ? 2 : innerWidth < 1100 ? 1.4 : 0.8; // 4 pixels or more
  const grid = scale.ticks.map(({ x }) => `linear-gradient(var(--grid) 0 0) ${percent(x)} 0 / 1px 100% no-repeat`).join(',');
  return h('div.picture', { style: { '--lines': grid } },
    h('div.lane.axis',
      h('span.label', linear ? 'Offset' : [h('span.wide-only', 'From HW, '), 'log scale']),
      h('span.track', scale.ticks.map((t) => h('span.tick', { key: t.label, class: t.strong && 'strong', style: { left: percent(t.x) } }, t.label))),
      h('span.offset.wide-only', 'LEO or position'), h('span.remark.wide-only'), h('span.delta')),
    partitions.map((p, i) => partition(topic, p, place(scale, spans[i], gap))),
    legend);
}

/** All partitions at a glance, a cell each, for a topic that has more than a page of them. */
export function partitionMap(letters, shown, choose) {
  const width = Math.min(innerWidth, 1360) - (innerWidth < 720 ? 50 : 90);
  const columns = Math.floor(width / (letters.length > 1000 ? (innerWidth < 720 ? 4 : 7) : 12));
  const cell = (p) => `M${p % columns} ${Math.floor(p / columns)}h.8v.8h-.8z`;
  const cells = Map.groupBy(Array.from(letters).keys(), (p) => letters[p]);
  const present = Object.entries(states).map(([state, [tone, label]]) => ({ tone, label, all: cells.get(state[0]) })).filter((s) => s.all);
  const pointed = ({ currentTarget, clientX, clientY }) => {
    const box = currentTarget.getBoundingClientRect();
    const size = box.width / columns;
    return Math.floor((clientY - box.top) / size) * columns + Math.floor((clientX - box.left) / size);
  };
  return h('div.map',
    h('svg', { viewBox: `0 0 ${columns} ${Math.ceil(letters.length / columns)}`, 'aria-hidden': 'true', onclick: (event) => pointed(event) < letters.length && choose(pointed(event)) },
      present.map((s) => h('path', { key: s.label, class: s.tone, d: s.all.map(cell).join('') })),
      h('path.shown', { d: shown.map(cell).join('') })),
    h('p', present.map((s) => h('span', h('i.dot', { class: s.tone }), `${count(s.all.length)} ${s.label}`)), h('span.quiet', 'The darker cells are drawn below.')));
}

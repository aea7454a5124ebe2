import { user } from '../api.js';
import { h } from '../dom.js';
import { byteRate, bytes, count, duration, plural, short } from '../format.js';
import { alerts, badge, changes, choiceBox, empty, name, pager, section, stat, table, throughput, topicHeading } from '../parts.js';
import { partitionMap, picture } from '../picture.js';
import { groupLink, topicLink } from '../route.js';

function stats(data) {
  const tally = (letter) => data.states.split(letter).length - 1;
  const [leaderless, thin] = [tally('l'), tally('u')];
  const worst = data.groups.toSorted((a, b) => b.lag_records - a.lag_records)[0];
  return h('dl.stats',
    stat('Partitions', count(data.states.length), leaderless ? `${count(leaderless)} without a leader` : thin ? `${count(thin)} under-replicated` : 'all in sync', leaderless ? 'bad' : thin > 0 && 'warn'),
    stat('Records', count(data.records), `${bytes(data.size_bytes)} in one copy`),
    stat('Written', `${short(data.rate.records_in)}/s`, byteRate(data.rate.bytes_in)),
    stat('Largest lag', count(worst?.lag_records), worst ? [name(worst.group), `, ${duration(worst.lag_seconds)}`] : user.name ? 'no group that you may see' : 'no group reads it', worst?.alerted && 'warn'));
}

const ascending = (list) => [...list.matchAll(/(\d+)-(\d+)/g)].every(([, first, last]) => Number(first) <= Number(last));

function tools(data, route) {
  // The list applies once it is complete, so until then the box keeps what is typed.
  const typed = document.activeElement?.matches('[data-filter]') ? document.activeElement.value : route.params.partitions ?? '';
  const choose = ({ target }) => target.validity.valid && ascending(target.value) && route.set({ partitions: target.value });
  return [
    h('input.small', { type: 'search', placeholder: 'Partitions: 0-3,7', 'aria-label': 'Partitions', 'data-filter': true, pattern: String.raw`\d+(-\d+)?(, ?\d+(-\d+)?)*`, value: typed, oninput: choose }),
    choiceBox(route, 'node', 'Only partitions on a node', [['', 'All nodes'], ...data.nodes.map((id) => [String(id), `On node ${id}`])]),
    choiceBox(route, 'group', 'Groups to mark', [['', 'All groups'], ...data.groups.map((g) => [g.group, g.group])]),
    choiceBox(route, 'sort', 'Order', [['', 'Troubled first'], ['number', 'By number'], ['lag', 'Most lag first'], ['rate', 'Busiest first']]),
    choiceBox(route, 'scale', 'Scale', [['', 'Distance from HW'], ['offsets', 'Plain offsets']]),
  ];
}

function partitions(data, route) {
  const { rows, matched, total, limit } = data.partitions;
  return section('Partitions', tools(data, route),
    total > limit && partitionMap(data.states, rows.map((p) => p.partition), (p) => location.assign(route.with({ partitions: p }))),
    matched ? picture(data.topic, rows, route.params.scale === 'offsets') : empty('No partition passes these filters'),
    matched < total && h('p.hint', `${count(matched)} of ${plural(total, 'partition')}. `, h('a', { href: topicLink(data.topic) }, 'Show all')),
    pager(data.partitions, route));
}

function groups(data) {
  return section('Groups', null, data.groups.length ? table([
    ['Group', (g) => [h('a.subject', { href: groupLink(g.group) }, name(g.group)), g.alerted && badge('warn', 'alert')]],
    ['Lag', (g) => count(g.lag_records), 'number'],
    ['Behind by', (g) => duration(g.lag_seconds), 'number'],
  ], data.groups, (g) => g.group) : h('p.hint', `No group ${user.name ? 'that you may see ' : ''}has committed an offset here.`),
  data.more_groups > 0 && h('p.hint', `${plural(data.more_groups, 'more group')}, no further behind.`));
}

function settings(data) {
  if (!data.settings) return section('Settings', null, h('p.hint', 'To see these, you need the permission describe-configs on the topic.'));
  const set = Object.entries(data.settings);
  return section('Settings', null, set.length
    ? table([['Set on this topic', ([key]) => h('code', key)], ['Value', ([, value]) => h('code', name(value))]], set, ([key]) => key)
    : h('p.hint', "Every setting has the nodes' default."));
}

export const topicPage = (topic) => ({
  title: topic,
  path: `topics/${encodeURIComponent(topic)}`,
  params: ['partitions', 'node', 'group', 'sort', 'page', 'limit'],
  heading: () => topicHeading(topic, 'Partitions'),
  view: (data, route) => [
    topicHeading(topic, 'Partitions'), stats(data), alerts(data), partitions(data, route),
    throughput(data.history), h('div.pair', { key: 'tables' }, groups(data), settings(data)), changes(data.commands),
  ],
});

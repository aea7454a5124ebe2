import { chart, units } from '../chart.js';
import { h } from '../dom.js';
import { count, duration, plural, ranges } from '../format.js';
import { alerts, changes, choiceBox, filterBox, heading, name, pager, section, stat, table, within } from '../parts.js';
import { recordsLink, topicLink } from '../route.js';
import { groupState } from './groups.js';

function members(data, route) {
  const assigned = (m) => {
    const topics = Object.entries(m.assigned);
    if (!topics.length) return h('span.quiet', 'nothing');
    return topics.map(([topic, partitions]) => h('div', h('a', { href: topicLink(topic, { group: data.group }) }, name(topic)), ' ', ranges(partitions.toSorted((a, b) => a - b))));
  };
  const none = data.state ? 'No consumer is in the group now.' : 'The coordinator does not answer, so the members are not known.';
  return section('Members', null, data.members.total ? table([
    ['Client', (m) => [h('b', name(m.client_id)), m.instance_id && h('span.role', name(m.instance_id))]],
    ['Host', (m) => name(m.host.replace(/^\//, '')), 'wide-only'],
    ['Member id', (m) => h('span.quiet', name(m.consumer_id)), 'wide-only'],
    ['Assigned', assigned],
  ], data.members.rows, (m) => m.consumer_id) : h('p.hint', none), pager(data.members, route, 'member_page'));
}

function offsets(data, route) {
  const { rows, total } = data.offsets;
  const largest = Math.max(1, ...rows.map((o) => o.lag_records));
  const lag = (o) => h('span.gauged', h('span.gauge.reader.wide-only', h('i', { style: { width: `${(100 * o.lag_records) / largest}%` } })), count(o.lag_records));
  const tools = total > 0 && [filterBox(route, 'Topic or client'), choiceBox(route, 'sort', 'Order', [['', 'By partition'], ['lag', 'Most lag first']])];
  return section('Offsets', tools, rows.length ? table([
    ['Partition', (o) => h('a.subject', { href: topicLink(o.topic, { partitions: o.partition }), 'data-row': true }, name(o.topic), `\u00a0${o.partition}`)],
    ['Read by', (o) => (o.consumer_id ? name(o.client_id || o.consumer_id) : '–'), 'wide-only'],
    ['Committed', (o) => h('a', { href: recordsLink(o.topic, { partitions: o.partition, offset: o.committed_offset }), title: 'The records that the group reads next' }, count(o.committed_offset)), 'number wide-only'],
    ['HW', (o) => count(o.high_watermark), 'number wide-only'],
    ['Lag', lag, 'number'],
    ['Behind by', (o) => duration(o.lag_seconds), 'number'],
  ], rows, (o) => `${o.topic}/${o.partition}`) : h('p.hint', total ? 'No partition passes this filter.' : `The group has committed no offset${data.lag_records == null ? ' in a topic that you may see' : ''}.`), pager(data.offsets, route));
}

function view(data, route) {
  const partial = data.lag_records == null;
  const tone = data.alerts.length > 0 && 'warn';
  return [
    heading(within('groups', 'Groups', data.group), h('span', groupState(data))),
    h('dl.stats',
      stat('Lag', count(data.lag_records), partial ? 'it also reads topics that you may not see' : `records, in ${plural(data.offsets.total, 'partition')}`, tone),
      stat('Behind by', duration(data.lag_seconds), 'the oldest unread record', tone),
      stat('Members', data.state ? count(data.member_count) : '–', data.protocol && name(data.protocol)),
      stat('Coordinator', data.coordinator == null ? 'none' : `Node ${data.coordinator}`, null, data.coordinator == null && 'bad')),
    alerts(data, true),
    !partial && h('div.pair',
      chart('Lag in records', data.history, units.count, [{ color: '--reader', value: (p) => p.lag_records }]),
      chart('Lag in time', data.history, units.seconds, [{ color: '--reader', value: (p) => p.lag_seconds }])),
    members(data, route),
    offsets(data, route),
    changes(data.commands, data.member_count > 0 && "Stop the group's consumers first: these refuse a group that has members."),
  ];
}

export const groupPage = (group) => ({
  title: group,
  path: 'group',
  params: ['name', 'filter', 'sort', 'page', 'limit', 'member_page'],
  heading: () => heading(within('groups', 'Groups', group)),
  view,
});

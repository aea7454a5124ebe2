import { user } from '../api.js';
import { h } from '../dom.js';
import { byteRate, bytes, count, plural, short } from '../format.js';
import { badge, changes, choiceBox, commandLine, empty, filterBox, heading, name, pager, table } from '../parts.js';
import { recordsLink, topicLink } from '../route.js';

function health(t) {
  if (t.leaderless_partitions) return badge('bad', `${count(t.leaderless_partitions)} leaderless`);
  if (t.under_replicated_partitions) return badge('warn', `${count(t.under_replicated_partitions)} under-replicated`);
  return t.alert_count ? badge('warn', plural(t.alert_count, 'alert')) : badge('good', 'healthy');
}

const columns = [
  ['Topic', (t) => h('a.subject', { href: topicLink(t.topic), 'data-row': true }, name(t.topic))],
  ['State', health],
  ['Partitions', (t) => count(t.partitions), 'number wide-only'],
  ['Replicas', (t) => count(t.replication_factor), 'number wide-only'],
  ['Records', (t) => h('a', { href: recordsLink(t.topic) }, count(t.records)), 'number wide-only'],
  ['Size', (t) => bytes(t.size_bytes), 'number wide-only'],
  ['Written', (t) => `${short(t.rate.records_in)}/s`, 'number'],
  ['In', (t) => byteRate(t.rate.bytes_in), 'number wide-only'],
  ['Out', (t) => byteRate(t.rate.bytes_out), 'number wide-only'],
];

function view({ topics, commands }, route) {
  if (!topics.total) return [heading('Topics'), empty(user.name ? 'There are no topics that you may see' : 'There are no topics yet', 'This command creates one:', commandLine(commands[0].command))];
  return [
    heading(['Topics', h('span.total', count(topics.total))], h('div.tools',
      filterBox(route, 'Filter by name'),
      choiceBox(route, 'sort', 'Order', [['', 'Troubled first'], ['name', 'By name'], ['size', 'Largest first'], ['rate', 'Busiest first']]))),
    topics.matched ? h('section.card', table(columns, topics.rows, (t) => t.topic), pager(topics, route)) : empty('No topic has that in its name'),
    changes(commands),
  ];
}

export const topicsPage = { title: 'Topics', path: 'topics', params: ['filter', 'sort', 'page', 'limit'], heading: () => heading('Topics'), view };

import { user } from '../api.js';
import { h } from '../dom.js';
import { count, duration } from '../format.js';
import { badge, choiceBox, empty, filterBox, heading, name, pager, table } from '../parts.js';
import { groupLink, topicLink } from '../route.js';

const states = {
  Stable: ['good', 'stable'], Empty: ['idle', 'no members'], PreparingRebalance: ['info', 'rebalancing'], CompletingRebalance: ['info', 'rebalancing'],
  '': ['warn', 'unknown'],
};
const troubles = { consumer_stalled: 'stalled', consumer_behind: 'falling behind', unread_expiring: 'records expiring' };

export const groupState = (g) => [
  badge(...(states[g.state] ?? ['idle', g.state])),
  [...new Set(g.alerts.map((a) => troubles[a.kind] ?? 'alert'))].map((text) => badge('warn', text)),
];

const columns = [
  ['Group', (g) => h('a.subject', { href: groupLink(g.group), 'data-row': true }, name(g.group))],
  ['State', groupState],
  ['Topics', (g) => h('span.links', g.topics.slice(0, 3).map((t) => h('a', { href: topicLink(t, { group: g.group }) }, name(t))), g.topics.length > 3 && `and ${count(g.topics.length - 3)} more`), 'wide-only'],
  ['Members', (g) => (g.state ? count(g.member_count) : '–'), 'number wide-only'],
  ['Lag', (g) => count(g.lag_records), 'number'],
  ['Behind by', (g) => duration(g.lag_seconds), 'number wide-only'],
];

function view({ groups }, route) {
  if (!groups.total) return [heading('Groups'), empty(`There are no consumer groups${user.name ? ' that you may see' : ''}`, 'A group appears when a consumer joins it, or commits an offset.')];
  return [
    heading(['Groups', h('span.total', count(groups.total))], h('div.tools',
      filterBox(route, 'Group or topic'),
      choiceBox(route, 'sort', 'Order', [['', 'Troubled first'], ['name', 'By name'], ['lag', 'Most lag first']]))),
    groups.matched ? h('section.card', table(columns, groups.rows, (g) => g.group), pager(groups, route)) : empty('No group has that in its name or topics'),
  ];
}

export const groupsPage = { title: 'Groups', path: 'groups', params: ['filter', 'sort', 'page', 'limit'], heading: () => heading('Groups'), view };

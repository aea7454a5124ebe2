// What several pages are made of.

import { user } from './api.js';
import { chart, units } from './chart.js';
import { h } from './dom.js';
import { count, duration, plural } from './format.js';
import { groupLink, link, recordsLink, topicLink } from './route.js';

/** Something that a client chose. It is isolated, so that its direction cannot reorder its neighbours. */
export const name = (text) => h('bdi.name', { title: text.length > 24 && text }, text);

export const badge = (tone, text) => h('span.badge', { class: tone }, text);

export const notice = (tone, lead, ...rest) => h('p.notice', { class: tone, role: 'status' }, h('b', lead), rest);

export const empty = (title, ...lines) => h('div.empty', h('h2', title), lines.map((line) => line && h('p', line)));

export const stat = (label, value, note, tone) => h('div.stat', { class: tone }, h('dt', label), h('dd', value), note && h('dd.note', note));

export const section = (title, tools, ...content) => h('section.card', { key: title }, h('header', h('h2', title), tools && h('div.tools', tools)), content);

export const heading = (title, ...rest) => h('div.heading', h('h1', title), rest);

export const within = (path, parent, title) => [h('a.parent', { href: link(path) }, parent), h('span.slash', '/'), name(title)];

export function topicHeading(topic, current) {
  const tab = (id, href, label) => h('a', { id, href, 'aria-current': label === current && 'page' }, label);
  return heading(within('topics', 'Topics', topic),
    h('nav.switch', { 'aria-label': 'Views of the topic' }, tab(null, topicLink(topic), 'Partitions'), tab('records-tab', recordsLink(topic), 'Records')));
}

/** A column is [title, cell, classes]. Those of class wide-only are left out on a narrow screen. */
export function table(columns, rows, keyOf) {
  return h('div.scroll', h('table',
    h('thead', h('tr', columns.map(([title, , classes]) => h('th', { class: classes, scope: 'col' }, title)))),
    h('tbody', rows.map((row) => h('tr', { key: keyOf(row) }, columns.map(([, cell, classes]) => h('td', { class: classes }, cell(row))))))));
}

/** Links to the other pages of a list, if it has any. */
export function pager({ page, limit, matched }, route, param = 'page') {
  if (matched <= limit) return null;
  const to = (label, rel, n, exists) => (exists
    ? h('a.button', { key: rel, rel: param === 'page' && rel, href: route.with({ page: route.params.page, [param]: n }) }, label)
    : h('span.button.off', label));
  return h('nav.pager', { 'aria-label': 'Pages' },
    h('span.quiet', `${count((page - 1) * limit + 1)}–${count(Math.min(matched, page * limit))} of ${count(matched)}`),
    to('Previous', 'prev', page - 1, page > 1), to('Next', 'next', page + 1, page * limit < matched));
}

export const filterBox = (route, label) => h('input', {
  type: 'search', placeholder: label, 'aria-label': label, 'data-filter': true, spellcheck: 'false',
  value: route.params.filter ?? '', oninput: (event) => route.set({ filter: event.target.value }),
});

/** A choice is [value, label], and the first has the empty value. */
export function choiceBox(route, param, label, choices) {
  const value = route.params[param] ?? '';
  const all = choices.some(([v]) => v === value) ? choices : [...choices, [value, value]];
  return h('select', { key: param, 'aria-label': label, value, onchange: (event) => route.set({ [param]: event.target.value }) },
    all.map(([v, text]) => h('option', { key: v, value: v }, text)));
}

/** The clipboard is closed to pages that came without TLS from another machine, so this also selects. */
async function copy({ currentTarget: button }) {
  getSelection().selectAllChildren(button.previousSibling);
  const copied = await navigator.clipboard?.writeText(button.previousSibling.textContent).then(() => true, () => false);
  button.dataset.done = copied ? 'Copied' : 'Selected';
  setTimeout(() => delete button.dataset.done, 1500);
}

export const commandLine = (text) => h('div.command', h('code', text), h('button', { onclick: copy, 'aria-label': `Copy ${text}` }, h('span', 'Copy')));

/** What a page shows when its user is not let in. It is false for any other failure. */
export function refusal({ code, message, command }) {
  if (code === 'unauthenticated') {
    return empty('You are signed out', 'The node no longer takes the name and password that this browser has.', h('button', { onclick: () => location.reload() }, 'Sign in again'));
  }
  return code === 'forbidden' && empty('You may not see this', `${message}.`, command && 'An administrator can allow it:', command && commandLine(command),
    ['The lists of ', h('a', { href: link('topics') }, 'topics'), ' and ', h('a', { href: link('groups') }, 'groups'), ' hold what you may see.']);
}

export const commandList = (commands) => h('dl.commands', commands.map((c) =>
  [h('dt', c.does, c.destructive && badge('bad', 'cannot be undone')), h('dd', commandLine(c.command))]));

export const changes = (commands, hint) => h('details.card.changes',
  h('summary', h('h2', 'Make a change'), h('span.quiet', 'The console only reads. These commands do the rest.')),
  user.name && h('p.hint', 'They take the CA and your credentials from your profile, or from the HIGHWATER_TLS_ and HIGHWATER_SASL_ variables.'),
  hint && h('p.hint', hint), commandList(commands));

function alertItem(alert, now, open) {
  const tone = alert.severity === 'critical' ? 'bad' : 'warn';
  const links = [
    alert.topic && h('a', { href: topicLink(alert.topic) }, 'Topic ', name(alert.topic)),
    alert.group && h('a', { href: groupLink(alert.group) }, 'Group ', name(alert.group)),
    alert.runbook && h('span.quiet', `Manual: ${alert.runbook}`),
  ];
  return h('details.alert', { key: alert.id, class: tone, open, 'data-kind': alert.kind },
    h('summary', badge(tone, alert.severity), h('span.what', alert.summary), h('span.quiet', `for ${duration(Math.round((now - Date.parse(alert.fired_at)) / 1000))}`)),
    h('dl', h('dt', 'Likely cause'), h('dd', alert.cause), h('dt', 'Next step'), h('dd', alert.next, alert.command && commandLine(alert.command), h('p.links', links))));
}

/** The alerts of an answer. With firstOpen, the gravest shows its cause and next step. */
export const alerts = (data, firstOpen) => data.alerts.length > 0 &&
  h('section.card.alerts', { 'aria-label': plural(data.alerts.length, 'alert') }, data.alerts.map((a, i) => alertItem(a, data.time, firstOpen && i === 0)));

export const throughput = (history) => h('div.pair',
  chart('Records written per second', history, units.count, [{ color: '--water', value: (p) => p.records_in }]),
  chart('Traffic', history, units.byteRate, [
    { label: 'In', color: '--water', value: (p) => p.bytes_in },
    { label: 'Out', color: '--reader', value: (p) => p.bytes_out },
  ]));

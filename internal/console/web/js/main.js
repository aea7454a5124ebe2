// The frame around the pages: routing, navigation, and whether what is shown is current.

import { Feed, identify, user } from './api.js';
import { h, plain, render } from './dom.js';
import { clock, duration, ranges } from './format.js';
import { keysDialog, showKeys } from './keys.js';
import { groupPage } from './pages/group.js';
import { groupsPage } from './pages/groups.js';
import { overviewPage } from './pages/overview.js';
import { RecordsPage } from './pages/records.js';
import { topicPage } from './pages/topic.js';
import { topicsPage } from './pages/topics.js';
import { empty, name, notice, refusal } from './parts.js';
import { Route, link } from './route.js';
import { nextTheme, theme } from './theme.js';

let route, page;
let paused = false;

/**
 * PolledPage shows the latest answer to one request. Like RecordsPage it has a title, open(route),
 * close(), status() and view().
 */
class PolledPage {
  feed = new Feed(draw);

  constructor(spec) {
    this.spec = spec;
    this.title = spec.title;
  }

  open() {
    const known = Object.entries(route.params).filter(([name]) => this.spec.params.includes(name));
    this.feed.start(this.spec.path, Object.fromEntries(known), !paused);
  }

  close() {
    this.feed.stop();
  }

  status() {
    const { data, failure } = this.feed;
    const [tone, word] = paused ? ['idle', 'Paused'] : failure?.passing ? ['bad', 'Stale'] : data && !failure ? ['good', 'Live'] : ['idle', failure ? 'No data' : 'Loading'];
    const toggle = () => {
      paused = !paused;
      paused ? this.close() : this.open();
      draw();
    };
    return h('button.status', { id: 'pause', class: tone, 'aria-pressed': String(paused), title: paused ? 'Resume' : 'Pause', onclick: toggle },
      h('i.dot'), word, data && failure?.passing !== false && h('span.wide-only.quiet', paused ? `at ${clock(this.feed.received)}` : `from node ${data.answered_by}`));
  }

  view() {
    const { data, failure, received } = this.feed;
    if (failure && !failure.passing) {
      const clear = failure.code === 'invalid' && h('a', { href: link(route.path, { name: route.params.name }) }, 'Clear the filters');
      return [this.spec.heading(), refusal(failure) || empty(failure.code === 'not_found' ? 'Not found' : 'That cannot be shown', failure.message, clear)];
    }
    if (!data) {
      return [this.spec.heading(), failure ? empty('No figures yet', failure.message, 'Trying again every second.') : h('p.loading', { role: 'status' }, 'Loading…')];
    }
    const silent = data.silent_nodes;
    return [
      failure && notice('bad', failure.message, ` This is how things stood at ${clock(received)}, `,
        h('span', { 'aria-hidden': 'true' }, `${duration(Math.round((Date.now() - received) / 1000))} ago`), '. Any other node has the same console.'),
      !failure && silent.length > 0 && notice('warn', silent.length === 1 ? `Node ${silent} does not answer.` : `Nodes ${ranges(silent)} do not answer.`,
        ' Some figures here are missing, or are the last that were known.'),
      h('div.content', { class: failure && 'stale' }, this.spec.view(data, route)),
    ];
  }
}

const missingPage = {
  title: 'Not found',
  open() {},
  close() {},
  status() {},
  view: () => empty('There is no such page', h('a', { href: link('') }, 'Go to the overview')),
};

function pageFor({ parts: [section, name, tab, ...rest], params }) {
  if (section === '' && !name) return new PolledPage(overviewPage);
  if (section === 'topics' && !name) return new PolledPage(topicsPage);
  if (section === 'topics' && !tab) return new PolledPage(topicPage(name));
  if (section === 'topics' && tab === 'records' && !rest.length) return new RecordsPage(name, draw);
  if (section === 'groups' && !name) return new PolledPage(groupsPage);
  if (section === 'group' && params.name) return new PolledPage(groupPage(params.name));
  return missingPage;
}

const identity = (r) => JSON.stringify([r?.path, r?.params.name]);

function navigate() {
  const before = route;
  route = new Route();
  const moved = identity(before) !== identity(route);
  if (moved) {
    page?.close();
    page = pageFor(route);
    paused = false;
    document.title = plain(`${page.title} · Highwater`);
  }
  page.open(route);
  draw();
  if (moved && before) {
    scrollTo(0, 0);
    focusMain();
  }
}

const focusMain = () => document.querySelector('main').focus({ preventScroll: true });

function draw() {
  const section = route.parts[0] === 'group' ? 'groups' : route.parts[0];
  const tab = (path, label) => h('a', { href: link(path), 'aria-current': section === path && 'page' }, label);
  render(document.querySelector('#app'),
    h('button.skip', { onclick: focusMain }, 'Skip to the content'),
    h('header.top', h('div.top-row',
      h('a.brand', { href: link(''), 'aria-label': 'Highwater' }, h('img', { src: 'assets/icon.svg', alt: '' }), h('span.wide-only', 'Highwater')),
      h('nav', { 'aria-label': 'Sections' }, tab('', 'Overview'), tab('topics', 'Topics'), tab('groups', 'Groups')),
      user.name && h('span.user', { id: 'user', title: `Signed in as ${plain(user.name)}` }, h('span.quiet.wide-only', 'Signed in as '), name(user.name)),
      page.status(),
      h('button.tool', { id: 'theme', title: `Theme: ${theme}`, 'aria-label': `Theme: ${theme}`, onclick: () => (nextTheme(), draw()) }, h('i.theme-icon', { class: theme })),
      h('button.tool.wide-only', { key: 'keys', title: 'Keyboard', 'aria-label': 'Keyboard', onclick: showKeys }, '?'))),
    h('main', { key: identity(route), tabindex: -1 }, page.view()),
    keysDialog);
}

addEventListener('hashchange', navigate);
addEventListener('resize', draw);
navigate();
identify(draw);

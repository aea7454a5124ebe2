import { h } from '../dom.js';
import { bytes, count, dateTime, plural, ranges } from '../format.js';
import { empty, notice, refusal, topicHeading } from '../parts.js';
import { RecordList } from '../record.js';
import { recordsLink } from '../route.js';
import { Search, maxRecords, pageSize } from '../search.js';

const starts = [['last', 'Newest'], ['beginning', 'Beginning'], ['offset', 'An offset'], ['time', 'A time']];

const startOf = (params) => ['offset', 'time', 'last'].find((name) => params[name]) ?? (params.beginning ? 'beginning' : 'last');

export class RecordsPage {
  constructor(topic, draw) {
    this.topic = topic;
    this.title = `Records of ${topic}`;
    this.draw = draw;
  }

  open(route) {
    this.close();
    const { params } = (this.route = route);
    const { partitions = '', key = '', text = '' } = params;
    this.start = startOf(params);
    this.last = Math.min(maxRecords, Number(params.last) || pageSize);
    this.following = Boolean(params.follow);
    this.draft = { start: this.start, partitions, key, text, offset: params.offset ?? '', time: params.time ? dateTime(Number(params.time)).slice(0, 19).replace(' ', 'T') : '' };
    const from = { last: { last: this.last }, offset: { offset: params.offset }, time: { time: params.time } }[this.start];
    this.search = new Search(this.topic, { partitions, key, text, ...from }, this.draw);
    this.list = new RecordList(this.topic, this.search, params.open && `${partitions}/${params.offset}`, this.draw);
    this.search.resume(this.following ? Infinity : this.start === 'last' ? maxRecords : pageSize);
  }

  close() {
    this.search?.stop();
    this.list?.close();
  }

  status() {}

  view() {
    const { records, failure, step } = this.search;
    const heading = topicHeading(this.topic, 'Records');
    const refused = failure && refusal(failure);
    if (refused) return [heading, refused];
    if (failure && !failure.passing && !step) return [heading, this.#form(), empty(failure.code === 'not_found' ? 'Not found' : 'That cannot be searched', failure.message)];
    return [heading, this.#form(), this.#notices(), h('section.card.results',
      this.#progress(),
      records.length ? this.list.view(this.start === 'last' || this.following) : this.#nothing(),
      this.#more())];
  }

  #submit = (event) => {
    event.preventDefault();
    const { start, partitions, key, text, offset, time } = this.draft;
    const from = { beginning: { beginning: 1 }, offset: { offset }, time: { time: Math.max(0, new Date(time).getTime()) } }[start];
    const target = recordsLink(this.topic, { partitions, key, text, ...from, follow: this.following ? 1 : null });
    if (target === location.hash) this.open(this.route);
    else location.assign(target);
    this.draw();
  };

  #edit(name, value) {
    const { draft } = this;
    // Whoever begins to look for something means the whole log, unless they are watching its end.
    if (['key', 'text'].includes(name) && !draft.key && !draft.text && draft.start === 'last' && !this.following) draft.start = 'beginning';
    draft[name] = value;
    this.draw();
  }

  #form() {
    const bound = (name) => ({ name, value: this.draft[name], oninput: (event) => this.#edit(name, event.target.value) });
    const field = (name, label, props) => h('label', { key: name, class: `field-${name}` }, label, h('input', { ...bound(name), spellcheck: 'false', autocomplete: 'off', ...props }));
    return h('form.card.query', { onsubmit: this.#submit },
      field('text', 'Text', { placeholder: 'in a key, value or header', 'data-filter': true }),
      field('key', 'Key', { placeholder: 'exactly' }),
      field('partitions', 'Partitions', { placeholder: 'all, or 0-3,7' }),
      h('label.field-start', 'From', h('select', bound('start'), starts.map(([value, label]) => h('option', { value }, label)))),
      this.draft.start === 'offset' && field('offset', 'Offset', { required: true, inputmode: 'numeric', pattern: '\\d+' }),
      this.draft.start === 'time' && field('time', 'Local time', { required: true, type: 'datetime-local', step: 1 }),
      h('button.primary', { type: 'submit' }, 'Search'));
  }

  #toggleFollowing = () => {
    this.following = !this.following;
    history.replaceState(null, '', this.route.with({ follow: this.following ? 1 : null }));
    if (this.following) this.search.resume(Infinity);
    else this.search.stop();
    this.draw();
  };

  #progress() {
    const { records, running, step, scannedRecords, scannedBytes } = this.search;
    const stop = () => (this.search.stop(), this.draw());
    const facts = step && [
      `read ${plural(scannedRecords, 'record')}, ${bytes(scannedBytes)}`,
      step.remaining > 0 && `${plural(step.remaining, 'offset')} to go`,
      step.undecided > 0 && `${count(step.undecided)} await an open transaction`,
      records.length === maxRecords && `only the last ${count(maxRecords)} found are kept`,
    ];
    return h('header',
      h('h2', running && !this.following ? `Searching… ${count(records.length)} found` : plural(records.length, 'record')),
      h('span.quiet.facts', facts?.filter(Boolean).join(' · ')),
      h('div.tools',
        running && !this.following && h('button', { id: 'stop', key: 'stop', onclick: stop }, 'Stop'),
        h('button.status', { id: 'follow', class: this.following ? (this.search.failure ? 'bad' : 'good') : 'idle', 'aria-pressed': String(this.following), onclick: this.#toggleFollowing },
          h('i.dot'), this.following ? 'Following' : 'Follow live')));
  }

  #notices() {
    const { failure, step, removed, outrun, running } = this.search;
    const problems = [...Map.groupBy(step?.problems ?? [], (p) => p.reason)].slice(0, 5);
    const covered = !this.route.params.partitions && step?.partitions < step?.topic_partitions && step.partitions;
    return [
      failure && notice(failure.code === 'busy' ? 'warn' : 'bad', failure.message, running && ' Trying again.'),
      problems.map(([reason, all]) => notice('warn', `Partition ${ranges(all.map((p) => p.partition))} could not be read`, `: ${reason}.`)),
      covered && notice('info', `This covers partitions 0-${covered - 1} of ${count(step.topic_partitions)}.`, ' ',
        h('a', { href: this.route.with({ partitions: `${covered}-${Math.min(2 * covered, step.topic_partitions) - 1}` }) }, 'Search the next ones')),
      removed > 0 && notice('info', `${plural(removed, 'offset')} had been removed`, ', so the search went on from the log start.'),
      outrun > 0 && notice('info', `About ${plural(outrun, 'offset')} were left out`, ' to keep up. A filter sees every record.'),
    ];
  }

  #nothing() {
    const { running, step, terms } = this.search;
    if (this.following && step) return empty('Waiting for records', 'They appear here once they are committed.');
    if (running) return h('p.loading', { role: 'status' }, 'Searching…');
    if (!step?.done || step.problems.length) return empty('Nothing found so far', 'The search has not covered everything.');
    if (terms.key || terms.text) return empty('No record matches', this.start === 'last' && `Only the newest ${count(this.last)} were searched.`);
    return empty('There are no records here', 'Those of aborted and open transactions are not shown.');
  }

  #more() {
    const { running, step, records } = this.search;
    if (running || this.following) return null;
    const resume = () => (this.search.resume(), this.draw());
    const older = this.start === 'last' && this.last < maxRecords && records.length > 0;
    const finished = step?.done && !step.problems.length;
    return h('footer',
      older && h('a.button', { rel: 'next', href: this.route.with({ last: Math.min(maxRecords, this.last * 4) }) }, 'Show older'),
      finished ? this.start !== 'last' && records.length > 0 && h('span.quiet', 'That is all, up to now.') : h('button', { id: 'continue', rel: 'next', onclick: resume }, 'Continue'));
  }
}

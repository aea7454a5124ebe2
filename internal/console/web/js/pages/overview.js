import { h } from '../dom.js';
import { byteRate, bytes, count, plural, short } from '../format.js';
import { alerts, badge, changes, heading, name, section, stat, table, throughput } from '../parts.js';
import { link } from '../route.js';

function disk(node) {
  if (!node.disk_size_bytes) return '–';
  const used = 1 - node.disk_free_bytes / node.disk_size_bytes;
  return h('span.gauged', { title: `${bytes(node.disk_free_bytes)} free of ${bytes(node.disk_size_bytes)}` },
    h('span.gauge.wide-only', { class: node.disk && node.disk !== 'ample' && 'bad' }, h('i', { style: { width: `${100 * used}%` } })), bytes(node.disk_free_bytes));
}

function nodes(data) {
  const heard = (format, value) => (node) => (data.silent_nodes.includes(node.id) ? '–' : format(value(node)));
  return table([
    ['Node', (n) => [h('b', `Node ${n.id}`), n.id === data.controller && h('span.role.wide-only', 'controller')], 'whole'],
    ['State', (n) => [badge(n.up ? 'good' : 'bad', n.up ? 'up' : 'down'), n.state !== 'active' && badge('info', n.state), n.disk && n.disk !== 'ample' && badge('warn', `disk ${n.disk}`)]],
    ['Address', (n) => [name(n.address), n.rack && h('span.role', name(n.rack))], 'wide-only'],
    ['Leads', (n) => count(n.leaders), 'number'],
    ['Replicas', (n) => count(n.replicas), 'number wide-only'],
    ['In', heard(byteRate, (n) => n.rate.bytes_in), 'number wide-only'],
    ['Out', heard(byteRate, (n) => n.rate.bytes_out), 'number wide-only'],
    ['Disk free', disk, 'number'],
  ], data.nodes, (n) => n.id);
}

function view(data) {
  const down = data.nodes.filter((n) => !n.up).length;
  const critical = data.alerts.filter((a) => a.severity === 'critical').length;
  const [leaderless, thin] = [data.leaderless_partitions, data.under_replicated_partitions];
  const replication = leaderless ? `${count(leaderless)} without a leader` : thin ? `${count(thin)} under-replicated` : data.moves ? `${count(data.moves)} moving` : 'all in sync';
  return [
    heading('Overview', h('span.quiet.wide-only', 'Cluster ', h('code', data.cluster_id))),
    h('dl.stats',
      stat('Alerts', count(data.alerts.length), critical ? `${count(critical)} critical` : data.alerts.length ? 'none critical' : 'none firing', critical ? 'bad' : data.alerts.length > 0 && 'warn'),
      stat('Nodes up', `${data.nodes.length - down} of ${data.nodes.length}`, data.controller == null ? 'no controller' : down ? `${down} down` : `node ${data.controller} controls`, (down || data.controller == null) && 'bad'),
      stat(['Partitions in ', h('a', { href: link('topics') }, plural(data.topics, 'topic'))], [count(data.partitions), h('span.role', `and ${count(data.internal_partitions)} internal`)], replication, leaderless ? 'bad' : thin > 0 && 'warn'),
      stat('Records written', `${short(data.rate.records_in)}/s`, byteRate(data.rate.bytes_in))),
    alerts(data, true),
    throughput(data.history),
    section('Nodes', null, nodes(data)),
    changes(data.commands),
  ];
}

export const overviewPage = { title: 'Overview', path: 'overview', params: [], heading: () => heading('Overview'), view };

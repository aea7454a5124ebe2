// Drives KafkaJS, as the suite's package comment describes.
const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const readline = require('node:readline')
const zstd = require('@bokuweb/zstd-wasm')
const { CompressionCodecs, CompressionTypes, Kafka, logLevel } = require('kafkajs')
const lz4 = require('lz4js')

// KafkaJS has only gzip built in. The usual plug-ins for lz4 and zstd need a C++ compiler.
const codecOf = library => () => ({
  compress: async encoder => Buffer.from(library.compress(encoder.buffer)),
  decompress: async buffer => Buffer.from(library.decompress(buffer)),
})
CompressionCodecs[CompressionTypes.Snappy] = require('kafkajs-snappy')
CompressionCodecs[CompressionTypes.LZ4] = codecOf(lz4)
CompressionCodecs[CompressionTypes.ZSTD] = codecOf(zstd)

const report = ({ key, value }) => console.log(`${key}:${value}`)

async function create(kafka, topic, partitions, replicas) {
  const admin = kafka.admin()
  await admin.connect()
  await admin.createTopics({ topics: [{ topic, numPartitions: Number(partitions), replicationFactor: Number(replicas) }] })
  await admin.disconnect()
}

async function trim(kafka, topic, partition, offset) {
  const admin = kafka.admin()
  await admin.connect()
  await admin.fetchTopicOffsets(topic) // which loads the metadata that the next call takes for granted
  await admin.deleteTopicRecords({ topic, partitions: [{ partition: Number(partition), offset }] })
  await admin.disconnect()
}

// The default is acks=all.
async function produce(kafka, topic, codec) {
  const compression = ['none', 'gzip', 'snappy', 'lz4', 'zstd'].indexOf(codec)
  const producer = kafka.producer()
  await producer.connect()
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [, key, value] = line.match(/^([^:]*):(.*)$/)
    await producer.send({ topic, compression, messages: [{ key, value }] }).then(() => report({ key, value }), console.error)
  }
  await producer.disconnect()
}

async function consume(kafka, topic, groupId) {
  const stopping = once(process, 'SIGTERM')
  const consumer = kafka.consumer({ groupId })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({ eachMessage: async ({ message }) => report(message) })
  await stopping
  await consumer.disconnect()
}

async function transactor(kafka, transactionalId) {
  const producer = kafka.producer({ transactionalId, idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  return producer
}

async function transact(kafka, topic, transactionalId) {
  const producer = await transactor(kafka, transactionalId)
  let transaction
  for await (const line of readline.createInterface({ input: process.stdin })) {
    transaction ??= await producer.transaction()
    const [key, value] = line.split(':')
    if (value !== undefined) {
      await transaction.send({ topic, messages: [{ key, value }] })
    } else {
      await (key === 'commit' ? transaction.commit() : transaction.abort())
      transaction = undefined
    }
    console.log(line)
  }
  await producer.disconnect()
}

// The default is to read committed records only.
async function relay(kafka, topic, target, groupId) {
  const producer = await transactor(kafka, `${groupId}-relay`)
  const consumer = kafka.consumer({ groupId })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await new Promise((poisoned, failed) => {
    const copy = async ({ partition, message }) => {
      report(message)
      const transaction = await producer.transaction()
      await transaction.send({ topic: target, messages: [{ key: message.key, value: message.value }] })
      const offset = String(BigInt(message.offset) + 1n)
      await transaction.sendOffsets({ consumerGroupId: groupId, topics: [{ topic, partitions: [{ partition, offset }] }] })
      await (message.value.toString() === 'poison' ? transaction.abort().then(poisoned) : transaction.commit())
    }
    consumer.run({ autoCommit: false, eachMessage: delivery => copy(delivery).catch(failed) })
  })
  await consumer.disconnect()
  await producer.disconnect()
}

const [command, brokers, ...args] = process.argv.slice(2)
const logCreator = () => ({ log }) => console.error(JSON.stringify(log)) // by default some go to stdout
const setting = name => process.env[`HIGHWATER_${name}`] || undefined
const file = name => setting(name) && readFileSync(setting(name))
const ssl = setting('TLS_CA') && { ca: [file('TLS_CA')], cert: file('TLS_CERT'), key: file('TLS_KEY') }
const sasl = setting('SASL_MECHANISM') && { mechanism: setting('SASL_MECHANISM').toLowerCase(), username: setting('SASL_USER'), password: setting('SASL_PASSWORD') }
const kafka = new Kafka({ brokers: brokers.split(','), ssl, sasl, logLevel: logLevel.WARN, logCreator })
zstd.init().then(() => ({ create, trim, produce, consume, transact, relay })[command](kafka, ...args))

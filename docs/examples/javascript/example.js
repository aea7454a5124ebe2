// Produces a record with KafkaJS, and reads it in a consumer group.
const { Kafka, Partitioners, logLevel } = require('kafkajs')

const topic = 'example-javascript'
const brokers = (process.env.HIGHWATER_BROKERS || '127.0.0.1:9092').split(',')
const kafka = new Kafka({ brokers, logLevel: logLevel.NOTHING })

async function main() {
  const admin = kafka.admin()
  await admin.connect()
  await admin.createTopics({ topics: [{ topic, numPartitions: 1 }] }) // false if it exists
  await admin.disconnect()

  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await producer.send({ topic, messages: [{ key: '1001', value: 'Mouse,23.05' }] }) // acks=all by default
  await producer.disconnect()

  const consumer = kafka.consumer({ groupId: 'example-javascript', maxWaitTimeInMs: 500 })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  const committed = new Promise(resolve => consumer.on(consumer.events.COMMIT_OFFSETS, resolve))
  await consumer.run({
    eachMessage: async ({ message }) => console.log(`offset ${message.offset}: ${message.key} ${message.value}`),
  })
  await committed
  await consumer.disconnect()
}

main()

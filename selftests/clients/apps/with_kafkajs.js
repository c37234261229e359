// SPDX-License-Identifier: GPL-2.0
// The steps that the script "run" describes, with KafkaJS.
'use strict';

const {ConfigResourceTypes, Kafka} = require('kafkajs');

const [server, name] = process.argv.slice(2);
const kafka = new Kafka({brokers: [server]});
const admin = kafka.admin();
const resource = {
  type: ConfigResourceTypes.TOPIC,
  name
};
const print = (...words) => process.stdout.write(`${words.join(' ')}\n`);

// KafkaJS logs to standard output, which here is for the results alone.
console.info = console.log = console.error;

async function showTopic(step) {
  const {topics} = await admin.fetchTopicMetadata({topics: [name]});
  const {resources} = await admin.describeConfigs({
    resources: [{...resource, configNames: ['retention.ms']}],
  });

  print(step, topics[0].partitions.length, resources[0].configEntries[0].configValue);
}

async function produce(from, to) {
  const producer = kafka.producer();
  const messages = [];

  for (let n = from; n < to; n++) {
    const partition = n % 3;

    messages.push({partition, key: `k${n}`, value: `v${n}`, headers: {h: `h${partition}`}});
  }
  await producer.connect();
  await producer.send({topic: name, messages});
  await producer.disconnect();
}

async function consume(step, count) {
  const consumer = kafka.consumer({groupId: name});
  let left = count;

  await consumer.connect();
  await consumer.subscribe({topics: [name], fromBeginning: true});
  await new Promise((resolve, reject) => {
    const eachMessage = async ({partition, message}) => {
      print(step, partition, message.offset, message.key, message.value, message.headers.h);
      if (--left === 0) resolve();
    };

    consumer.run({eachMessage}).catch(reject);
  });
  const {groups} = await admin.describeGroups([name]);

  print(`${step}-group`, groups[0].state, groups[0].members.length);
  await consumer.disconnect();
}

async function countGroups() {
  const {groups} = await admin.listGroups();

  return groups.filter((group) => group.groupId === name).length;
}

async function main() {
  const retention = (value) => [{name: 'retention.ms', value}];

  await admin.connect();
  await admin.createTopics({
    topics: [{topic: name, numPartitions: 3, configEntries: retention('86400000')}],
  });
  await showTopic('created');
  await produce(0, 300);
  await consume('first', 300);
  await produce(300, 330);
  await consume('second', 30);
  const [{partitions}] = await admin.fetchOffsets({groupId: name, topics: [name]});

  for (const {partition, offset} of partitions) print('committed', partition, offset);
  print('listed', await countGroups());
  await admin.createPartitions({topicPartitions: [{topic: name, count: 4}]});
  await admin.alterConfigs({resources: [{...resource, configEntries: retention('3600000')}]});
  await admin.deleteTopicRecords({topic: name, partitions: [{partition: 0, offset: '5'}]});
  const ranges = await admin.fetchTopicOffsets(name);

  print('trimmed', ranges.find((range) => range.partition === 0).low);
  await admin.deleteGroups([name]);
  print('group-deleted', await countGroups());
  await showTopic('altered');
  await admin.deleteTopics({topics: [name]});
  print('topic-deleted', Number((await admin.listTopics()).includes(name)));
  await admin.disconnect();
}

main();

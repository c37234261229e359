# SPDX-License-Identifier: GPL-2.0
"""Members of classic groups, moved one request at a time."""

import struct

from harness import eventually, same
from wire import Error


def subscription(*topics, user_data=b""):
    names = b"".join(struct.pack(">h", len(topic)) + topic.encode() for topic in topics)
    return struct.pack(">hi", 0, len(topics)) + names + struct.pack(">i", len(user_data)) + user_data


def describe(client, group, version=None, **fields):
    return client.call("DescribeGroups", version, groups=[group], **fields).groups[0]


class Member:
    """@protocols maps names to metadata. Further arguments are fields of its JoinGroup."""

    def __init__(self, gateway, group, protocols=None, instance=None, uid=0, **fields):
        self.gateway, self.group, self.instance, self.uid = gateway, group, instance, uid
        self.protocols = {"range": subscription("orders")} if protocols is None else protocols
        self.fields = {"session_timeout_ms": 120000, "rebalance_timeout_ms": 120000,
                       "protocol_type": "consumer", **fields}
        self.id, self.generation, self.joined = "", -1, None
        self.connect()

    def connect(self):
        self.client = self.gateway.client(self.uid)
        return self

    def identity(self):
        return {"group_id": self.group, "member_id": self.id, "group_instance_id": self.instance}

    def send_join(self, version=None):
        protocols = [{"name": name, "metadata": data} for name, data in self.protocols.items()]
        self.client.send("JoinGroup", version, protocols=protocols, **self.identity(), **self.fields)

    def ask_for_id(self, version=None):
        self.send_join(version)
        answer = self.client.receive()
        same(Error.MEMBER_ID_REQUIRED, answer.error_code)
        self.id = answer.member_id
        return self

    def begin_join(self, version=None):
        if not self.id and not self.instance and (version is None or version >= 4):
            self.ask_for_id(version)
        self.send_join(version)
        return self

    def end_join(self):
        self.joined = self.client.receive()
        same(Error.NONE, self.joined.error_code)
        self.id, self.generation = self.joined.member_id, self.joined.generation_id
        return self.joined

    def join(self, version=None):
        return self.begin_join(version).end_join()

    def join_error(self, version=None):
        self.send_join(version)
        return self.client.receive().error_code

    def leads(self):
        return self.joined.leader == self.id

    def begin_sync(self, assignments=None, version=None, **fields):
        given = [{"member_id": key, "assignment": data} for key, data in (assignments or {}).items()]
        usual = {"protocol_type": self.fields["protocol_type"], "generation_id": self.generation,
                 "protocol_name": self.joined.protocol_name, **self.identity()}
        self.client.send("SyncGroup", version, assignments=given, **{**usual, **fields})

    def sync(self, assignments=None, version=None, **fields):
        self.begin_sync(assignments, version, **fields)
        return self.client.receive()

    def heartbeat(self, version=None, **fields):
        fields = {"generation_id": self.generation, **self.identity(), **fields}
        return self.client.call("Heartbeat", version, **fields).error_code

    def await_rebalance(self):
        eventually(lambda: self.heartbeat() == Error.REBALANCE_IN_PROGRESS)

    def commit(self, offset=0, **fields):
        fields = {"generation_id_or_member_epoch": self.generation, **self.identity(), **fields}
        partition = {"partition_index": 0, "committed_offset": offset}
        topics = [{"name": "orders", "partitions": [partition]}]
        answer = self.client.call("OffsetCommit", topics=topics, **fields)
        return answer.topics[0].partitions[0].error_code

    def leave(self):
        leaving = [{"member_id": self.id, "group_instance_id": self.instance}]
        answer = self.client.call("LeaveGroup", group_id=self.group, members=leaving)
        return answer.error_code or answer.members[0].error_code


def assign(*members):
    """The leader gives each member its own id as its assignment."""
    (leader,) = [member for member in members if member.leads()]
    same({member.id for member in members}, {each.member_id for each in leader.joined.members})
    for member in members:
        member.begin_sync({each.id: each.id for each in members} if member is leader else None)
    for member in members:
        answer = member.client.receive()
        same((Error.NONE, member.id.encode()), (answer.error_code, answer.assignment))


def settle(first, *others):
    """Make a stable group, led by @first."""
    first.join()
    if others:
        for member in others:
            member.begin_join()
        eventually(lambda: len(describe(first.client, first.group).members) == len(others) + 1)
        first.begin_join()
        for member in first, *others:
            member.end_join()
    assign(first, *others)
    return (first, *others) if others else first

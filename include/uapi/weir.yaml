# SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note

name: weir
protocol: genetlink
uapi-header: linux/weir_netlink.h
doc: |
  weir's control plane: the store, its topics, groups, quotas and events. A change applies wholly
  or not at all, and a refusal carries an extack message. It needs CAP_SYS_ADMIN, but a user with
  a quota may create topics, and change those. A request is answered once it is done, which may
  be after the send has returned. Anyone may ask for the topics whose nodes they may
  read. An error in an attribute is a positive errno, and a pid is as the receiver sees it.

definitions:
  - name: topic-flags
    type: flags
    doc: A topic's options, WEIR_TOPIC_* in linux/weir.h. The first three are fixed at creation.
    entries:
      - name: memory
        doc: Segments are shmem files. After a reload the topic is empty, and its offsets go on.
      - name: direct
        doc: Producers with a read-write descriptor may build records in the segment.
      - name: no-checksum
        doc: Batches carry no CRC. Memory topics only.
      - name: compress
        doc: Sealed segments are packed with zstd. Disk topics only.
      - name: hold-readers
        doc: Under block or reject, every attached reader holds producers back.
      - name: drop
        doc: A logger that would have to wait drops its records, which are counted.
      - name: whole-writes
        doc: write() makes a record of each call, not of each line.
      - name: free-finished
        doc: Records retire once every declared group has finished with them.
      - name: anonymous
        doc: Made by WEIR_IOC_ANONYMOUS. No topic that netlink can name has this.
      - name: rate-by-uid
        doc: Senders are told apart by their user id, not by their cgroup.
      - name: compact
        doc: Only each key's latest record is sure to stay.
      - name: eof
        doc: read() gives 0 at the end of the records, and does not wait for more.
      - name: keep
        doc: No record is removed to make room, whoever has read it. Needs block or reject.
      - name: level-prefix
        doc: Readers take a prefix such as <3> on a value for its severity.
  - name: access
    type: flags
    doc: What a grant allows.
    entries:
      - name: read
        doc: Consuming.
      - name: write
        doc: Producing.
      - name: none
        doc: Alone, neither, whatever the mode gives to others.
      - name: unset
        doc: |
          Alone, in a request, no grant at all. A list that leaves a grant out does not end
          what that grant withholds of the mode's rights for others.
  - name: when-full
    type: enum
    doc: What happens when a partition has spent its budget.
    entries:
      - name: overwrite
        doc: The oldest segment retires.
      - name: block
        doc: Producers wait while a declared group or a reader holds the oldest segment.
      - name: reject
        doc: Producers get ENOBUFS where block would make them wait.
  - name: sharing
    type: enum
    doc: How a group's members share its records.
    entries:
      - name: default
        doc: No member has chosen yet.
      - name: sticky
        doc: Partitions are spread evenly, and as few as possible move.
      - name: range
        doc: Each member gets a run of each topic's partitions.
      - name: round-robin
        doc: The partitions of all topics are dealt out in turn.
      - name: queue
        doc: Workers lease single records.
  - name: event-type
    type: enum
    doc: What an event reports.
    entries:
      - name: attached
        doc: The store was attached.
      - name: detached
        doc: The store was detached.
      - name: created
        doc: The topic was created.
      - name: altered
        doc: The topic's settings changed.
      - name: deleted
        doc: The topic was deleted.
      - name: fenced
        doc: A direct writer died or stalled with a claim, and its segment was sealed.
      - name: overrun
        doc: A reader lost records that retired before it read them.
      - name: damage
        doc: Records failed their checks and were skipped.
      - name: recovered
        doc: A partition was recovered after an unclean stop.
      - name: flush-failed
        doc: Records may not have reached the disk.
      - name: stalled
        doc: A partition cannot take records.
      - name: rebalanced
        doc: A group's partitions were assigned anew. The count is of its members.
      - name: expelled
        doc: A member outstayed its poll interval, and lost its partitions.
      - name: in-sync
        doc: A follower has caught up in a partition.
      - name: out-of-sync
        doc: A follower has lagged for too long there. The offset is what it has confirmed.
      - name: trimmed
        doc: A trim removed count offsets of the partition, from offset on.

attribute-sets:
  - name: store
    doc: The directory that holds the topics.
    attributes:
      - name: path
        type: string
        checks:
          max-len: 4095
        doc: The directory, as an absolute path. It defaults to the module's dir parameter.
      - name: attached
        type: flag
        doc: The store is in use.
      - name: id
        type: u64
        doc: Random, and fixed for the store's life.
      - name: abi-version
        type: u32
        doc: The module's WEIR_ABI_VERSION.
      - name: format-version
        type: u32
        doc: The module's WEIR_FORMAT_VERSION.
      - name: topics
        type: u32
        doc: How many topics are loaded.
      - name: broken-topics
        type: u32
        doc: How many could not be loaded. broken-get says why.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
      - name: accept-loss
        type: flag
        doc: Give up what cannot be read or is damaged, where it would keep a topic from loading.
      - name: restored
        type: flag
        doc: The store was rolled back, so every epoch must be new. A copy is recognised without it.
      - name: fault
        type: string
        doc: Why transactions on disk and named producers are refused, if they are.
      - name: next-minor
        type: u32
        doc: The next topic's minor number. Those from 786432 on need CAP_SYS_ADMIN.
      - name: most-producer-ids
        type: u64
        doc: The most that any one user has, each counted once in each partition.
      - name: most-producer-ids-uid
        type: u32
        doc: That user, unless nobody has any.
  - name: topic
    doc: A topic's settings, and from id to no-node what only the kernel reports.
    attributes:
      - name: name
        type: string
        doc: 1 to 249 of A-Z, a-z, 0-9, dot, underscore and hyphen, but neither . nor .. alone.
      - name: partitions
        type: u32
        doc: 1 (the default) to 4096. The count can only grow.
      - name: size
        type: u64
        doc: |
          The whole topic's budget in bytes; by default 256 MiB, or what the other settings
          need. Each partition gets an equal share, of at least 64 KiB and two segments.
      - name: retain-ms
        type: u64
        doc: A segment retires this long after it was sealed. 0, the default, is no limit.
      - name: flags
        type: u32
        enum: topic-flags
        doc: The options that are on.
      - name: flags-mask
        type: u32
        enum: topic-flags
        doc: The options that a request changes. It defaults to flags.
      - name: when-full
        type: u32
        enum: when-full
        doc: By default, overwrite.
      - name: max-record
        type: u32
        doc: |
          The limit on a record's value and extras together, in bytes, up to 64 MiB. The default
          is 1 MiB, or an eighth of a partition's budget if that is less.
      - name: flush-ms
        type: u32
        doc: The longest wait before a disk topic's records are flushed; 1000.
      - name: stall-ms
        type: u32
        doc: The longest that a direct writer's claim may keep another waiting; 250.
      - name: uid
        type: u32
        doc: The node's owner; 0.
      - name: gid
        type: u32
        doc: The node's group; 0.
      - name: mode
        type: u32
        doc: The node's permission bits; 0660.
      - name: id
        type: u64
        doc: Random, and fixed for the topic's life. It names the topic's directory.
      - name: minor
        type: u32
        doc: The node's minor number, which no other topic of the store ever gets.
      - name: segment-size
        type: u32
        doc: Of new segments, in bytes.
      - name: records
        type: u64
        doc: How many are in the ring.
      - name: bytes
        type: u64
        doc: How much counts against the budget.
      - name: dropped
        type: u64
        doc: How many records loggers have dropped.
      - name: no-node
        type: flag
        doc: A stray file is where the node should be.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
      - name: hold
        type: nest
        nested-attributes: hold
        multi-attr: true
        doc: |
          A declared group, of 16 at most. A request that has any replaces the whole list, and one
          empty nest clears it.
      - name: rate
        type: u32
        doc: |
          The records that each sender may append in a second; the rest are dropped and counted.
          0, the default, is no limit. Not for a direct topic.
      - name: burst
        type: u32
        doc: How many a sender that was quiet may append at once. 0 is the same as rate.
      - name: grant
        type: nest
        nested-attributes: grant
        multi-attr: true
        doc: Further access to the node, as an entry of its ACL; 16 at most. Replaced as hold is.
      - name: follower
        type: nest
        nested-attributes: hold
        multi-attr: true
        doc: |
          A declared group whose commits mean that records are safe elsewhere. It counts among
          the 16 of hold, and is replaced in the same way.
      - name: min-in-sync
        type: u32
        doc: How many followers must confirm a record for it to count as replicated; 1.
      - name: lag-ms
        type: u32
        doc: A follower is out of sync once it has not caught up for this long; 10000.
      - name: discard
        type: flag
        doc: In topic-set, allow a change that costs records. topic-new ignores it.
      - name: tombstone-ms
        type: u64
        doc: How long a compacted topic keeps a record that deletes its key; a day.
      - name: creator
        type: u32
        doc: The user whose quota it counts against, if any. Only the kernel reports it.
      - name: compact-after-ms
        type: u64
        doc: Compaction leaves a record alone for this long after its append; 0.
      - name: compact-within-ms
        type: u64
        doc: A round of compaction starts once a record has waited this long for one; 0 is never.
      - name: annotation
        type: string
        checks:
          max-len: 2047
        doc: Text that a program keeps with the topic. The kernel gives it no meaning.
      - name: transaction-ms
        type: u32
        doc: The longest that an open transaction may hold its readers. With 0 it takes none.
  - name: partition
    doc: The state of one partition.
    attributes:
      - name: topic
        type: string
        doc: The topic's name.
      - name: index
        type: u32
        doc: The partition's number, from 0.
      - name: start
        type: u64
        doc: Its oldest offset.
      - name: end
        type: u64
        doc: The offset that its next record will get.
      - name: flushed
        type: u64
        doc: Every record below this has been through a flush.
      - name: epoch
        type: u32
        doc: Rises after each unclean stop, and after a restore.
      - name: epochs
        type: nest
        nested-attributes: epoch
        multi-attr: true
        doc: Its latest epochs, oldest first.
      - name: segments
        type: u32
        doc: How many are in the ring.
      - name: bytes
        type: u64
        doc: How much counts against the budget.
      - name: readers
        type: u32
        doc: How many are attached.
      - name: writers
        type: u32
        doc: How many direct writers are attached.
      - name: dropped
        type: u64
        doc: How many records loggers have dropped.
      - name: overrun
        type: u64
        doc: How many records readers were told that they had lost.
      - name: flushes
        type: u64
        doc: How many flushes there have been.
      - name: fences
        type: u64
        doc: How many direct writers were fenced.
      - name: error
        type: u32
        doc: What keeps the partition from taking records.
      - name: bad-start
        type: u64
        doc: The first offset whose flush failed.
      - name: bad-end
        type: u64
        doc: The offset after the last whose flush failed.
      - name: claim-pid
        type: u32
        doc: The direct writer that holds the tail word now.
      - name: fenced-pid
        type: u32
        doc: The last writer to be fenced.
      - name: holding-pid
        type: u32
        doc: The reader furthest behind, if readers hold the ring.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
      - name: holding-group
        type: string
        doc: The holding group that is furthest behind; holding-pid is then its member's.
      - name: high-watermark
        type: u64
        doc: Every in-sync follower, and at least min-in-sync, has confirmed all below this.
      - name: in-sync
        type: u32
        doc: How many followers are in sync.
      - name: records
        type: u64
        doc: How many it holds, which is less than end - start once segments were rewritten.
      - name: unclaimed
        type: u64
        doc: Records that left while it was held for a group that has yet to come.
      - name: damaged
        type: u64
        doc: Records that readers were told they had lost to damage, since the topic was loaded.
      - name: missing
        type: u64
        doc: Records in segments whose files somebody has removed, renamed or truncated.
      - name: trimmed
        type: u64
        doc: The offset before which it was last trimmed, or 0.
      - name: keys
        type: u64
        doc: How many had a value at the last round of compaction. Only a compacted topic has these four.
      - name: compactions
        type: u64
        doc: Rounds of compaction since the topic was loaded.
      - name: compaction-bytes
        type: u64
        doc: What they wrote, in segments and in the key index.
      - name: compaction-error
        type: u32
        doc: |
          Why the last round left some replaced records, or else ENOBUFS while live keys fill the
          budget, or else 0.
      - name: producer-ids
        type: u32
        doc: How many it remembers.
      - name: duplicates
        type: u64
        doc: Appends that repeated an earlier one and got its answer, since the topic was loaded.
      - name: stable
        type: u64
        doc: The first offset of the oldest open transaction, where readers wait, or else the end.
      - name: transaction-label
        type: string
        doc: That transaction's, which may be any bytes. It and the next three are absent with none.
      - name: transaction-uid
        type: u32
        doc: Its user.
      - name: transaction-age-ms
        type: u32
        doc: Since it began.
      - name: transaction-left-ms
        type: u32
        doc: Until it times out.
  - name: epoch
    doc: An epoch and an offset together name one record for ever.
    attributes:
      - name: epoch
        type: u32
        doc: Its number.
      - name: start
        type: u64
        doc: Records from this offset on belong to it, until a later epoch starts.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
  - name: event
    doc: Something that happened. Attributes that do not apply are left out.
    attributes:
      - name: type
        type: u32
        enum: event-type
        doc: What it was.
      - name: time
        type: u64
        doc: When, in nanoseconds since 1970.
      - name: topic
        type: string
        doc: The topic's name.
      - name: partition
        type: u32
        doc: The partition's number.
      - name: offset
        type: u64
        doc: The first offset concerned.
      - name: count
        type: u64
        doc: How many records were concerned.
      - name: pid
        type: u32
        doc: The process concerned.
      - name: error
        type: u32
        doc: The cause.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
      - name: group
        type: string
        doc: The group's name.
      - name: uid
        type: u32
        doc: The group's user.
  - name: hold
    doc: A group that holds the ring under block or reject, even while it has no member.
    attributes:
      - name: group
        type: string
        doc: Its name.
      - name: uid
        type: u32
        doc: Its user; by default the topic's owner.
  - name: group
    doc: A group's place in one partition, or a member's subscription to one topic.
    attributes:
      - name: name
        type: string
        doc: The group's name.
      - name: uid
        type: u32
        doc: Its user. Each user has their own groups.
      - name: topic
        type: string
        doc: The topic's name.
      - name: sharing
        type: u32
        enum: sharing
        doc: As its members last had it.
      - name: declared
        type: flag
        doc: The topic declares this group.
      - name: partition
        type: u32
        doc: The partition's number.
      - name: offset
        type: u64
        doc: The committed offset, or a queue's oldest unfinished one. Absent if there is none.
      - name: end
        type: u64
        doc: The offset that the partition's next record will get.
      - name: lag
        type: u64
        doc: How many records the group has yet to finish, other than failed jobs.
      - name: lost
        type: u64
        doc: How many it has lost to overruns, trims and damage.
      - name: leased
        type: u32
        doc: How many a queue's workers have now.
      - name: member
        type: u64
        doc: The member's id. In group-get, the partition's owner, if it has one.
      - name: pid
        type: u32
        doc: That member's process.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
      - name: follower
        type: flag
        doc: The topic declares this group as a follower. Its offset is its log's end.
      - name: in-sync
        type: flag
        doc: It is in sync in this partition.
      - name: failed
        type: u64
        doc: How many of a queue's jobs are kept as failed.
      - name: retrying
        type: u64
        doc: How many have been given out, and now wait to be given out again.
      - name: holds
        type: flag
        doc: The group holds the ring, because it is declared or because none is.
      - name: filter
        type: string
        doc: Names the group's filter. Absent if it has none.
      - name: trimmed
        type: u64
        doc: How many of those that it has lost were trimmed.
      - name: delayed
        type: u64
        doc: How many jobs a queue has set aside until their time, and not yet given out.
  - name: grant
    doc: Access for one user or one group.
    attributes:
      - name: uid
        type: u32
        doc: The user.
      - name: gid
        type: u32
        doc: Or else the group.
      - name: access
        type: u32
        enum: access
        checks:
          min: 1
          max: 8
        doc: In place of what the mode would give.
  - name: sender
    doc: |
      What one cgroup, or with rate-by-uid one user, has sent to a topic since it was loaded.
      Direct producers are not counted.
    attributes:
      - name: topic
        type: string
        doc: The topic's name.
      - name: id
        type: u64
        doc: A topic keeps 1024 senders. One that it forgets comes back with a new id.
      - name: others
        type: flag
        doc: This stands for all that found no place of their own.
      - name: cgroup
        type: string
        doc: Of its latest record, as the next three are.
      - name: uid
        type: u32
        doc: The real user id.
      - name: pid
        type: u32
        doc: The process, in the initial namespace.
      - name: comm
        type: string
        doc: What that called itself.
      - name: records
        type: u64
        doc: How many were appended, its drop notices included.
      - name: bytes
        type: u64
        doc: The length of their batches.
      - name: dropped
        type: u64
        doc: How many were dropped.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
  - name: broken
    doc: A topic that could not be loaded. It has no node, keeps its name, and can be deleted.
    attributes:
      - name: name
        type: string
        doc: Its name; or its id in 16 hex digits, if the name is unreadable or another's.
      - name: id
        type: u64
        doc: It names the topic's directory.
      - name: error
        type: u32
        doc: The cause.
      - name: reason
        type: string
        doc: The cause in words.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
  - name: quota
    doc: What a user may create, and from used-size on what only the kernel reports.
    attributes:
      - name: uid
        type: u32
        doc: The user; not 0.
      - name: prefix
        type: string
        doc: |
          What the names of its new topics start with; by default empty. A name that several
          quotas' prefixes fit is for those with the longest.
      - name: size
        type: u64
        doc: The most bytes for its topics' sizes together. A new quota needs it.
      - name: topics
        type: u32
        doc: The most topics at once; 1024.
      - name: partitions
        type: u32
        doc: The most partitions in them together; 4096.
      - name: creations
        type: u32
        doc: How many minor numbers it may take until it is renewed; 65536.
      - name: renew
        type: flag
        doc: Count its creations from 0 again.
      - name: used-size
        type: u64
        doc: Its topics' sizes, and what they still hold beyond those.
      - name: used-topics
        type: u32
        doc: Its topics, also those that could not be loaded.
      - name: used-partitions
        type: u32
        doc: Their partitions, and those of deleted topics that are still open.
      - name: used-creations
        type: u32
        doc: The minor numbers that it has taken since it was granted or renewed.
      - name: pad
        type: pad
        doc: Aligns 64-bit attributes.
  - name: trim
    doc: Where a topic's partitions are to start.
    attributes:
      - name: topic
        type: string
        doc: The topic's name.
      - name: partition
        type: u32
        doc: One partition's number. By default, every partition is trimmed.
      - name: whence
        type: u32
        doc: enum weir_whence, in linux/weir.h. It is required.
      - name: value
        type: u64
        doc: Goes with whence, as for a seek; 0.

operations:
  list:
    - name: store-get
      attribute-set: store
      doc: Describe the store, attached or not.
      do:
        reply:
          attributes: [path, attached, id, abi-version, format-version, topics, broken-topics,
                       fault, next-minor,
                       most-producer-ids, most-producer-ids-uid]
    - name: store-attach
      attribute-set: store
      doc: |
        Load the topics in a directory, or start a store there. EBUSY if a store is attached, or
        if this one is locked.
      do:
        request:
          attributes: [path, accept-loss, restored]
    - name: store-detach
      attribute-set: store
      doc: Flush and unload every topic. Those who still use one get ESHUTDOWN.
      do:
        request:
          attributes: []
    - name: topic-get
      attribute-set: topic
      doc: Describe one topic (ENOENT, EACCES), or all that the caller may read.
      do:
        request:
          attributes: [name]
        reply: &topic-reply
          attributes: [name, partitions, size, retain-ms, flags, when-full, max-record, flush-ms,
                       stall-ms, uid, gid, mode, id, minor, segment-size, records, bytes, dropped,
                       no-node, hold, rate, burst, grant, follower, min-in-sync, lag-ms,
                       tombstone-ms, creator, compact-after-ms, compact-within-ms, annotation,
                       transaction-ms]
      dump:
        reply: *topic-reply
    - name: topic-new
      attribute-set: topic
      doc: |
        Create a topic and its node. Only name is required. EEXIST if the topic or a stray file
        has the name, ENOMEDIUM with no store, EOPNOTSUPP if the file system cannot hold a
        direct topic. Without CAP_SYS_ADMIN, EPERM if the caller has no quota for that name, and
        EDQUOT if it has no room for the topic.
      do:
        request: &topic-request
          attributes: [name, partitions, size, retain-ms, flags, flags-mask, when-full,
                       max-record, flush-ms, stall-ms, uid, gid, mode, hold, rate, burst, grant,
                       follower, min-in-sync, lag-ms, discard, tombstone-ms, compact-after-ms,
                       compact-within-ms, annotation, transaction-ms]
    - name: topic-set
      attribute-set: topic
      doc: |
        Change the settings that are given, also while the topic is in use. Without discard,
        ENOTEMPTY if that would remove records, or end the hold on unfinished ones.
      do:
        request: *topic-request
    - name: topic-del
      attribute-set: topic
      doc: Delete a topic and its records. Those who still use it get ENODEV.
      do:
        request:
          attributes: [name]
    - name: partition-get
      attribute-set: partition
      doc: Describe every partition of a topic.
      dump:
        request:
          attributes: [topic]
        reply:
          attributes: [topic, index, start, end, flushed, epoch, epochs, segments, bytes, readers,
                       writers, dropped, overrun, flushes, fences, error, bad-start, bad-end,
                       claim-pid, fenced-pid, holding-pid, holding-group, high-watermark, in-sync,
                       records, unclaimed, damaged, missing, trimmed, keys, compactions,
                       compaction-bytes, compaction-error,
                       producer-ids, duplicates, stable, transaction-label, transaction-uid,
                       transaction-age-ms, transaction-left-ms]
    - name: event
      attribute-set: event
      doc: Sent to the events group, which only a privileged socket may join.
      mcgrp: events
      event:
        attributes: [type, time, topic, partition, offset, count, pid, error, group, uid]
    - name: group-get
      attribute-set: group
      doc: |
        Describe each group in each partition of the topics that the caller may read: its own
        groups and declared ones, or all with CAP_SYS_ADMIN.
      dump:
        reply:
          attributes: [name, uid, topic, sharing, declared, partition, offset, end, lag, lost,
                       leased, member, pid, follower, in-sync, failed, retrying, holds,
                       filter, trimmed, delayed]
    - name: member-get
      attribute-set: group
      doc: List the members of those groups, once for each topic that they subscribe to.
      dump:
        reply:
          attributes: [name, uid, topic, member, pid]
    - name: sender-get
      attribute-set: sender
      doc: List the senders of the topics that the caller may read.
      dump:
        reply:
          attributes: [topic, id, others, cgroup, uid, pid, comm, records, bytes, dropped]
    - name: broken-get
      attribute-set: broken
      doc: List the topics that could not be loaded.
      dump:
        reply:
          attributes: [name, id, error, reason]
    - name: quota-get
      attribute-set: quota
      doc: Describe the caller's own quota, or every one with CAP_SYS_ADMIN.
      dump:
        reply:
          attributes: [uid, prefix, size, topics, partitions, creations, used-size, used-topics,
                       used-partitions, used-creations]
    - name: quota-set
      attribute-set: quota
      doc: Grant a quota, or change what is given of one. Topics that exceed it stay.
      do:
        request:
          attributes: [uid, prefix, size, topics, partitions, creations, renew]
    - name: quota-del
      attribute-set: quota
      doc: Remove a quota. Its user keeps its topics, and may change them but not make them grow.
      do:
        request:
          attributes: [uid]
    - name: topic-trim
      attribute-set: trim
      doc: |
        Remove the records before a place, durably. ERANGE if that is past a partition's end, and
        ENXIO if there is no such partition. A place at or before the start removes nothing.
      do:
        request:
          attributes: [topic, partition, whence, value]
    - name: settings-get
      attribute-set: topic
      doc: Describe one topic that the caller may read or write, without counting its records.
      do:
        request:
          attributes: [name]
        reply:
          attributes: [name, partitions, size, retain-ms, flags, when-full, max-record, flush-ms,
                       stall-ms, uid, gid, mode, id, minor, segment-size, no-node, hold, rate,
                       burst, grant, follower, min-in-sync, lag-ms, tombstone-ms, creator,
                       compact-after-ms, compact-within-ms, annotation, transaction-ms]

mcast-groups:
  list:
    - name: events

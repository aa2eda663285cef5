-- What every script starts with. A shard is one sorted set whose scores are all 0, so its members are in
-- byte order. `member.rs` gives their layout.
local shard = KEYS[1]
local call, sub, byte, pack, unpack_from = redis.call, string.sub, string.byte, struct.pack, struct.unpack
local HEAD, TAKEN_OVER, FINISHER, COMPLETED = 110, 1, 2, 4
local ID, PHASE, OWNER, FINGERPRINT, EXPIRES, LEASE, FINISH = 2, 34, 35, 51, 83, 91, 99
local WORD = 4294967296

local waits, has_clock, now, latest = unpack_from('>BBi8i8', ARGV[1])
if has_clock == 0 then
    local time = call('TIME')
    now = time[1] * 1000000 + time[2]
end

local function id_in(member) return sub(member, ID, PHASE - 1) end
local function time_at(member, at) return sub(member, at, at + 7) end

-- Times are 8 bytes, and a Lua number holds only 53 bits, so they are compared in halves.
local function later(one, other)
    local high, low = unpack_from('>i4I4', one)
    local other_high, other_low = unpack_from('>i4I4', other)
    if high > other_high or (high == other_high and low > other_low) then return one end
    return other
end

local function record_of(id)
    local from = '[r' .. id
    return call('ZRANGE', shard, from, from .. '\255', 'BYLEX')[1]
end

-- The member by which a finisher, or else a purge, finds the record.
local function mark_of(record)
    local phase, due = byte(record, PHASE), time_at(record, EXPIRES)
    if phase ~= COMPLETED then
        if phase >= FINISHER then return 'f' .. id_in(record) end
        due = later(due, time_at(record, LEASE))
    end
    if byte(due) >= 128 then due = pack('>i8', 0) end
    return 'e' .. due .. id_in(record)
end

-- It adds before it removes, as a script that fails keeps its earlier writes.
local function replace(old, new)
    if old == new then return end
    local old_mark, mark = mark_of(old), mark_of(new)
    if old_mark == mark then
        call('ZADD', shard, '0', new)
        call('ZREM', shard, old)
    else
        call('ZADD', shard, '0', new, '0', mark)
        call('ZREM', shard, old, old_mark)
    end
end

-- Gives how many entries there were.
local function clear_journal(id)
    return call('ZREMRANGEBYLEX', shard, '[j' .. id, '(j' .. id .. '\1')
end

local function delete(record)
    call('ZREM', shard, record, mark_of(record))
    return clear_journal(id_in(record))
end

-- Adds the entries that `bytes` holds from `at` on, each a length and a member.
local function add_entries(bytes, at, replaces)
    while at <= #bytes do
        local entry
        entry, at = unpack_from('>I4c0', bytes, at)
        local numbered = sub(entry, 1, 38)
        local from, to = '[' .. numbered, '(' .. numbered .. '\1'
        if replaces then call('ZREMRANGEBYLEX', shard, from, to) end
        if call('ZLEXCOUNT', shard, from, to) == 0 then call('ZADD', shard, '0', entry) end
    end
end

-- Adds new records and their marks, each after its score. Gives an error, or else nothing.
-- The member `v` keeps a shard from ever being empty, so one that is missing is new or was evicted,
-- and only then is the policy read.
local function insert(...)
    if call('EXISTS', shard) == 0 then
        local memory = redis.pcall('INFO', 'memory')
        if type(memory) == 'string' and string.find(memory, 'maxmemory_policy:allkeys', 1, true) then
            return redis.error_reply('EVICTS this server may evict any key')
        end
        local added = redis.pcall('ZADD', shard, '0', 'v')
        if type(added) == 'table' then return added end
    end
    local added = redis.pcall('ZADD', shard, ...)
    if type(added) == 'table' then return added end
end

-- WAIT covers only what its own connection wrote. This write makes it cover all that the script has read.
local function finish(reply)
    if waits == 1 and call('ZREM', shard, 'v') == 1 then call('ZADD', shard, '0', 'v') end
    return reply
end

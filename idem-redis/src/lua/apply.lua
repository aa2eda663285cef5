-- Does what needs no decision, and reads the rest. After the bytes that its reply may hold, it takes
-- commands: a letter, and then the id and the owner where a record has them. No id may come twice.
-- It answers each with the record, '' if there is none, a code, or the size of a record that did not fit.
local WRITTEN, FULL = -1, -2
local CLAIM, COMPLETE, APPEND, RELEASE, READ = byte('cdaxr', 1, 5)
local NO_LEASE = string.rep('\0', 16)
-- Below this, a sum of two times is exact.
local EXACT = 2 ^ 52
local room = tonumber(ARGV[2])
if latest < now then latest = now end

local function after(moment, length, at)
    local high, low = unpack_from('>I4I4', length, at)
    low = low + moment % WORD
    high = high + math.floor(moment / WORD) + math.floor(low / WORD)
    if high >= WORD / 2 then return '\127\255\255\255\255\255\255\255' end
    return pack('>I4I4', high, low % WORD)
end

-- A claim is its record, with lengths of time in place of deadlines. Most in a batch have the same.
local last_lengths, deadlines, mark_start
local function claimed(command, id)
    local head, lengths = unpack_from('c81c16', command, ID)
    local is_like_the_last = lengths == last_lengths
    if not is_like_the_last then
        last_lengths, deadlines = lengths, after(latest, lengths, 1) .. after(now, lengths, 9)
    end
    local record = 'r' .. head .. deadlines .. sub(command, FINISH)
    if not is_like_the_last then mark_start = sub(mark_of(record), 1, 9) end
    return record, mark_start .. id
end

-- Gives nothing if the record's expiry or its mark would have to change.
local function completed(record, command)
    local head, phase, body = unpack_from('c33Bc56', record)
    local expires_at, lease_until = unpack_from('>i8i8', record, EXPIRES)
    local keep_for = unpack_from('>i8', command, FINGERPRINT)
    if phase >= FINISHER or keep_for >= EXACT or latest >= EXACT then return end
    if expires_at <= latest + keep_for or expires_at <= lease_until then return end
    return head .. string.char(COMPLETED) .. body .. NO_LEASE .. sub(record, FINISH + 8) .. sub(command, FINGERPRINT + 8)
end

local function is_running(record, command)
    if #record < HEAD then return false end
    local phase, owner = unpack_from('Bc16', record, PHASE)
    if phase >= COMPLETED or owner ~= sub(command, OWNER, FINGERPRINT - 1) then return false end
    local expires_at, lease_until = unpack_from('>i8i8', record, EXPIRES)
    return expires_at > now or lease_until > now or phase >= FINISHER
end

-- The whole batch shares one ZADD and one ZREM, as a call costs more than a member does.
local reply, new, replacing, replaced = { now }, {}, {}, {}
for i = 3, #ARGV do
    local command = ARGV[i]
    local action, id = unpack_from('Bc32', command)
    local record, answer = record_of(id), nil
    if not record then
        answer = ''
        if action == CLAIM then
            local at = #new
            local member, mark = claimed(command, id)
            new[at + 1], new[at + 2], new[at + 3], new[at + 4] = '0', member, '0', mark
            answer = WRITTEN
        end
    elseif action ~= CLAIM and action ~= READ and is_running(record, command) then
        if action == COMPLETE then
            local done, at = completed(record, command), #replaced + 1
            if done then
                replacing[2 * at - 1], replacing[2 * at], replaced[at] = '0', done, record
                answer = WRITTEN
            end
        elseif action == APPEND then
            add_entries(command, FINGERPRINT, false)
            answer = WRITTEN
        elseif action == RELEASE and byte(record, PHASE) % 2 ~= TAKEN_OVER then
            delete(record)
            answer = WRITTEN
        end
    end
    if not answer then
        answer = #record
        if #record <= room then answer, room = record, room - #record end
    end
    reply[i - 1] = answer
end

if #replaced > 0 then
    call('ZADD', shard, unpack(replacing))
    call('ZREM', shard, unpack(replaced))
end
-- Claims come in a call of their own, so all that is WRITTEN here is theirs.
local refusal = #new > 0 and insert(unpack(new))
if refusal then
    if sub(refusal.err, 1, 3) ~= 'OOM' then return refusal end
    for i = 2, #reply do
        if reply[i] == WRITTEN then reply[i] = FULL end
    end
end
return finish(reply)

-- Reads the records of the members in a range, up to a number and up to so many bytes.
-- It answers whether more may follow, and then with each record, the bytes cut from it, and its journal.
local from, to, limit, room = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local longest_response, with_journals = tonumber(ARGV[6]), ARGV[7] == '1'
local rows = {}
while #rows < limit and room > 0 do
    local member = call('ZRANGE', shard, from, to, 'BYLEX', 'LIMIT', '0', '1')[1]
    if not member then break end
    local id = id_in(member)
    from = '(' .. sub(member, 1, PHASE - 1) .. '\255'
    local record = sub(member, 1, 1) == 'r' and member or record_of(id)
    if record then
        room = room - #record
        local cut, journal = 0, {}
        if #record >= HEAD then
            local state = HEAD + math.max(unpack_from('>I4', record, HEAD - 3) - 1, 0)
            if #record - state > longest_response then record, cut = sub(record, 1, state), #record - state end
        end
        if with_journals then
            journal = call('ZRANGE', shard, '[j' .. id, '(j' .. id .. '\1', 'BYLEX')
            for _, entry in ipairs(journal) do room = room - #entry end
        end
        rows[#rows + 1] = { record, cut, journal }
    end
end
return { now, math.min(call('ZLEXCOUNT', shard, from, to), 1), rows }

-- Changes each record that is still as it was read, and answers 1 if it did. A change is four arguments:
--   the record as it was read, without its response, or only `r` and the id if it was absent
--   what takes its place, or '' to delete it
--   whether its entries `fill` gaps in the journal, `overwrite` others, or `replace` them all
--   those entries
local reply = { now }
for i = 2, #ARGV, 4 do
    local seen, new, mode = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    local id = id_in(seen)
    local old = record_of(id)
    local is_as_seen = #seen < HEAD and not old or #seen >= HEAD and old and sub(old, 1, #seen) == seen
    if is_as_seen and new == '' then
        delete(old)
    elseif is_as_seen then
        local refusal = old and replace(old, new) or not old and insert('0', new, '0', mark_of(new))
        if refusal then return refusal end
        if mode == 'replace' then clear_journal(id) end
        add_entries(ARGV[i + 3], 1, mode ~= 'fill')
    end
    reply[#reply + 1] = is_as_seen and 1 or 0
end
return finish(reply)

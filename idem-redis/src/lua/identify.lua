-- Gives the store's identity, or '' if there is no store. If it is given two identities, it creates a
-- missing store: with the first on a server that says that it is in no cluster, and otherwise with the second.
local identity = redis.call('GET', KEYS[1])
if not identity and #ARGV == 2 then
    local cluster = redis.pcall('INFO', 'cluster')
    local is_alone = type(cluster) == 'string' and string.find(cluster, 'cluster_enabled:0', 1, true)
    identity = is_alone and ARGV[1] or ARGV[2]
    redis.call('SET', KEYS[1], identity)
end
return identity or ''

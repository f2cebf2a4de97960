-- Has every build of a Bloom filter keep an item whose row is about to be committed,
-- or ends that. Reserve, then add, then commit. Works at maxmemory.
--
-- KEYS   filters' reservations
-- ARGV   ms for which to keep them, the same in every call, or 0 to end them;
--        then for each key a ticket: the item's hash, as for bloom_check, and 8 random bytes
-- Reply  1 for each key
-- Replay changes nothing but the time. A reservation that comes late costs a false positive.
-- shared: filter (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Reservations are a hash. A field is this version and a ticket; its value is its end.
local RESERVATION = '\1'
-- end of shared

local reply = {}
for i, key in ipairs(KEYS) do
  local field = RESERVATION .. ARGV[i + 1]
  if ARGV[1] == '0' then
    redis.call('HDEL', key, field)
  else
    redis.call('PERSIST', key)
    redis.call('HSET', key, field, string.format('%d', now + ARGV[1]))
    redis.call('PEXPIRE', key, ARGV[1])
  end
  reply[i] = 1
end
return reply

-- Lists a Bloom filter's reserved items, and removes those whose time is up. A builder
-- calls this after bloom_build_begin and before it reads the database.
--
-- KEYS   the filter's reservations
-- Reply  1 and the items' hashes, or 0 and 'newer'
-- Replay lists them again.
-- shared: filter (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Reservations are a hash. A field is this version and a ticket; its value is its end.
local RESERVATION = '\1'
-- end of shared

local all, hashes = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
  local field, ends = all[i], all[i + 1]
  if field:sub(1, 1) ~= RESERVATION then return {0, 'newer'} end
  if tonumber(ends) > now then
    hashes[#hashes + 1] = field:sub(2, 9)
  else
    redis.call('HDEL', KEYS[1], field)
  end
end
return {1, table.concat(hashes)}

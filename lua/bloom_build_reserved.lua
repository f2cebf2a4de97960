-- Lists some of a Bloom filter's reserved items, and removes those whose time is up. A builder
-- goes through all of them after bloom_build_begin and before it reads the database.
--
-- KEYS   the filter's reservations
-- ARGV   cursor: 0 at first
-- Reply  1, the next cursor ('0' at the end) and the items' hashes; or 0 and 'newer'
-- Replay lists them again.
-- shared: filter (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Reservations are a hash. A field is this version and a ticket; its value is its end.
local RESERVATION = '\1'
-- end of shared

local cursor, page = unpack(redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', '256'))
local hashes = {}
for i = 1, #page, 2 do
  local field, ends = page[i], page[i + 1]
  if field:sub(1, 1) ~= RESERVATION then return {0, 'newer'} end
  if tonumber(ends) > now then
    hashes[#hashes + 1] = field:sub(2, 9)
  else
    redis.call('HDEL', KEYS[1], field)
  end
end
return {1, cursor, table.concat(hashes)}

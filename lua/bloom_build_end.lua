-- Puts the finished successor in the filter's place.
--
-- KEYS   the filter, its successor
-- ARGV   builder, the number of items it read
-- Reply  1, then 1 if the filter is past its capacity, else 0;
--        or 0 if the successor is gone or another builder's
-- Replay finds the filter to be this builder's already.
-- shared: filter (placed by go generate; edit internal/luagen/shared)
-- A filter is a string: a 64-byte header, then blocks of 64 bytes. The header is
-- magic, version, state, probes, blocks, capacity, rate, count and builder.
local HEADER = '>c2Bc1BI4I5dI6c36'
local MAGIC = '\193B'
local VERSION = 1
local READY = 'R' -- state: complete

-- Returns the header, or nil and 'missing', 'damaged' or 'newer'.
local function read(key)
  local bytes = redis.pcall('GETRANGE', key, '0', '63')
  if bytes == '' then return nil, 'missing' end
  if bytes.err and not bytes.err:find('WRONGTYPE') then error(bytes) end
  if bytes.err or #bytes < 64 then return nil, 'damaged' end
  local magic, version, state, probes, blocks, capacity, rate, count, builder = struct.unpack(HEADER, bytes)
  if magic == MAGIC and version > VERSION then return nil, 'newer' end
  if magic ~= MAGIC or version ~= VERSION or probes == 0 or blocks == 0 then return nil, 'damaged' end
  if redis.call('STRLEN', key) ~= 64 + 64 * blocks then return nil, 'damaged' end
  return {state = state, probes = probes, blocks = blocks, capacity = capacity, rate = rate, count = count,
    builder = builder}
end

-- As read, for the successor that the given builder is making.
local function read_own(key, builder)
  local filter = read(key)
  return filter and filter.builder == builder and filter
end

-- Sets the state and the count. PERSIST or PEXPIRE must come first at maxmemory.
local function write(key, filter)
  redis.call('SETRANGE', key, '3', filter.state)
  redis.call('SETRANGE', key, '22', struct.pack('>I6', filter.count))
end
-- end of shared

local filter = read_own(KEYS[2], ARGV[1])
if filter then
  redis.call('RENAME', KEYS[2], KEYS[1])
  filter.state, filter.count = READY, filter.count + ARGV[2]
else
  filter = read_own(KEYS[1], ARGV[1])
  if not filter then return {0} end
end
redis.call('PERSIST', KEYS[1])
write(KEYS[1], filter)
return {1, filter.count > filter.capacity and 1 or 0}

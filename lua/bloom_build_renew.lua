-- Extends a builder's lease, or gives the build up.
--
-- KEYS   the successor
-- ARGV   builder, lease (ms, or 0 to give up)
-- Reply  1, or 0 if the successor is gone or another builder's
-- Replay extends it again, or finds it gone.
-- shared: filter (placed by go generate; edit internal/luagen/shared)
-- A filter is a string: a 64-byte header, then blocks of 64 bytes. The header is
-- magic, version, state, probes, blocks, capacity, rate, count and builder.
local HEADER = '>c2Bc1BI4I5dI6c36'
local MAGIC = '\193B'
local VERSION = 1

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
-- end of shared

if not read_own(KEYS[1], ARGV[1]) then return {0} end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {1}

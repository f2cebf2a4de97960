-- Describes a Bloom filter. Writes nothing.
--
-- KEYS   the filter
-- Reply  1, capacity, target rate, blocks, probes, the number of blocks sampled,
--        and the bits set in those; or 0 and 'missing', 'damaged' or 'newer'
-- shared: filter (placed by go generate; edit internal/luagen/shared)
-- A filter is a string: a 64-byte header, then blocks of 64 bytes. The header is
-- magic, version, state, probes, blocks, capacity, rate, count and builder.
local HEADER = '>c2Bc1BI4I5dI6c36'
local MAGIC = '\193B'
local VERSION = 1
local READY = 'R' -- state: complete
local REBUILDING = 'r' -- state: complete, and a successor may be under way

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

-- As read, for a filter that may be trusted.
local function read_ready(key)
  local filter, why = read(key)
  if filter and (filter.state == READY or filter.state == REBUILDING) then return filter end
  return nil, why or 'damaged'
end
-- end of shared

local SAMPLE = 16384 -- blocks; items spread evenly, so the first MiB speaks for the rest

local filter, why = read_ready(KEYS[1])
if not filter then return {0, why} end
local sampled = math.min(filter.blocks, SAMPLE)
return {1, filter.capacity, string.format('%.17g', filter.rate), filter.blocks, filter.probes, sampled,
  redis.call('BITCOUNT', KEYS[1], 64, 63 + 64 * sampled)}

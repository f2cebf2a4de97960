-- Merges a piece of the builder's bitmap into the successor, keeping the bits of
-- items added meanwhile.
--
-- KEYS   the successor, and two keys in its slot for scratch
-- ARGV   builder, offset (bytes from the start of the key), piece
-- Reply  1, or 0 if the successor is gone or another builder's
-- Replay sets the same bits.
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

local key, offset, piece = KEYS[1], tonumber(ARGV[2]), ARGV[3]
if not read_own(key, ARGV[1]) then return {0} end

local last = offset + #piece - 1
if redis.call('BITCOUNT', key, offset, last) > 0 then
  redis.call('SET', KEYS[2], redis.call('GETRANGE', key, offset, last))
  redis.call('SET', KEYS[3], piece)
  redis.call('BITOP', 'OR', KEYS[2], KEYS[2], KEYS[3])
  piece = redis.call('GET', KEYS[2])
  redis.call('DEL', KEYS[2], KEYS[3])
end
redis.call('SETRANGE', key, offset, piece)
return {1}

-- Asks a Bloom filter about items. Writes nothing.
--
-- KEYS   filters
-- ARGV   for each key, the items' hashes: XXH3-64, 8 bytes each, big-endian
-- Reply  for each key: 1 and one character per item, '1' maybe or '0' absent;
--        or 0 and 'missing', 'damaged' or 'newer', when nothing can be said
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

-- Returns the byte offset of the block of the hash at the given position, and the seed of its probes.
local function locate(filter, hashes, position)
  local high, low = struct.unpack('>I4I4', hashes, position)
  local rest = high % 16
  local scaled = (high - rest) / 16 * filter.blocks
  return 64 + (scaled - scaled % 2 ^ 28) / 2 ^ 22, rest * 2 ^ 32 + low
end

-- Returns the next seed, and its bit within the block.
local function probe(seed)
  seed = (seed * 69069 + 1) % 2 ^ 36
  return seed, (seed - seed % 2 ^ 27) / 2 ^ 27
end
-- end of shared

local BITS = {[0] = 128, 64, 32, 16, 8, 4, 2, 1}
local call, format, byte = redis.call, string.format, string.byte

local function check(key, filter, hashes, position)
  local offset, seed = locate(filter, hashes, position)
  local block = call('GETRANGE', key, format('%d', offset), format('%d', offset + 63))
  for _ = 1, filter.probes do
    local at
    seed, at = probe(seed)
    local within = at % 8
    local value = BITS[within]
    if byte(block, (at - within) / 8 + 1) % (value + value) < value then return '0' end
  end
  return '1'
end

local reply, filter, why = {}
for i, key in ipairs(KEYS) do
  if key ~= KEYS[i - 1] then filter, why = read_ready(key) end
  local hashes = ARGV[i]
  if not filter then
    reply[2 * i - 1], reply[2 * i] = 0, why
  elseif #hashes == 8 then
    reply[2 * i - 1], reply[2 * i] = 1, check(key, filter, hashes, 1)
  else
    local answers = {}
    for item = 1, #hashes / 8 do answers[item] = check(key, filter, hashes, 8 * item - 7) end
    reply[2 * i - 1], reply[2 * i] = 1, table.concat(answers)
  end
end
return reply

-- A filter is a string: a 64-byte header, then blocks of 64 bytes. The header is
-- magic, version, state, probes, blocks, capacity, rate, count and builder.
local HEADER = '>c2Bc1BI4I5dI6c36'
local MAGIC = '\193B'
local VERSION = 1
local READY = 'R' -- state: complete
local REBUILDING = 'r' -- state: complete, and a successor may be under way
local BUILDING = 'B' -- state: a successor

-- Reservations are a hash. A field is this version and a ticket; its value is its end.
local RESERVATION = '\1'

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

-- As read, for the successor that the given builder is making.
local function read_own(key, builder)
  local filter = read(key)
  return filter and filter.builder == builder and filter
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

-- Sets the state and the count. PERSIST or PEXPIRE must come first at maxmemory.
local function write(key, filter)
  redis.call('SETRANGE', key, '3', filter.state)
  redis.call('SETRANGE', key, '22', struct.pack('>I6', filter.count))
end

-- Sets the items' bits, counts those that were new, and returns 1 if that took
-- the filter past its capacity.
local function add(key, filter, hashes)
  local before = filter.count
  for position = 1, #hashes, 8 do
    local offset, seed = locate(filter, hashes, position)
    local known, at = 1
    for _ = 1, filter.probes do
      seed, at = probe(seed)
      known = known * redis.call('SETBIT', key, string.format('%d', offset * 8 + at), '1')
    end
    filter.count = filter.count + 1 - known
  end
  return before <= filter.capacity and filter.count > filter.capacity and 1 or 0
end

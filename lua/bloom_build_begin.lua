-- Starts a Bloom filter's successor, which is also the builder's lease. Begin to
-- read the database only after this. Allocating takes time in proportion to the size.
--
-- KEYS   the filter, its successor
-- ARGV   builder (a uuid, 36 characters), lease (ms), blocks, probes, capacity, rate,
--        and 1 to keep a filter that is good enough, else 0
-- Reply  1 STARTED, 2 BUSY (another builder is at work), 3 KEPT, or 0 and 'newer'
-- Replay finds its own successor and is STARTED again.
-- shared: filter (placed by go generate; edit internal/luagen/shared)
-- A filter is a string: a 64-byte header, then blocks of 64 bytes. The header is
-- magic, version, state, probes, blocks, capacity, rate, count and builder.
local HEADER = '>c2Bc1BI4I5dI6c36'
local MAGIC = '\193B'
local VERSION = 1
local READY = 'R' -- state: complete
local REBUILDING = 'r' -- state: complete, and a successor may be under way
local BUILDING = 'B' -- state: a successor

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

-- Sets the state and the count. PERSIST or PEXPIRE must come first at maxmemory.
local function write(key, filter)
  redis.call('SETRANGE', key, '3', filter.state)
  redis.call('SETRANGE', key, '22', struct.pack('>I6', filter.count))
end
-- end of shared

local STARTED, BUSY, KEPT = 1, 2, 3
local builder, capacity, rate = ARGV[1], tonumber(ARGV[5]), tonumber(ARGV[6])

local filter, why = read_ready(KEYS[1])
if why == 'newer' then return {0, why} end
if ARGV[7] == '1' and filter and filter.capacity >= capacity and filter.rate <= rate then return {KEPT} end
if not read_own(KEYS[2], builder) then
  if redis.call('PTTL', KEYS[2]) >= 0 then return {BUSY} end
  if redis.call('EXISTS', KEYS[2]) == 1 then redis.call('DEL', KEYS[2]) end
  redis.call('SETRANGE', KEYS[2], 63 + 64 * ARGV[3], '\0') -- on a new key, this allocates no spare room
  redis.call('SETRANGE', KEYS[2], '0',
    struct.pack(HEADER, MAGIC, VERSION, BUILDING, ARGV[4], ARGV[3], capacity, rate, 0, builder))
end
redis.call('PEXPIRE', KEYS[2], ARGV[2])
if filter then
  filter.state = REBUILDING
  write(KEYS[1], filter)
end
return {STARTED}

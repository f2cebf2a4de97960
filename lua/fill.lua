-- Stores a value with a jittered TTL, if the lease that it was loaded or written under still stands.
--
-- KEYS   entries
-- ARGV   wake channel, stale (ms to keep a value past its TTL),
--        kind   V a value, T a value whose TTL does not slide, N not found; with a + after
--               V or T, each value begins with 32 bytes of room for the header, which spares Lua a copy
--        ttl    ms, or 0 for ever
--        then for each key:
--        token  of the lease
--        cut    millionths to take off the TTL; choose it at random
--        value
-- Reply  for each key: 1 STORED, 0 REFUSED (the lease is gone), or 2 DROPPED (the
--        lease stood and has ended, but another write or a hold-off forbids storing)
-- Replay finds the lease gone and changes nothing; it is STORED if the value is still there.
-- shared: entry (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- An entry is a string: a 32-byte header, then the value. The header is magic,
-- version, kind, written, fresh_until, lease, marks, lease_until and token.
local HEADER = '>c2Bc1I6I6c1BI6c8'
local MAGIC = '\193R'
local VERSION = 1
local NOT_FOUND = 'N' -- kind: the row does not exist
local FREE = '-' -- lease: none
local LOADING = 'L' -- lease: a reader is loading
local NEVER = 2 ^ 48 - 1

-- Shortens a TTL by the given millionths of it. At least 1 ms remains.
local function jittered(ttl, cut)
  return ttl - math.floor(ttl * (cut / 1000000))
end

-- Replaces the entry with a value. A ttl of 0 means for ever.
local function store(key, token, kind, ttl, cut, stale, value)
  local life = jittered(ttl, cut)
  local header = struct.pack(HEADER, MAGIC, VERSION, kind, now, ttl > 0 and now + life or NEVER, FREE, 0, 0, token)
  local roomy = #kind == 2
  if not roomy then value = header .. value end
  if ttl == 0 then
    redis.call('SET', key, value)
  else
    redis.call('SET', key, value, 'PX', string.format('%d', kind == NOT_FOUND and life or life + stale))
  end
  if roomy then redis.call('SETRANGE', key, '0', header) end
end
-- end of shared

local REFUSED, STORED, DROPPED = 0, 1, 2
local stale, new_kind, ttl = tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

-- Loads that nobody waits for come first, since they need nothing of what follows.
local reply, others = {}, false
for i, key in ipairs(KEYS) do
  local token = ARGV[3 * i + 2]
  local tail = redis.pcall('GETRANGE', key, '16', '31') -- lease, marks, lease_until and token
  reply[i] = not tail.err and tail:sub(1, 1) == LOADING and tail:byte(2) == 0 and tail:sub(9) == token and STORED
  if reply[i] then store(key, token, new_kind, ttl, ARGV[3 * i + 3], stale, ARGV[3 * i + 4]) end
  others = others or not reply[i]
end
if not others then return reply end

-- shared: entry (placed by go generate; edit internal/luagen/shared)
local EMPTY = '-' -- kind: no value; fresh_until is the end of a hold-off
local OVERTAKEN = 'O' -- lease: as WRITING, but its result must not be stored
local FAILED = 'F' -- lease: none; the token names the process whose load failed
local NOBODY = '--------'

local function blank(unreadable)
  return {kind = EMPTY, written = 0, fresh_until = 0, lease = FREE, failures = 0, lease_until = 0, token = NOBODY,
    unreadable = unreadable}
end

-- Returns the header. Anything that is not an entry of this version reads as
-- blank, with unreadable set to 'missing', 'foreign' or 'newer'.
local function read(key)
  local bytes = redis.pcall('GETRANGE', key, '0', '31')
  if bytes == '' then return blank('missing') end
  if bytes.err and not bytes.err:find('WRONGTYPE') then error(bytes) end
  if bytes.err or #bytes < 32 then return blank('foreign') end
  local magic, version, kind, written, fresh_until, lease, marks, lease_until, token = struct.unpack(HEADER, bytes)
  if magic == MAGIC and version > VERSION then return blank('newer') end
  if magic ~= MAGIC or version ~= VERSION then return blank('foreign') end
  return {kind = kind, written = written, fresh_until = fresh_until, lease = lease, lease_until = lease_until,
    token = token, waited = marks % 2 == 1, failures = math.floor(marks / 2)}
end

-- Writes the header, and keeps the key for as long as its lease or hold-off
-- lasts. The first write frees memory or needs none, so this works at maxmemory.
local function write(key, entry)
  local header = struct.pack(HEADER, MAGIC, VERSION, entry.kind, entry.written, entry.fresh_until, entry.lease,
    entry.failures * 2 + (entry.waited and 1 or 0), entry.lease_until, entry.token)
  if entry.kind == EMPTY then
    local left = math.max(entry.fresh_until, entry.lease_until) - now
    -- Nothing follows the DEL: while its slot migrates, a deleted key cannot be written. A missing
    -- key is written first, because WAIT vouches for earlier deletions only after a change.
    if left > 0 or entry.unreadable == 'missing' then
      redis.call('PERSIST', key)
      redis.call('SET', key, header, 'PX', math.max(left, 1))
    end
    if left <= 0 then redis.call('DEL', key) end
    return
  end
  local left = redis.call('PTTL', key)
  if left < 0 then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, math.max(left, entry.lease_until - now, 1))
  end
  redis.call('SETRANGE', key, '0', header)
end

local function holds(entry, token)
  return entry.token == token and entry.lease ~= FREE and entry.lease ~= FAILED
end

local function held_off(entry)
  return entry.kind == EMPTY and entry.fresh_until > now
end

local function free(entry)
  entry.lease, entry.lease_until, entry.token, entry.failures, entry.waited = FREE, 0, NOBODY, 0, false
end

-- Reports whether the entry was stored under this token, as after a lost reply.
local function stored_by(entry, token)
  return entry.token == token and entry.lease == FREE
end

-- Returns 1, or 0 if the ACL forbids publishing.
local function publish(channel, key)
  return type(redis.pcall('PUBLISH', channel, key)) == 'number' and 1 or 0
end
-- end of shared

local function fill(key, token, cut, value)
  local entry = read(key)
  if not holds(entry, token) then return stored_by(entry, token) and STORED or REFUSED end
  local status, waited = STORED, entry.waited
  if entry.lease == OVERTAKEN or held_off(entry) then
    status = DROPPED
    free(entry)
    write(key, entry)
  else
    store(key, token, new_kind, ttl, cut, stale, value)
  end
  if waited then publish(ARGV[1], key) end
  return status
end

for i, key in ipairs(KEYS) do
  reply[i] = reply[i] or fill(key, unpack(ARGV, 3 * i + 2, 3 * i + 4))
end
return reply

-- An entry is a string: a 32-byte header, then the value. The header is magic,
-- version, kind, written, fresh_until, lease, marks, lease_until and token.
local HEADER = '>c2Bc1I6I6c1BI6c8'
local MAGIC = '\193R'
local VERSION = 1
local EMPTY = '-' -- kind: no value; fresh_until is the end of a hold-off
local VALUE = 'V' -- kind: a value that may slide
local NOT_FOUND = 'N' -- kind: the row does not exist
local FREE = '-' -- lease: none
local LOADING = 'L' -- lease: a reader is loading
local WRITING = 'W' -- lease: a writer is changing the row
local OVERTAKEN = 'O' -- lease: as WRITING, but its result must not be stored
local FAILED = 'F' -- lease: none; the token names the process whose load failed
local NOBODY = '--------'
local NEVER = 2 ^ 48 - 1
local ROUND = 3 -- so many failed loads, each by another process than the last, end a wait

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

-- Reports, more cheaply than read, that the key has no lease, waiter or hold-off.
local function idle(key)
  local bytes = redis.pcall('GETRANGE', key, '3', '16')
  return bytes == '' or not bytes.err and bytes:sub(1, 1) ~= EMPTY and bytes:sub(14) == FREE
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

local function being_written(entry)
  return (entry.lease == WRITING or entry.lease == OVERTAKEN) and entry.lease_until > now
end

local function held_off(entry)
  return entry.kind == EMPTY and entry.fresh_until > now
end

local function free(entry)
  entry.lease, entry.lease_until, entry.token, entry.failures, entry.waited = FREE, 0, NOBODY, 0, false
end

local function drop_value(entry)
  if entry.kind ~= EMPTY then entry.kind, entry.written, entry.fresh_until = EMPTY, 0, 0 end
end

-- Drops the value and any load in progress, and stores nothing until the given
-- time. A writer keeps its turn, so that readers still do not fill, but its
-- result will not be stored.
local function revoke(key, entry, held_until)
  drop_value(entry)
  entry.fresh_until = math.max(entry.fresh_until, held_until)
  if being_written(entry) then entry.lease = OVERTAKEN else free(entry) end
  write(key, entry)
end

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

-- Reports whether the entry was stored under this token, as after a lost reply.
local function stored_by(entry, token)
  return entry.token == token and entry.lease == FREE
end

-- Returns 1, or 0 if the ACL forbids publishing.
local function publish(channel, key)
  return type(redis.pcall('PUBLISH', channel, key)) == 'number' and 1 or 0
end

-- Returns a fresh cache entry, or takes the lease to load it.
--
-- KEYS   entries
-- ARGV   lease (ms), process (8 bytes),
--        replace  `written` of an entry to treat as expired, or 0
--        round    what WAIT last answered, or -1
--        then for each key a token: 8 random bytes that identify this load
-- Reply  for each key, a status and a detail:
--        1 HIT      the whole entry
--        2 LOCKED   1 if a foreign value was replaced; load, then fill or abandon
--        3 WAIT     the round; another process is loading, and will publish the key
--        4 WRITING  a writer has the key; wait, or read the database without filling
--        5 HELD_OFF read the database without filling
--        6 GAVE_UP  the loads that the caller waited for have failed
--        7 NEWER    a later version wrote the entry; leave it alone
-- Replay finds its own token and is LOCKED again. Because a request that was
-- given up on may still arrive, do not fill with a token that was sent twice.
-- shared: entry (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- An entry is a string: a 32-byte header, then the value. The header is magic,
-- version, kind, written, fresh_until, lease, marks, lease_until and token.
local HEADER = '>c2Bc1I6I6c1BI6c8'
local MAGIC = '\193R'
local VERSION = 1
local EMPTY = '-' -- kind: no value; fresh_until is the end of a hold-off
local LOADING = 'L' -- lease: a reader is loading
local NOBODY = '--------'
-- end of shared

local HIT, LOCKED, WAIT, BEING_WRITTEN, HELD_OFF, GAVE_UP, NEWER = 1, 2, 3, 4, 5, 6, 7
local ends, caller, replace, round = now + ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local lease_prefix = struct.pack(HEADER, MAGIC, VERSION, EMPTY, 0, 0, LOADING, 0, ends, NOBODY):sub(1, 24)

-- Missing entries come first, since they need nothing of what follows.
local reply, present = {}, false
for i, key in ipairs(KEYS) do
  local created = redis.pcall('SET', key, lease_prefix .. ARGV[i + 4], 'NX', 'PX', ARGV[1])
  reply[2 * i - 1], reply[2 * i] = created and created.ok and LOCKED or false, 0
  present = present or not reply[2 * i - 1]
end
if not present then return reply end

-- shared: entry (placed by go generate; edit internal/luagen/shared)
local FREE = '-' -- lease: none
local WRITING = 'W' -- lease: a writer is changing the row
local OVERTAKEN = 'O' -- lease: as WRITING, but its result must not be stored
local FAILED = 'F' -- lease: none; the token names the process whose load failed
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

local function being_written(entry)
  return (entry.lease == WRITING or entry.lease == OVERTAKEN) and entry.lease_until > now
end

local function held_off(entry)
  return entry.kind == EMPTY and entry.fresh_until > now
end
-- end of shared

local function wait(key, entry, status)
  if not entry.waited then
    entry.waited = true
    write(key, entry)
  end
  return status, math.floor(entry.failures / ROUND)
end

local function get_or_lock(key, token)
  local entry = read(key)
  if entry.unreadable == 'newer' then return NEWER, 0 end
  if entry.unreadable then
    redis.call('SET', key, lease_prefix .. token, 'PX', ARGV[1])
    return LOCKED, 1
  end
  if entry.kind ~= EMPTY and entry.fresh_until > now and entry.written ~= tonumber(replace) then
    return HIT, redis.call('GET', key)
  end
  if held_off(entry) then return HELD_OFF, 0 end
  if being_written(entry) then return wait(key, entry, BEING_WRITTEN) end
  if round ~= '-1' and math.floor(entry.failures / ROUND) > tonumber(round) then return GAVE_UP, 0 end

  local live = entry.lease_until > now
  if live and entry.lease == LOADING and entry.token ~= token then return wait(key, entry, WAIT) end
  if not live then
    entry.failures = 0
  elseif entry.lease == FAILED and entry.token == caller then
    -- A process whose database link is broken lets the others try, and counts only once.
    if entry.waited then return wait(key, entry, WAIT) end
    entry.failures = math.max(entry.failures - 1, 0)
  end
  entry.lease, entry.lease_until, entry.token, entry.waited = LOADING, ends, token, false
  write(key, entry)
  return LOCKED, 0
end

for i, key in ipairs(KEYS) do
  if not reply[2 * i - 1] then reply[2 * i - 1], reply[2 * i] = get_or_lock(key, ARGV[i + 4]) end
end
return reply

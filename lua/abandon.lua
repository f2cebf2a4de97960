-- Ends a lease without storing anything, and wakes whoever waits for it.
--
-- KEYS   entries
-- ARGV   wake channel, then for each key:
--        token   of the lease
--        failed  the process (8 bytes) if its load failed, or ''
-- Reply  for each key: 1 if the lease stood, else 0
-- Replay finds the lease gone and changes nothing.
-- shared: entry (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- An entry is a string: a 32-byte header, then the value. The header is magic,
-- version, kind, written, fresh_until, lease, marks, lease_until and token.
local HEADER = '>c2Bc1I6I6c1BI6c8'
local MAGIC = '\193R'
local VERSION = 1
local EMPTY = '-' -- kind: no value; fresh_until is the end of a hold-off
local FREE = '-' -- lease: none
local FAILED = 'F' -- lease: none; the token names the process whose load failed
local NOBODY = '--------'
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

local function holds(entry, token)
  return entry.token == token and entry.lease ~= FREE and entry.lease ~= FAILED
end

local function free(entry)
  entry.lease, entry.lease_until, entry.token, entry.failures, entry.waited = FREE, 0, NOBODY, 0, false
end

-- Returns 1, or 0 if the ACL forbids publishing.
local function publish(channel, key)
  return type(redis.pcall('PUBLISH', channel, key)) == 'number' and 1 or 0
end
-- end of shared

local FAILURE_MS = 500 -- how long a failure is remembered

local function abandon(key, token, failed)
  local entry = read(key)
  if not holds(entry, token) then return 0 end
  local waited = entry.waited
  if failed == '' then
    free(entry)
  else
    entry.lease, entry.lease_until, entry.token = FAILED, now + FAILURE_MS, failed
    entry.failures = entry.failures % (40 * ROUND) + 1
    entry.waited = waited and entry.failures % ROUND ~= 0 -- at the end of a round they all leave
  end
  write(key, entry)
  if waited then publish(ARGV[1], key) end
  return 1
end

local reply = {}
for i, key in ipairs(KEYS) do
  reply[i] = abandon(key, ARGV[2 * i], ARGV[2 * i + 1])
end
return reply

-- Gives a fresh value a new jittered TTL, up to a maximum age. The value itself is not touched.
--
-- KEYS   entries
-- ARGV   ttl (ms), maximum age (ms), stale (ms), then for each key the cut, as for fill
-- Reply  for each key: 1 if it now lasts longer, else 0
-- Replay slides again, within the same maximum.
-- shared: entry (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- An entry is a string: a 32-byte header, then the value. The header is magic,
-- version, kind, written, fresh_until, lease, marks, lease_until and token.
local HEADER = '>c2Bc1I6I6c1BI6c8'
local MAGIC = '\193R'
local VERSION = 1
local EMPTY = '-' -- kind: no value; fresh_until is the end of a hold-off
local VALUE = 'V' -- kind: a value that may slide
local FREE = '-' -- lease: none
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

-- Shortens a TTL by the given millionths of it. At least 1 ms remains.
local function jittered(ttl, cut)
  return ttl - math.floor(ttl * (cut / 1000000))
end
-- end of shared

local reply = {}
for i, key in ipairs(KEYS) do
  local entry = read(key)
  local ends = math.min(now + jittered(ARGV[1], ARGV[i + 3]), entry.written + ARGV[2])
  reply[i] = 0
  if entry.kind == VALUE and entry.fresh_until > now and ends > entry.fresh_until then
    entry.fresh_until = ends
    redis.call('PEXPIRE', key, ends - now + ARGV[3])
    write(key, entry)
    reply[i] = 1
  end
end
return reply

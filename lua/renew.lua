-- Extends a hold. Works at maxmemory.
--
-- KEYS   locks
-- ARGV   for each key: id, fence, ttl (ms)
-- Reply  for each key: 1 if that very grant still stands, else 0
-- Replay extends it again.
-- shared: lock (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- A lock that nobody else has asked for is a hash with only '#state': this
-- version and form, the fence, the deadline, and then its exclusive holder's id.
local SOLE = '\1s'
local GRANT = '>I7I6'

-- Otherwise '#state' is version and form, serial, expires, the number of waiters,
-- the newest holder, and the first and last waiter. Each holder and waiter is a
-- record under its id, linked to its neighbours, so that no step depends on how
-- many there are. '#<inbox>' tells until when a process with waiters is known to live.
local STATE = '>c2I7I6I4sss'
local RECORD = '>BI7I6I2ssss' -- held, number, time, segment, mode, prev, next, inbox
local PROCESS = '>I6I4s' -- alive_until, waiters, stamp
local FULL = '\1f'
local EXCLUSIVE = 'x'
local SHARED = 's'

local function decode(id, bytes)
  if not bytes then return false end
  local held, number, ms, segment, mode, prev, next, inbox = struct.unpack(RECORD, bytes)
  -- A holder has a fence and a deadline; a waiter its arrival number and the TTL it asked for.
  return {id = id, held = held == 1, number = number, time = ms, segment = segment, mode = mode,
    prev = prev, next = next, inbox = inbox}
end

-- Reads a lock, and the record with the given id. Changes stay in memory until save.
local function open(key, id)
  local fields = redis.call('HMGET', key, '#state', '#done', id)
  local lock = {key = key, stored = fields[1], done_until = tonumber(fields[2]) or 0, serial = 0, expires = 0,
    waiters = 0, holder = '', first = '', last = '',
    records = {[''] = false, [id] = false}, processes = {}, changed = {}, fields = {}}
  local form = lock.stored and lock.stored:sub(1, 2)
  if form == SOLE then
    lock.serial, lock.expires = struct.unpack(GRANT, lock.stored, 3)
    lock.holder = lock.stored:sub(16)
    lock.changed[lock.holder], lock.records[lock.holder] = true, {id = lock.holder, held = true, number = lock.serial,
      time = lock.expires, segment = 0, mode = EXCLUSIVE, prev = '', next = '', inbox = ''}
  elseif form then
    if form ~= FULL then error('the lock was written by a newer version of redislua', 0) end
    lock.serial, lock.expires, lock.waiters, lock.holder, lock.first, lock.last =
      select(2, struct.unpack(STATE, lock.stored))
    lock.records[id] = decode(id, fields[3])
  end
  return lock, lock.records[id]
end

local function get(lock, id)
  if lock.records[id] == nil then lock.records[id] = decode(id, redis.call('HGET', lock.key, id)) end
  return lock.records[id]
end

local function edit(lock, id)
  local record = get(lock, id)
  if record then lock.changed[id] = true end
  return record
end

local function process(lock, inbox)
  if not lock.processes[inbox] then
    local bytes = lock.stored and redis.call('HGET', lock.key, '#' .. inbox)
    local alive_until, waiters, stamp = 0, 0, ''
    if bytes then alive_until, waiters, stamp = struct.unpack(PROCESS, bytes) end
    lock.processes[inbox] = {alive_until = alive_until, waiters = waiters, stamp = stamp}
  end
  return lock.processes[inbox]
end

-- '#segments' holds one 6-byte deadline for each segment, from 0 up.
local function segments(lock, count)
  lock.segments = lock.segments or redis.call('HGET', lock.key, '#segments') or ''
  if #lock.segments < count * 6 then lock.segments = lock.segments .. string.rep('\0', count * 6 - #lock.segments) end
  return lock.segments
end

local function segmented(record)
  return record.mode ~= EXCLUSIVE and record.mode ~= SHARED
end

local function set_deadline(lock, holder, deadline)
  holder.time, lock.changed[holder.id] = deadline, true
  lock.expires = math.max(lock.expires, deadline)
  if segmented(holder) then
    local all, at = segments(lock, holder.segment + 1), holder.segment * 6
    lock.segments = all:sub(1, at) .. struct.pack('>I6', deadline) .. all:sub(at + 7)
    lock.fields['#segments'] = lock.segments
  end
end

local function holding(record)
  return record and record.held and record.time > now
end

local function remove(lock, record)
  local before, after = edit(lock, record.prev), edit(lock, record.next)
  if before then before.next = record.next else lock[record.held and 'holder' or 'first'] = record.next end
  if after then after.prev = record.prev elseif not record.held then lock.last = record.prev end
  if not record.held then
    local owner = process(lock, record.inbox)
    lock.waiters, owner.waiters = lock.waiters - 1, owner.waiters - 1
  elseif holding(record) then -- an expired holder's segment may be someone else's by now
    set_deadline(lock, record, 0)
  end
  lock.records[record.id], lock.changed[record.id] = false, true
end

-- Drops the next holder if it has expired. Those at the front are dropped by
-- advance; this keeps a lock that is never free from collecting the others.
local function sweep(lock, holder)
  local after = get(lock, holder.next)
  if after and not holding(after) then remove(lock, after) end
end

-- Writes the changes. On a stored lock the first write needs no memory, so
-- this works at maxmemory. It always writes, so that WAIT covers a replay.
local function save(lock)
  local key, fields = lock.key, lock.fields
  if lock.holder == '' and lock.first == '' then
    if lock.done_until <= now then return redis.call('DEL', key) end
    lock.expires = 0
  end
  for id in pairs(lock.changed) do
    local r = lock.records[id]
    fields[id] = r and struct.pack(RECORD, r.held and 1 or 0, r.number, r.time, r.segment, r.mode, r.prev, r.next,
      r.inbox)
  end
  for inbox, p in pairs(lock.processes) do
    fields['#' .. inbox] = p.waiters > 0 and struct.pack(PROCESS, p.alive_until, p.waiters, p.stamp)
  end
  local gone = {}
  local kept = {'#state',
    struct.pack(STATE, FULL, lock.serial, lock.expires, lock.waiters, lock.holder, lock.first, lock.last)}
  for field, bytes in pairs(fields) do
    if bytes then kept[#kept + 1], kept[#kept + 2] = field, bytes else gone[#gone + 1] = field end
  end

  local left = math.max(lock.expires - now, lock.done_until - now, 1)
  if lock.stored then redis.call('PEXPIRE', key, left) end
  redis.call('HSET', key, unpack(kept))
  if not lock.stored then redis.call('PEXPIRE', key, left) end
  if lock.stored and #gone > 0 then redis.call('HDEL', key, unpack(gone)) end
  for _, message in ipairs(lock.messages or {}) do redis.pcall('PUBLISH', message[1], message[2]) end
end
-- end of shared

local reply = {}
for i, key in ipairs(KEYS) do
  local lock, record = open(key, ARGV[3 * i - 2])
  reply[i] = 0
  if holding(record) and record.number == tonumber(ARGV[3 * i - 1]) then
    set_deadline(lock, record, math.max(record.time, now + ARGV[3 * i]))
    sweep(lock, record)
    save(lock)
    reply[i] = 1
  end
end
return reply

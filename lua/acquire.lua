-- Takes a lock, or a place in its queue. A waiter repeats the call to poll, and
-- at least one waiter of each process must do so every 1000 ms, or all count as dead.
--
-- KEYS   locks
-- ARGV   inbox (the process's channel), ttl (ms),
--        mode   x exclusive, s shared, or segments: their number and those to skip, as '8,2,5'
--        stamp  '' to give up at once if the lock is taken; else the caller's own
--               time, which comes back in the message '<id> <fence> <segment> <stamp>'
--               that tells of a grant lasting 1000 ms from then. The message
--               '<id>' asks the waiter to poll.
--        then for each key an id: a uuid for this hold
-- Reply  for each key, a status and two details:
--        1 HELD    fence, segment; the hold lasts ttl
--        2 QUEUED  arrival number, ms after which polling may find a change
--        3 BUSY    1 if there were too many dead parties to drop in one call: ask again
--        4 DONE    a success is remembered; see unlock
-- Replay finds its own id, and keeps its hold or its place.
-- shared: lock (placed by go generate; edit internal/luagen/shared)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local now_us = time[1] * 1000000 + time[2]

-- A lock that nobody else has asked for is a hash with only '#state': this
-- version and form, the fence, the deadline, and then its exclusive holder's id.
local SOLE = '\1s'
local GRANT = '>I7I6'
local EXCLUSIVE = 'x'
-- end of shared

local HELD, QUEUED, BUSY, DONE = 1, 2, 3, 4

-- Free locks come first, since they need nothing of what follows.
local reply, taken = {}, false
local grant_prefix = SOLE .. struct.pack(GRANT, now_us, now + ARGV[2])
for i, key in ipairs(KEYS) do
  local free = ARGV[3] == EXCLUSIVE and redis.pcall('HSETNX', key, '#state', grant_prefix .. ARGV[i + 4]) == 1
  if free then redis.call('PEXPIRE', key, ARGV[2]) else taken = true end
  reply[3 * i - 2], reply[3 * i - 1], reply[3 * i] = free and HELD, now_us, 0
end
if not taken then return reply end

-- shared: lock (placed by go generate; edit internal/luagen/shared)
-- Otherwise '#state' is version and form, serial, expires, the number of waiters,
-- the newest holder, and the first and last waiter. Each holder and waiter is a
-- record under its id, linked to its neighbours, so that no step depends on how
-- many there are. '#<inbox>' tells until when a process with waiters is known to live.
local STATE = '>c2I7I6I4sss'
local RECORD = '>BI7I6I2ssss' -- held, number, time, segment, mode, prev, next, inbox
local PROCESS = '>I6I4s' -- alive_until, waiters, stamp
local FULL = '\1f'
local SHARED = 's'
local ALIVE_MS = 1000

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

-- The serial follows the clock, so it keeps rising after the key is gone.
local function next_number(lock)
  lock.serial = math.max(lock.serial + 1, now_us)
  return lock.serial
end

local function enqueue(lock, id, mode, ttl, inbox)
  local before, owner = edit(lock, lock.last), process(lock, inbox)
  local record = {id = id, held = false, number = next_number(lock), time = ttl, segment = 0, mode = mode,
    prev = lock.last, next = '', inbox = inbox}
  if before then before.next = id else lock.first = id end
  lock.last, lock.waiters, owner.waiters = id, lock.waiters + 1, owner.waiters + 1
  lock.records[id], lock.changed[id] = record, true
  return record
end

local function grant(lock, waiter, segment, deadline)
  remove(lock, waiter)
  local after = edit(lock, lock.holder)
  local holder = {id = waiter.id, held = true, number = next_number(lock), segment = segment,
    mode = segmented(waiter) and 'g' or waiter.mode, prev = '', next = lock.holder, inbox = ''}
  if after then after.prev = holder.id else lock.expires = now + (lock.waiters > 0 and ALIVE_MS or 0) end
  lock.holder, lock.records[holder.id] = holder.id, holder
  set_deadline(lock, holder, deadline)
  return holder
end

-- A segmented waiter's mode is the number of segments, then those to skip: '8,2,5'.
local function free_segment(lock, mode)
  local count, skip = tonumber(mode:match('^%d+')), {}
  for segment in mode:gmatch(',(%d+)') do skip[tonumber(segment)] = true end
  local all = segments(lock, count)
  for i = lock.serial, lock.serial + count - 1 do
    if struct.unpack('>I6', all, i % count * 6 + 1) <= now and not skip[i % count] then return i % count end
  end
end

local function compatible(holder, waiter)
  return not holder or holder.mode == SHARED and waiter.mode == SHARED or segmented(holder) and segmented(waiter)
end

local budget = 100 -- steps that one invocation may take besides two for each key

-- Drops expired holders and dead waiters from the front and hands the lock to
-- those whose turn it is, telling each but the caller. Until it is claimed or
-- renewed, such a grant lasts as long as the waiter's process is known to live,
-- whatever its TTL. Returns true if there is more to do than fits in one invocation.
local function advance(lock, caller)
  budget = math.max(budget, 0) + 2
  local function tell(waiter, details)
    if waiter.id == caller then return end
    lock.messages = lock.messages or {}
    table.insert(lock.messages, {waiter.inbox, waiter.id .. details})
  end
  local waiter, passed = get(lock, lock.first), 0
  while budget > 0 do
    local holder = get(lock, lock.holder)
    if holder and not holding(holder) then
      remove(lock, holder)
    elseif not waiter then
      return false
    else
      local owner, after = process(lock, waiter.inbox), waiter.next
      if waiter.id ~= caller and owner.alive_until <= now then
        remove(lock, waiter)
      elseif lock.done_until > now then
        tell(waiter, '')
        return false
      elseif not compatible(holder, waiter) then
        return false
      else
        local segment = not segmented(waiter) and 0 or free_segment(lock, waiter.mode)
        if segment then
          local granted = grant(lock, waiter, segment, waiter.id == caller and now + waiter.time or owner.alive_until)
          tell(waiter, string.format(' %.0f %d %s', granted.number, segment, owner.stamp))
          if granted.mode == EXCLUSIVE then return false end
        else -- others may pass a waiter who skips the free segments
          passed = passed + 1
          if passed == 32 or not waiter.mode:find(',') then return false end
        end
      end
      waiter = get(lock, after)
    end
    budget = budget - 1
  end
  if waiter then tell(waiter, '') end
  return true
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

local inbox, ttl, mode, stamp = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]

local function request(lock, id)
  local record = get(lock, id)
  if record and (lock.done_until > now or record.held and not holding(record)) then
    remove(lock, record)
    record = false
  end
  if lock.done_until > now then
    advance(lock)
    return DONE, 0, 0
  end
  if stamp ~= '' then
    local owner = process(lock, inbox)
    owner.alive_until, owner.stamp = now + ALIVE_MS, stamp
  end
  if not record then enqueue(lock, id, mode, ttl, inbox) end
  local more = advance(lock, id)
  if lock.waiters > 0 and stamp ~= '' then lock.expires = math.max(lock.expires, now + ALIVE_MS) end

  record = get(lock, id)
  if record.held then
    if record.time ~= now + ttl then set_deadline(lock, record, now + ttl) end
    return HELD, record.number, record.segment
  end
  if stamp == '' then
    remove(lock, record)
    return BUSY, more and 1 or 0, 0
  end
  local holder = get(lock, lock.holder)
  return QUEUED, record.number, not more and holder and holder.time - now or 0
end

for i, key in ipairs(KEYS) do
  if not reply[3 * i - 2] then
    local lock = open(key, ARGV[i + 4])
    reply[3 * i - 2], reply[3 * i - 1], reply[3 * i] = request(lock, ARGV[i + 4])
    save(lock)
  end
end
return reply

-- Lists who holds a lock and who waits for it. Writes nothing.
--
-- KEYS   the lock
-- ARGV   how many holders, and how many waiters, to list at most
-- Reply  1, the length of the queue, then for each live holder, newest first, and
--        each live waiter, in order: held (1 or 0), id, mode (x, s, or anything
--        else for a segment), fence, segment, ms left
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

local function process(lock, inbox)
  if not lock.processes[inbox] then
    local bytes = lock.stored and redis.call('HGET', lock.key, '#' .. inbox)
    local alive_until, waiters, stamp = 0, 0, ''
    if bytes then alive_until, waiters, stamp = struct.unpack(PROCESS, bytes) end
    lock.processes[inbox] = {alive_until = alive_until, waiters = waiters, stamp = stamp}
  end
  return lock.processes[inbox]
end

local function holding(record)
  return record and record.held and record.time > now
end
-- end of shared

local lock = open(KEYS[1], '')
local reply = {1, lock.waiters}
for _, id in ipairs({lock.holder, lock.first}) do
  for _ = 1, tonumber(ARGV[1]) do
    local r = get(lock, id)
    if not r then break end
    if holding(r) or not r.held and process(lock, r.inbox).alive_until > now then
      local row = r.held and {1, id, r.mode, r.number, r.segment, r.time - now} or {0, id, r.mode, 0, 0, 0}
      for _, field in ipairs(row) do reply[#reply + 1] = field end
    end
    id = r.next
  end
end
return reply

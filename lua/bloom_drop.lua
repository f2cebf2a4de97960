-- Removes a Bloom filter and any successor, whose builder then fails. Works at maxmemory.
--
-- KEYS   the filter, its successor
-- Reply  1
-- Replay removes them again, which can only turn answers into "unknown".

if redis.call('UNLINK', KEYS[1], KEYS[2]) == 0 then
  -- WAIT vouches for an earlier removal only if this script has changed something.
  redis.call('SET', KEYS[1], '')
  redis.call('UNLINK', KEYS[1])
end
return {1}

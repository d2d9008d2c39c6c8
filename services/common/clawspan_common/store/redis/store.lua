-- Every operation of one space. KEYS[1] is the space's key prefix, ARGV[1] the operation.
--
--   format                  the format version
--   cursor, revision        the last numbers handed out
--   history, floor          the primary's replication id; the least cursor since that changed
--   events:LOG              stream; an entry's id is its cursor
--   keys:LOG, marks:LOG     set of idempotency keys; hash of watermarks
--   heads, bytes, trimmed   per log: last cursor, size, last cursor lost to retention
--   pulse                   stream of one entry, on which readers block
--   writer:ID               how many appends of one process have been confirmed
--   values, revisions       hashes of records, with the sorted sets index and expiry
--   lease:NAME              the holder's fence
local P, call = KEYS[1], redis.call
local op = {}

-- Lua would write numbers of this size in exponent form.
local function digits(number) return string.format('%.0f', number) end

local function clock()
  local time = call('TIME')
  return time[1] * 1000000 + time[2]
end

local function next_number(counter)
  return math.max(tonumber(call('GET', P .. counter) or 0) + 1, clock())
end

local function cursor_of(entry) return tonumber(string.sub(entry[1], 1, -3)) end

function op.stamp(version)
  local found = call('GET', P .. 'format')
  if not found then call('SET', P .. 'format', version) end
  return found or version
end

-- A replaced primary goes on taking writes for some seconds. Its successor's cursors start ahead
-- of those, or a reader that came from the old one would pass over the new one's first events.
local HEAD_START = 30 * 1000000

local function next_cursor()
  local history = string.match(call('INFO', 'replication'), 'master_replid:(%x+)')
  local known = call('GET', P .. 'history')
  if known ~= history then
    call('SET', P .. 'history', history)
    if known then
      call('SET', P .. 'floor', digits(clock() + HEAD_START))
    end
  end
  return math.max(next_number('cursor'), tonumber(call('GET', P .. 'floor') or 0))
end

function op.append(writer, confirmed)
  local known = tonumber(call('GET', P .. 'writer:' .. writer) or 0)
  if known < tonumber(confirmed) then return false end
  -- An append that its writer gave up on may arrive late, and must not turn the count back.
  call('SET', P .. 'writer:' .. writer, math.max(known, confirmed + 1), 'EX', 3600)
  local cursor, cursors, last = next_cursor(), {}, nil
  for i = 4, #ARGV, 5 do
    local log, key, data, mark = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
    if call('SADD', P .. 'keys:' .. log, key) == 1 then
      last = digits(cursor)
      call('XADD', P .. 'events:' .. log, last .. '-0', 'k', key, 'd', data)
      call('ZADD', P .. 'heads', last, log)
      call('HINCRBY', P .. 'bytes', log, #data)
      if mark ~= '' then call('HSET', P .. 'marks:' .. log, mark, ARGV[i + 4]) end
      cursors[#cursors + 1] = cursor
      cursor = cursor + 1
    else
      cursors[#cursors + 1] = 0
    end
  end
  if last then
    call('SET', P .. 'cursor', last)
    call('XADD', P .. 'pulse', 'MAXLEN', 1, last .. '-0', 'k', '')
  end
  return cursors
end

function op.read(after, limit)
  limit = tonumber(limit)
  local logs = #ARGV > 3 and {unpack(ARGV, 4)}
    or call('ZRANGEBYSCORE', P .. 'heads', '(' .. after, '+inf')
  local found, stop = {}, '+'
  local function keep_first()
    table.sort(found, function(a, b) return a[1] < b[1] end)
    for i = #found, limit + 1, -1 do found[i] = nil end
  end
  for _, log in ipairs(logs) do
    local entries = call('XRANGE', P .. 'events:' .. log, after .. '-1', stop, 'COUNT', limit)
    for _, entry in ipairs(entries) do
      found[#found + 1] = {cursor_of(entry), log, entry[2][2], entry[2][4]}
    end
    if #found >= 2 * limit then
      keep_first()
      stop = digits(found[limit][1])
    end
  end
  keep_first()
  return found
end

function op.head() return call('GET', P .. 'cursor') or 0 end

function op.hash(name) return call('HGETALL', P .. name) end

function op.trim(log, max_age, max_events, max_bytes, step)
  local stream, oldest = P .. 'events:' .. log, clock() - max_age
  local events, size = call('XLEN', stream), tonumber(call('HGET', P .. 'bytes', log) or 0)
  local start, last = '-', nil
  for _ = 1, tonumber(step) do
    local entry = call('XRANGE', stream, start, '+', 'COUNT', 1)[1]
    if not entry or (cursor_of(entry) >= oldest and events <= tonumber(max_events)
        and size <= tonumber(max_bytes)) then
      break
    end
    call('SREM', P .. 'keys:' .. log, entry[2][2])
    events, size, last = events - 1, size - #entry[2][4], digits(cursor_of(entry))
    start = last .. '-1'
  end
  if not last then return 0 end
  call('XTRIM', stream, 'MAXLEN', events)
  call('HSET', P .. 'bytes', log, digits(size))
  call('HSET', P .. 'trimmed', log, last)
  return 1
end

function op.set_marks(log)
  for i = 3, #ARGV, 3 do
    if ARGV[i + 1] == '1' then
      call('HSET', P .. 'marks:' .. log, ARGV[i], ARGV[i + 2])
    else
      call('HDEL', P .. 'marks:' .. log, ARGV[i])
    end
  end
end

local function remove(key)
  call('HDEL', P .. 'revisions', key)
  call('ZREM', P .. 'index', key)
  call('ZREM', P .. 'expiry', key)
  return call('HDEL', P .. 'values', key)
end

local function revision_of(key)
  local expires = call('ZSCORE', P .. 'expiry', key)
  if expires and tonumber(expires) <= clock() then return false end
  return call('HGET', P .. 'revisions', key)
end

local function next_revision()
  local revision = digits(next_number('revision'))
  call('SET', P .. 'revision', revision)
  return revision
end

local function held(name, fence) return call('GET', P .. 'lease:' .. name) == fence end

local function refusal(key, expected, lease, fence)
  if lease ~= '' and not held(lease, fence) then return 'lease' end
  if expected ~= '' and (revision_of(key) or '0') ~= expected then return 'revision' end
end

function op.get(key)
  local revision = revision_of(key)
  return revision and {call('HGET', P .. 'values', key), revision}
end

function op.scan(prefix)
  local found = {}
  local keys = call('ZRANGEBYLEX', P .. 'index', '[' .. prefix, '(' .. prefix .. '\255')
  for _, key in ipairs(keys) do
    local record = op.get(key)
    if record then found[#found + 1] = {key, record[1], record[2]} end
  end
  return found
end

function op.put(key, expected, lease, fence, value, ttl)
  local refused = refusal(key, expected, lease, fence)
  if refused then return refused end
  local now = clock()
  for _, old in ipairs(call('ZRANGEBYSCORE', P .. 'expiry', 0, digits(now), 'LIMIT', 0, 16)) do
    remove(old)
  end
  local revision = next_revision()
  call('HSET', P .. 'values', key, value)
  call('HSET', P .. 'revisions', key, revision)
  call('ZADD', P .. 'index', 0, key)
  if ttl == '' then
    call('ZREM', P .. 'expiry', key)
  else
    call('ZADD', P .. 'expiry', digits(now + ttl), key)
  end
  return tonumber(revision)
end

function op.delete(key, expected, lease, fence)
  local refused = refusal(key, expected, lease, fence)
  if refused then return refused end
  local existed = revision_of(key)
  remove(key)
  return existed and 1 or 0
end

function op.acquire(name, ttl_ms)
  if call('EXISTS', P .. 'lease:' .. name) == 1 then return false end
  local fence = next_revision()
  call('SET', P .. 'lease:' .. name, fence, 'PX', ttl_ms)
  return fence
end

function op.renew(name, fence, ttl_ms)
  return held(name, fence) and call('PEXPIRE', P .. 'lease:' .. name, ttl_ms)
end

function op.release(name, fence)
  return held(name, fence) and call('DEL', P .. 'lease:' .. name)
end

return op[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 8)))

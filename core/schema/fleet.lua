-- The shared objects of one fleet, kept as JSON under one key.
--
-- ARGV[1] is a message, as core/src/limits/fleet/message.rs writes it, with a part for each object that it is about.
-- This script only counts: what the limits have spent, the places, the budget's tokens and the one probe. The rules
-- that learn are in Rust, whose results arrive as a `swap` of the state that the sender last saw.
--
-- Any message may be lost, late or repeated. So each has its sender's number and states what that sender holds, and
-- whatever is held for the future, such as a place or a ticket, lapses within seconds unless it is stated again.
--
-- Times are whole microseconds since the state's epoch, since cjson keeps 14 digits.

local VERSION = 2
local MILLISECOND, SECOND, MINUTE, HOUR = 1e3, 1e6, 6e7, 3.6e9
-- A new state starts at this time, so that zero is long ago. It starts again before its times outgrow 14 digits.
local FIRST_TIME, LAST_TIME = 1e12, 6e13
-- How long a place or a probe outlives the last message of its holder.
local LEASE = 10 * SECOND

local floor, ceil, max, min = math.floor, math.ceil, math.max, math.min
local message = cjson.decode(ARGV[1])
local state, time

local function minus(from, amount) return max(from - amount, 0) end
local function share(amount, part, whole) return floor(amount * part / max(whole, 1)) end

-- A part of the state is dropped once nothing in it matters, and the key expires with its last part.
local function keep(part, till) part.keep = max(part.keep or 0, till) end

local function open(name, new)
  local part = state.parts[name] or new()
  state.parts[name] = part
  keep(part, time + HOUR)
  return part
end

-- What Rust has learned replaces the stored state only if nothing has changed that since the sender read it.
local function accepts_swap(part, terms)
  local swap = terms.swap
  if not swap or swap.version ~= part.version then return false end
  part.learned, part.calm, part.author, part.authored = swap.learned, swap.calm, terms.sender, terms.number
  return true
end

local function forget_learned(part)
  part.version, part.learned, part.calm = (part.version or 0) + 1, "", true
  return part
end

local function with_learned(part, terms, reply)
  reply.version, reply.learned, reply.calm = part.version, part.learned, part.calm
  reply.authored = part.author == terms.sender and part.authored or nil
  return reply
end

local function drop_absent(senders)
  for name, sender in pairs(senders) do
    if sender.till <= time then senders[name] = nil end
  end
end

-- A reset and a budget's charge would do harm twice, so the numbers of each sender's last few are kept.
local function has_applied(terms)
  local sender = state.parts.applied and state.parts.applied.senders[terms.sender]
  for _, number in ipairs(sender and sender.numbers or {}) do
    if number == terms.number then return true end
  end
  return false
end

local function note_applied(terms)
  local applied = state.parts.applied or { senders = {} }
  drop_absent(applied.senders)
  local numbers = (applied.senders[terms.sender] or { numbers = {} }).numbers
  if #numbers >= 32 then table.remove(numbers, 1) end
  numbers[#numbers + 1] = terms.number
  state.parts.applied, applied.senders[terms.sender] = applied, { numbers = numbers, till = time + LEASE }
  keep(applied, time + LEASE)
end

---- The budget. A sender states the sum of all that it has earned, and the part of that which it knows to be counted.

local Budget = {}
local TOKEN = 1e6

function Budget.open(terms)
  local budget = open("budget", function() return { balance = terms.capacity, paid = 0, senders = {} } end)
  keep(budget, time + terms.refill)
  drop_absent(budget.senders)
  local sender = budget.senders[terms.sender]
  if (sender and terms.number > sender.number) or (not sender and terms.earned ~= terms.counted) then
    local balance = budget.balance + terms.earned - (sender and sender.earned or terms.counted)
    budget.balance = max(min(balance, max(terms.capacity, budget.balance)), 0)
    budget.senders[terms.sender] = { number = terms.number, earned = terms.earned, till = time + LEASE }
  end
  if message.reset then budget.balance = terms.capacity end
  return budget
end

function Budget.balance(budget, terms)
  return min(budget.balance + share(terms.capacity, min(time - budget.paid, terms.refill), terms.refill), terms.capacity)
end

function Budget.withdraw(budget, terms)
  if has_applied(terms) then return true end
  local balance = Budget.balance(budget, terms)
  if balance < TOKEN then return false end
  budget.balance, budget.paid = balance - TOKEN, time
  note_applied(terms)
  return true
end

---- A breaker, or a target's bench. It refuses until `till`. Unless it is closed, the next attempt is then its probe.

local Gate = {}

function Gate.set(gate, to)
  gate.state, gate.till, gate.cause, gate.period = to.state, to.till, to.cause, to.period
  gate.version = gate.version + 1
  keep(gate, gate.till + HOUR)
end

function Gate.open(terms)
  local gate = open("gate:" .. terms.name, function()
    return forget_learned({ state = "closed", till = 0, cause = "breaker", period = 0, count = 0 })
  end)
  local swap, probe = terms.swap, gate.probe
  -- That the service is down counts even from a sender who had missed some other change.
  if accepts_swap(gate, terms) or (swap and swap.state == "open" and swap.period > gate.period) then Gate.set(gate, swap) end
  if message.reset then
    Gate.set(forget_learned(gate), { state = "closed", till = 0, cause = "breaker", period = gate.period + 1 })
  end
  if gate.state == "half-open" and probe and probe.sender == terms.sender and gate.till > time then
    if terms.voided[tostring(probe.number)] then
      gate.till = 0
    elseif terms.held > 0 then
      gate.till = min(probe.ends, time + LEASE)
    end
  end
  return gate
end

function Gate.grant(gate, terms)
  local is_probe = gate.state ~= "closed"
  if is_probe then
    gate.probe = { sender = terms.sender, number = terms.number, ends = time + terms.probeTimeout }
    local till = min(gate.probe.ends, time + LEASE)
    Gate.set(gate, { state = "half-open", till = till, cause = gate.cause, period = gate.period + 1 })
  end
  gate.count = (gate.count + 1) % 2 ^ 32
  return { number = gate.count, probe = is_probe }
end

function Gate.reply(gate, terms, grant)
  local reply = { state = gate.state, till = gate.till, cause = gate.cause, period = gate.period, grant = grant }
  return with_learned(gate, terms, reply)
end

---- One stated limit's log, as in core/src/limits/window.rs, which explains its entries.

local Window = {}
local ENTRIES = 24
local AT, AMOUNT, FROM, LAST = 1, 2, 3, 4

local function amount_of(cost, name) return cost[name] or (name == message.pacer.requests and 1 or 0) end

-- The time in the past after which no more than this of an entry was spent.
local function time_with(entry, left)
  if left < entry[LAST] then return entry[AT] end
  return entry[AT] - share(entry[AT] - entry[FROM], left - entry[LAST], entry[AMOUNT] - entry[LAST])
end

function Window.room_at(window, most, amount)
  if amount == 0 then return 0 end
  local spans = floor((amount - 1) / most)
  local left = most - (amount - spans * most)
  for index = #window.log, 1, -1 do
    local entry = window.log[index]
    if left < entry[AMOUNT] then return max(time_with(entry, left) + window.span, time) + spans * window.span end
    left = left - entry[AMOUNT]
  end
  return time + spans * window.span
end

function Window.fold(log)
  local place, least = 1, math.huge
  for index = 1, #log - 1 do
    local loss = log[index][AMOUNT] * (log[index + 1][AT] - log[index][AT])
    if loss < least then place, least = index, loss end
  end
  local older, newer = table.remove(log, place), log[place]
  local from, total = older[FROM], older[AMOUNT] + newer[AMOUNT]
  local function last_to_cover(at, left)
    return at > from and minus(total, share(total - left, newer[AT] - from, at - from)) or 0
  end
  local last = max(newer[LAST], last_to_cover(older[AT], newer[AMOUNT] + older[LAST]), last_to_cover(newer[FROM], newer[AMOUNT]))
  log[place] = { newer[AT], total, from, last }
end

function Window.spend(window, amount, at)
  local log = window.log
  if amount == 0 then return end
  if #log >= ENTRIES then Window.fold(log) end
  at = max(at, #log > 0 and log[#log][AT] or 0)
  log[#log + 1] = { at, amount, at, amount }
  keep(window, at + 2 * window.span)
end

function Window.refund(window, amount, since)
  local log, place = window.log, 1
  while since + window.span > time and amount > 0 and log[place] do
    local entry = log[place]
    if entry[AT] < since then
      place = place + 1
    elseif amount >= entry[AMOUNT] then
      amount = amount - table.remove(log, place)[AMOUNT]
    else
      local left = entry[AMOUNT] - amount
      log[place], amount = { entry[AT], left, time_with(entry, left), min(entry[LAST], left) }, 0
    end
  end
end

function Window.used(window)
  local used = 0
  for index = 1, #window.log do used = used + window.log[index][AMOUNT] end
  return used
end

function Window.open(limit)
  local name = string.format("limit:%s:%.0f", limit.name, limit.span)
  return open(name, function() return { name = limit.name, span = limit.span, log = {} } end)
end

-- Every attempt counts in every limit that some process has stated, whether or not its own process states it.
function Window.each(visit)
  for _, part in pairs(state.parts) do
    if part.log then visit(part) end
  end
end

---- A limit that replies report. Rust reads it, and between readings this counts as core/src/limits/reported.rs does.

local Bucket = {}

function Bucket.new() return { limit = 0, used = 0, at = 0, period = 0, ends = 0, usual = 0 } end

function Bucket.room_at(bucket, cost, ahead)
  local amount = cost or bucket.usual
  local spare = bucket.ends > 0 and 0 or cost or max(amount, floor(bucket.limit / 4))
  local missing = minus(bucket.used + ahead * amount + min(amount + spare, bucket.limit), bucket.limit)
  if missing == 0 or bucket.limit == 0 then return 0 end
  return bucket.ends > 0 and bucket.ends or bucket.at + share(bucket.period, missing, bucket.limit) + 1
end

function Bucket.spend(bucket, amount)
  if bucket.limit == 0 then return end
  if bucket.ends == 0 then
    bucket.used = minus(bucket.used, share(bucket.limit, min(minus(time, bucket.at), bucket.period), bucket.period))
  elseif bucket.ends <= time then
    bucket.used, bucket.ends = 0, time + bucket.period
  end
  bucket.used, bucket.at = bucket.used + amount, max(bucket.at, time)
end

---- The pacer. It has a record of each sender: its places, its grants that it has yet to start, and its ticket.

local Pacer = {}
-- A waiter asks again within this time, so that it notices room which has come early.
local LONGEST_NAP = 2 * SECOND
-- Nobody knows when a place will be free or a cost be settled, so the first waiter asks a few times in the course of a
-- usual attempt, within these bounds. Those behind it ask less often.
local QUICK_POLL, POLL = 25 * MILLISECOND, 250 * MILLISECOND
-- A waiter with this many ahead of it gets no ticket yet, and asks less often. That keeps the state small.
local MOST_TICKETS = 32
-- A process counts as one of the fleet for this long after its last message. No more than so many are kept that long.
local MEMBERSHIP, MOST_PEERS = MINUTE, 64
-- A ticket lapses once its holder is this late.
local GRACE = SECOND
-- A call waits only if it would then have time for a usual attempt. So whenever one finds no room, this many attempts
-- report how long they took, even if they have not waited. Otherwise one slow spell would keep every call from waiting.
local TIMED_ATTEMPTS = 8

function Pacer.clear(pacer)
  pacer.interval, pacer.needed, pacer.last_start, pacer.requests, pacer.tokens = 0, 0, 0, Bucket.new(), Bucket.new()
  pacer.pause = { since = 0, till = 0, spent = 0, probe_at = 0, gap = 0 }
  pacer.starts = { count = 0, first = 0, last = 0 }
  return forget_learned(pacer)
end

function Pacer.new() return Pacer.clear({ count = 0, senders = {} }) end

function Pacer.take_swap(pacer, terms)
  local swap = terms.swap
  if accepts_swap(pacer, terms) then
    local later = minus(pacer.count, swap.count)
    pacer.interval, pacer.needed, pacer.pause = swap.interval, max(pacer.needed, swap.needed), swap.pause
    pacer.requests, pacer.tokens = swap.requests, swap.tokens
    pacer.requests.used, pacer.tokens.used = swap.requests.used + later, swap.tokens.used + later * swap.tokens.usual
    pacer.starts = { count = later, first = pacer.starts.last, last = pacer.starts.last }
  elseif swap and swap.pause.since > pacer.pause.since then
    -- A server's wait counts even from a sender who had missed some other change.
    pacer.pause = swap.pause
  else
    return
  end
  pacer.version = pacer.version + 1
end

-- Makes the record agree with what the sender says that it holds.
function Pacer.take_statement(sender, terms)
  sender.number, sender.held, sender.asking, sender.till = terms.number, terms.held, terms.asking, time + LEASE
  for number, grant in pairs(sender.grants) do
    if terms.voided[number] then Window.each(function(window) Window.refund(window, amount_of(grant.cost, window.name), grant.at) end) end
    if not sender.asking[number] then sender.grants[number] = nil end
  end
  if not terms.queued then sender.ticket = nil end
  if terms.batch <= sender.batch then return end
  sender.batch = terms.batch
  Window.each(function(window)
    local correction = terms.corrections[window.name]
    if not correction then return end
    Window.refund(window, correction.refund, correction.since)
    -- Of what was spent over a longer time than the span, only a share can still be inside it.
    Window.spend(window, ceil(correction.extra * min(1, window.span / max(correction.over, 1))), time)
  end)
end

-- The latest attempt has sent nothing, so its turn and its probe are free again. Its cost comes back as a correction.
function Pacer.take_back(pacer)
  local pause = pacer.pause
  pacer.taken_back, pacer.last_start = pacer.count, pacer.last_start - pacer.interval
  pacer.requests.used, pacer.starts.count = minus(pacer.requests.used, 1), minus(pacer.starts.count, 1)
  if pacer.probe == pacer.count then pause.probe_at, pause.gap, pacer.version = time, floor(pause.gap / 2), pacer.version + 1 end
end

function Pacer.count_peers(pacer)
  local count = 0
  for name, till in pairs(pacer.peers) do
    if till * SECOND > time then count = count + 1 else pacer.peers[name] = nil end
  end
  return count
end

function Pacer.open(terms)
  local pacer = open("pacer", Pacer.new)
  drop_absent(pacer.senders)
  for _, limit in ipairs(terms.limits) do limit.window = Window.open(limit) end
  Window.each(function(window)
    if message.reset then window.log = {} end
    while window.log[1] and window.log[1][AT] + window.span <= time do table.remove(window.log, 1) end
  end)
  Pacer.take_swap(pacer, terms)
  if message.reset then Pacer.clear(pacer) end
  if pacer.interval > 0 and time - pacer.needed >= terms.forgetAfter then forget_learned(pacer).interval = 0 end
  keep(pacer, max(pacer.pause.till, time) + max(terms.forgetAfter, HOUR))

  local sender = pacer.senders[terms.sender] or { number = 0, batch = 0, grants = {} }
  pacer.senders[terms.sender] = sender
  pacer.peers = pacer.peers or {}
  if Pacer.count_peers(pacer) < MOST_PEERS or pacer.peers[terms.sender] then
    pacer.peers[terms.sender] = ceil((time + MEMBERSHIP) / SECOND)
  end
  if terms.number > sender.number then Pacer.take_statement(sender, terms) end
  if terms.handed_back == pacer.count and pacer.count ~= (pacer.taken_back or 0) then Pacer.take_back(pacer) end
  return pacer, sender
end

function Pacer.places_held(pacer)
  local held, members = 0, 0
  for _, sender in pairs(pacer.senders) do
    held, members = held + sender.held, members + 1
    for _, grant in pairs(sender.grants) do held = held + grant.places end
  end
  return held, max(members, Pacer.count_peers(pacer))
end

-- The live tickets of other senders that come before this one.
function Pacer.ahead_of(pacer, own, name)
  local ahead = {}
  for other, sender in pairs(pacer.senders) do
    local ticket = sender.ticket
    if ticket and ticket.till <= time then sender.ticket, ticket = nil, nil end
    local is_earlier = ticket and (ticket.since < own.since or (ticket.since == own.since and other < name))
    if other ~= name and ticket and (ticket.priority > own.priority or (ticket.priority == own.priority and is_earlier)) then
      ahead[#ahead + 1] = ticket
    end
  end
  return ahead
end

-- What is set aside stays idle until its waiter next asks, so whichever call asks first may usually go. It must leave
-- room for a higher priority, and for a waiter that will still be there and has been treated unfairly: one that has
-- waited clearly longer, or whose wait has grown by a third since a later call first went before it.
function Pacer.is_owed(other, ticket)
  if other.priority > ticket.priority then return true end
  local is_staying = (other.leaves or other.till) > other.till - GRACE
  local is_older = time - other.since > (time - ticket.since) * 1.25 + POLL
  local is_overdue = other.passed and time - other.passed.at > (other.passed.at - other.since) / 3
  return is_staying and (is_older or is_overdue)
end

-- Notes on each ticket ahead of this one when it was first passed, and when the latest call that passed it began.
function Pacer.pass(pacer, ticket, name)
  for _, other in ipairs(Pacer.ahead_of(pacer, ticket, name)) do
    other.passed = other.passed or { at = time, by = 0 }
    other.passed.by = max(other.passed.by, ticket.since)
  end
end

-- When every limit has room for this ticket and for those others, and the limit that is the last to.
function Pacer.room(pacer, terms, ticket, others, paused_until)
  local turn = { opens = time }
  local function consider(at, limit)
    if at > turn.opens then turn.opens, turn.limit = at, limit end
  end
  consider(paused_until, "retry-after")
  consider(max(pacer.last_start + pacer.interval, paused_until) + #others * pacer.interval, "learned")
  consider(Bucket.room_at(pacer.requests, 1, #others), "reported-requests")
  consider(Bucket.room_at(pacer.tokens, ticket.cost[terms.tokens], #others), "reported-tokens")
  for index, limit in ipairs(terms.limits) do
    local own, theirs = amount_of(ticket.cost, limit.name), 0
    for _, other in ipairs(others) do theirs = theirs + amount_of(other.cost, limit.name) end
    if own > 0 then consider(Window.room_at(limit.window, limit.most, own + theirs), index) end
  end
  return turn
end

function Pacer.turn(pacer, terms, ticket, paused_until)
  local ahead, owed, places_owed = Pacer.ahead_of(pacer, ticket, terms.sender), {}, 0
  local poll = terms.ask.usual > 0 and min(max(floor(terms.ask.usual / 4), QUICK_POLL), POLL) or POLL / 2
  for _, other in ipairs(ahead) do
    if Pacer.is_owed(other, ticket) then
      owed[#owed + 1] = other
      -- A place cannot be kept for a waiter that is asleep, which may not even stay.
      if other.priority > ticket.priority or other.till - GRACE <= time + 2 * poll then places_owed = places_owed + 1 end
    end
  end
  -- A call that cannot go now comes back once there is room for all that are ahead of it.
  local turn = Pacer.room(pacer, terms, ticket, owed, paused_until)
  if turn.opens > time and #ahead > #owed then turn = Pacer.room(pacer, terms, ticket, ahead, paused_until) end
  turn.crowded = terms.concurrency > 0 and terms.concurrency - Pacer.places_held(pacer) <= places_owed
  turn.ahead = #ahead

  local poll_at, stated = time + min(floor(poll * (1 + #ahead / 4)), LONGEST_NAP), terms.limits[turn.limit]
  turn.ask_at = min(turn.opens, time + (#ahead < MOST_TICKETS and LONGEST_NAP or LEASE))
  if stated and stated.name ~= terms.requests and #ahead < MOST_TICKETS then turn.ask_at = min(turn.ask_at, poll_at) end
  if turn.crowded then turn.ask_at = max(turn.ask_at, poll_at) end
  return turn
end

function Pacer.spend(pacer, sender, terms, due)
  local ask, starts = terms.ask, pacer.starts
  local grant = { at = time + ask.late, cost = ask.cost, places = terms.concurrency > 0 and 1 or 0 }
  Window.each(function(window) Window.spend(window, amount_of(ask.cost, window.name), grant.at) end)
  Bucket.spend(pacer.requests, 1)
  Bucket.spend(pacer.tokens, ask.cost[terms.tokens] or pacer.tokens.usual)
  -- A waiter that comes a little late for its turn does not push back the next.
  local slack = 2 * MILLISECOND + (due and floor(pacer.interval / 4) or 0)
  pacer.last_start = min(max(due or 0, pacer.last_start + pacer.interval, time - slack), time)
  -- The learner has yet to count these starts. It needs only those of about the last minute.
  if starts.count == 0 or time - starts.last > MINUTE then
    starts.count, starts.first = 0, time
  elseif time - starts.first > MINUTE then
    starts.count, starts.first, starts.has_gap = floor(starts.count / 2), floor((starts.first + time) / 2), true
  end
  starts.count, starts.last, pacer.count = starts.count + 1, time, (pacer.count + 1) % 2 ^ 32
  if (pacer.to_time or 0) > 0 then grant.timed, pacer.to_time = true, pacer.to_time - 1 end
  grant.number, sender.grants[tostring(terms.number)] = pacer.count, grant
  return grant
end

-- Gives a grant if the attempt may start, and a turn if it, or the sender's next, has to wait.
function Pacer.admit(pacer, sender, terms)
  local ask, pause, number = terms.ask, pacer.pause, tostring(terms.number)
  if sender.grants[number] or not sender.asking[number] then return sender.grants[number] end
  -- A spent quota, or a wait that is too long to obey, is tested by one probe at a time.
  local is_doubted = pause.spent == 1 or pause.till - time > ask.max_retry_after
  if is_doubted and pause.probe_at > time then return end
  local kept = sender.ticket and sender.ticket.till > time and sender.ticket.since
  -- Calls go in the order in which they began. The time that a message takes must not change that order.
  local since = time - ask.waited
  local ticket = { priority = ask.priority, cost = ask.cost, since = kept and math.abs(kept - since) < QUICK_POLL and kept or since }
  local passed = kept and sender.ticket.passed
  ticket.passed = passed and passed.by > ticket.since and passed or nil
  local turn, grant = Pacer.turn(pacer, terms, ticket, is_doubted and 0 or pause.till), nil
  if turn.opens <= time and not turn.crowded then
    grant = Pacer.spend(pacer, sender, terms, kept and sender.ticket.opens)
    if is_doubted then
      pause.gap = min(max(pause.gap * 2, MINUTE), HOUR)
      pause.probe_at = min(time + pause.gap, pause.till > time + MINUTE and pause.till or math.huge)
      grant.probe, pacer.probe, pacer.version = true, pacer.count, pacer.version + 1
    end
    Pacer.pass(pacer, ticket, terms.sender)
    sender.ticket, ticket.since = nil, ticket.since + ask.gap
    if not ask.has_more then return grant end
    turn = Pacer.turn(pacer, terms, ticket, 0)
  else
    pacer.to_time = TIMED_ATTEMPTS
    if turn.opens - time >= ask.longest then return nil, turn end
  end
  if turn.limit then pacer.needed = time end
  ticket.opens, ticket.till, ticket.leaves = turn.opens, turn.ask_at + GRACE, time + ask.stays + (grant and ask.gap or 0)
  sender.ticket = turn.ahead < MOST_TICKETS and ticket or nil
  return grant, turn
end

function Pacer.reply(pacer, terms, grant, turn)
  local reply = { grant = grant, turn = turn, used = {}, rivals = false, ticket = pacer.senders[terms.sender].ticket ~= nil }
  for _, name in ipairs({ "pause", "requests", "tokens", "needed", "count", "starts" }) do reply[name] = pacer[name] end
  for index, limit in ipairs(terms.limits) do reply.used[index] = Window.used(limit.window) end
  for name, sender in pairs(pacer.senders) do reply.rivals = reply.rivals or (name ~= terms.sender and sender.ticket ~= nil) end
  reply.held, reply.members = Pacer.places_held(pacer)
  return with_learned(pacer, terms, reply)
end

---- The stored state

-- Version 1 kept the same counts, and what it had learned in another form. Its bookings count as spent now.
local function migrate()
  for name, part in pairs(state.parts) do
    if name == "pacer" then
      local pacer, hold = Pacer.new(), part.hold
      pacer.pause = { since = hold.since, till = hold.till, spent = hold.spent and 1 or 0, probe_at = hold.probe_at, gap = hold.gap }
      pacer.keep, pacer.calm, state.parts[name] = part.keep, hold.gap == 0, pacer
    elseif name == "budget" then
      part.senders = {}
    elseif part.log then
      for _, entry in ipairs(part.log) do entry[AT], entry[FROM], entry[LAST] = min(entry[AT], time), min(entry[AT], time), entry[AMOUNT] end
      while #part.log > ENTRIES do Window.fold(part.log) end
    else
      forget_learned(part).streak = nil
    end
  end
  state.version = VERSION
end

local function load()
  local clock = redis.call("TIME")
  local now = clock[1] * SECOND + clock[2]
  local stored = redis.call("GET", KEYS[1])
  state = stored and cjson.decode(stored)
  assert(not stored or state.version == VERSION or state.version == 1)
  if not stored or now - state.epoch * SECOND > LAST_TIME then
    state = { version = VERSION, epoch = floor((now - FIRST_TIME) / SECOND), time = 0, parts = {} }
  end
  -- After a failover the clock may be behind. Time then goes on from where it was.
  state.epoch = state.epoch - floor(minus(state.time, now - state.epoch * SECOND) / SECOND)
  time = max(now - state.epoch * SECOND, state.time)
  state.time = time
  for name, part in pairs(state.parts) do
    if part.keep <= time then state.parts[name] = nil end
  end
  if state.version == 1 then migrate() end
  -- The times in a swap mean nothing to a state that has started again since.
  for _, terms in pairs(message) do
    if type(terms) == "table" and terms.swap and terms.swap.epoch ~= state.epoch then terms.swap = nil end
  end
end

-- The objects are asked in the order of core/src/limits/limiter.rs.
local function run()
  load()
  if message.reset then
    local terms = message.bench or message.breaker or message.budget or message.pacer
    message.reset = not has_applied(terms)
    note_applied(terms)
  end
  local bench, breaker = message.bench and Gate.open(message.bench), message.breaker and Gate.open(message.breaker)
  local budget, pacer, sender, grant, turn, paid = message.budget and Budget.open(message.budget)
  if message.pacer then pacer, sender = Pacer.open(message.pacer) end

  local goes = message.admit and not (bench and bench.till > time) and not (breaker and breaker.till > time)
  if budget and message.budget.charges and (goes or not message.admit) then
    paid = Budget.withdraw(budget, message.budget)
    goes = goes and paid
  end
  if goes and pacer then
    grant, turn = Pacer.admit(pacer, sender, message.pacer)
    goes = grant ~= nil
  end

  local reply = { time = time, epoch = state.epoch, granted = goes or false }
  reply.bench = bench and Gate.reply(bench, message.bench, goes and Gate.grant(bench, message.bench) or nil)
  reply.breaker = breaker and Gate.reply(breaker, message.breaker, goes and Gate.grant(breaker, message.breaker) or nil)
  reply.budget = budget and { balance = Budget.balance(budget, message.budget), paid = paid, earned = string.format("%.0f", message.budget.earned) }
  reply.pacer = pacer and Pacer.reply(pacer, message.pacer, grant, turn)
  for _, role in ipairs({ "bench", "breaker", "budget", "pacer" }) do
    if reply[role] then reply[role].number = message[role].number end
  end
  local last = time + SECOND
  for _, part in pairs(state.parts) do last = max(last, part.keep) end
  return cjson.encode(state), string.format("%.0f", (last - time) / MILLISECOND), cjson.encode(reply)
end

-- State that is damaged, or comes from a newer version, fails somewhere in `run`, and is left as it is.
local is_readable, text, lifetime, reply = pcall(run)
if not is_readable then return "unreadable" end
redis.call("SET", KEYS[1], text, "PX", lifetime)
-- The word before the JSON keeps clients that parse replies by themselves, as Upstash's does, from doing so.
return "reply " .. reply

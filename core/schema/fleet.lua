-- The shared objects of one fleet, kept as JSON under one key.
--
-- ARGV[1] is a question, as core/src/fleet/question.rs writes it: an attempt asks to start, or tells how it ended.
-- The rules are those of core/src/shared, which gives the reasons for them. Each section names its file there, and
-- core/tests/fleet holds the two to the same answers. Only what a fleet does differently is explained here:
--
-- * An attempt that has to wait is given its time to start, and is counted at that time. So it asks only once.
-- * While all is well, nobody reports a success. An answer says `watched` when a success would change something.
--
-- Times are whole microseconds since the state's epoch, since cjson keeps 14 digits.

local VERSION = 1
local MILLISECOND, SECOND, MINUTE, HOUR, DAY = 1e3, 1e6, 6e7, 3.6e9, 8.64e10
-- A new state starts at this time, so that zero is long ago. It starts again before its times outgrow 14 digits.
local FIRST_TIME, LAST_TIME = 1e12, 6e13
-- Attempts are numbered in 32 bits.
local LAST_NUMBER = 4e9

local floor, max, min = math.floor, math.max, math.min
local question = cjson.decode(ARGV[1])
local answer = {}
local state, time

local function minus(from, amount) return max(from - amount, 0) end
local function clamp(value, least, most) return min(max(value, least), most) end
local function scale(value, millionths) return math.ceil(value * millionths / 1e6) end
local function share(amount, part, whole) return floor(amount * part / max(whole, 1)) end

-- A part of the state is dropped once nothing in it matters, and the key expires with its last part.
local function keep(part, till) part.keep = max(part.keep or 0, till) end

local function part(name, new)
  local found = state.parts[name]
  if found == nil or (found.count or 0) > LAST_NUMBER then found = new() end
  state.parts[name] = found
  keep(found, time + HOUR)
  return found
end

local function refuse(source, stop, due, least, nap)
  answer.refusal = { source = source, stop = stop, due = due, least = least, nap = nap }
end

local function refuse_for(source, stop, due, certain)
  refuse(source, stop, due, certain and due or 0, certain and due or min(due, SECOND))
end

---- streak.rs

local Streak = {}
local MEMORY, REMEMBERED = 256, 64

function Streak.new() return { length = 0, failed = 0, attempts = 0, presumed = 0, pending = false, missed = {} } end
function Streak.is_calm(streak) return streak.length == 0 and streak.failed == 0 end

function Streak.finish(streak)
  local length = min(streak.length, MEMORY)
  streak.length, streak.failed, streak.attempts = 0, streak.failed + length, streak.attempts + length + 1
  if streak.attempts >= MEMORY then streak.failed, streak.attempts = floor(streak.failed / 2), floor(streak.attempts / 2) end
end

-- An attempt that starts in a calm is presumed to succeed. That is counted when the next one starts.
function Streak.admit(streak, number)
  if not Streak.is_calm(streak) then
    answer.watched = true
    return
  end
  if streak.pending then Streak.finish(streak) end
  streak.pending, streak.presumed, streak.missed = true, number, {}
end

function Streak.heard(streak, number) streak.pending = streak.pending and number ~= streak.presumed end

-- The successes between presumed attempts go unreported, so only those with consecutive numbers make a run.
function Streak.extend(streak, number)
  if number > streak.presumed then
    streak.length = streak.length + 1
    return
  end
  table.insert(streak.missed, number)
  if #streak.missed > REMEMBERED then table.remove(streak.missed, 1) end
  local is_missed, first, last = {}, number, number
  for _, missed in ipairs(streak.missed) do is_missed[missed] = true end
  while is_missed[first - 1] do first = first - 1 end
  while is_missed[last + 1] do last = last + 1 end
  streak.length = max(streak.length, last - first + 1)
end

function Streak.is_unexplained(streak, shortest)
  local failures, chance = streak.failed + min(streak.failed, 1), 1e6
  for _ = 1, min(streak.length, MEMORY) do chance = floor(chance * failures / (streak.attempts + 1)) end
  return streak.length >= shortest and chance == 0
end

---- budget.rs

local Budget = {}
local TOKEN = 1e6

function Budget.open(terms)
  local budget = part("budget", function() return { balance = terms.capacity, paid = 0 } end)
  keep(budget, time + terms.refill)
  return budget
end

function Budget.balance(budget, terms)
  return min(budget.balance + share(terms.capacity, min(time - budget.paid, terms.refill), terms.refill), terms.capacity)
end

-- Gives zero, or the time until the budget can pay.
function Budget.withdraw(budget, terms)
  local balance = Budget.balance(budget, terms)
  if balance < TOKEN then return share(terms.refill, TOKEN - balance, terms.capacity) + 1 end
  budget.balance, budget.paid = balance - TOKEN, time
  return 0
end

function Budget.hear(budget, terms)
  local earned = (question.heard == "served" and terms.ratio or 0) + (terms.refunds and TOKEN or 0)
  budget.balance = min(budget.balance + earned, max(terms.capacity, budget.balance))
  if terms.charges then answer.unpaid = Budget.withdraw(budget, terms) end
end

---- breaker.rs and bench.rs. A pass is the attempt's number, and is good if it was given in the current period.

local Gate = {}

function Gate.open(terms)
  return part("gate:" .. terms.name, function()
    return { state = "closed", streak = Streak.new(), count = 0, period = 1, till = 0, cause = "breaker", gap = 0 }
  end)
end

function Gate.shut(gate, new_state, length)
  gate.state, gate.till, gate.period = new_state, time + length, gate.count + 1
  keep(gate, gate.till + HOUR)
end

function Gate.refuses(gate, terms)
  if gate.till <= time then return false end
  refuse_for(terms.isTargets and "targets" or "breaker", gate.cause, gate.till - time, gate.state == "open")
  return true
end

function Gate.admit(gate, terms, wait)
  if gate.state ~= "closed" then
    Gate.shut(gate, "half-open", wait + terms.probeTimeout)
    answer.watched = true
  end
  gate.count = gate.count + 1
  if gate.state == "closed" then Streak.admit(gate.streak, gate.count) end
  return gate.count
end

function Gate.hear(gate, terms, heard)
  if terms.pass < gate.period or terms.pass > gate.count then return end
  local streak, probing = gate.streak, gate.state == "half-open"
  if heard ~= "began" then Streak.heard(streak, terms.pass) end
  if heard == "down" then
    Streak.extend(streak, terms.pass)
    local is_outage = streak.length >= terms.threshold and (terms.threshold > 0 or Streak.is_unexplained(streak, 5))
    if probing or is_outage then Gate.shut(gate, "open", terms.cooldown) end
  elseif probing and heard == "nothing" then
    gate.till = 0
  elseif probing then
    streak.length, streak.pending, gate.state, gate.till = 0, false, "closed", 0
  elseif heard == "served" then
    Streak.finish(streak)
  end
end

function Gate.hear_of_target(gate, terms)
  local heard, length, cause = question.heard, question.retryAfter or 0, "quota"
  if heard == "spent" and length < MINUTE then
    if gate.cause == "quota" and gate.state == "open" then return end
    gate.gap = clamp(gate.gap * 2, MINUTE, HOUR)
    length = gate.gap
  elseif length > 0 and (heard == "throttled" or heard == "down") then
    cause = "retry-after"
  elseif heard ~= "spent" then
    local before = gate.state
    Gate.hear(gate, terms, heard == "rejected" and "down" or heard)
    if gate.state ~= before then gate.cause, gate.gap = "breaker", 0 end
    return
  end
  Streak.heard(gate.streak, terms.pass)
  length = min(length, DAY)
  if gate.state ~= "open" or length > gate.till - time then
    gate.cause = cause
    Gate.shut(gate, "open", length)
  end
end

function Gate.shown(gate)
  return { state = gate.state, failures = gate.streak.length, left = minus(gate.till, time), cause = gate.cause }
end

---- window.rs. An entry of the log is a time and an amount.

local Window = {}
local ENTRIES = 32

local function amount_of(cost, name, otherwise)
  for _, amount in ipairs(cost) do
    if amount[1] == name then return amount[2] end
  end
  return otherwise
end

function Window.cost(window, cost) return amount_of(cost, window.name, window.name == question.pacer.requests and 1 or 0) end

function Window.room_at(window, most, amount)
  local log, left = window.log, most - amount
  local newest = #log > 0 and log[#log][1] or 0
  for index = amount > 0 and #log or 0, 1, -1 do
    left = left - log[index][2]
    if left < 0 then return max(log[index][1] + window.span, newest) end
  end
  return newest
end

function Window.fold(log, first, last)
  local place, least = first, math.huge
  for index = first, last - 1 do
    local loss = log[index][2] * (log[index + 1][1] - log[index][1])
    if loss < least then place, least = index, loss end
  end
  local folded = table.remove(log, place)
  log[place][2] = log[place][2] + folded[2]
end

-- Entries that have left the span by the latest reserved start matter again if reservations are cancelled. So they
-- stay, and have a share of the log to themselves.
function Window.spend(window, amount, at)
  local log, passed = window.log, 0
  while #log > 0 and log[1][1] + window.span <= time do table.remove(log, 1) end
  if amount == 0 then return end
  while passed < #log and log[passed + 1][1] + window.span <= max(at, log[#log][1]) do passed = passed + 1 end
  if #log - passed >= ENTRIES then Window.fold(log, passed + 1, #log) end
  for last = passed, ENTRIES + 1, -1 do Window.fold(log, 1, last) end
  local place = #log + 1
  while place > 1 and log[place - 1][1] > at do place = place - 1 end
  table.insert(log, place, { at, amount })
end

function Window.refund(window, amount, at)
  local log, place = window.log, 1
  while log[place] and log[place][1] < at do place = place + 1 end
  if not log[place] or at + window.span <= time then return end
  local logged_at = log[place][1]
  while log[place] and log[place][1] == logged_at do
    local taken = min(amount, log[place][2])
    log[place][2], amount = log[place][2] - taken, amount - taken
    if log[place][2] > 0 then break end
    table.remove(log, place)
  end
end

-- Every attempt counts in every limit that some process has stated, whether or not its own process states it.
function Window.each(visit)
  for _, found in pairs(state.parts) do
    if found.log then visit(found) end
  end
end

---- gauge.rs

local Gauge = {}
local TOGETHER = 250 * MILLISECOND

function Gauge.new() return { limit = 0, used = 0, at = 0, period = 0, ends = 0, usual = 0, read = { 0, 0, 0 } } end

function Gauge.refilled(gauge, used, since, at)
  if gauge.ends > 0 then return at >= gauge.ends and 0 or used end
  return minus(used, share(gauge.limit, min(minus(at, since), gauge.period), gauge.period))
end

-- The gauge may have been counted up to a reserved time, and nobody goes before that.
function Gauge.room_at(gauge, cost)
  local needed = (cost or gauge.usual) + (gauge.ends == 0 and (cost or max(gauge.usual, floor(gauge.limit / 4))) or 0)
  local missing = minus(gauge.used + min(needed, gauge.limit), gauge.limit)
  if missing == 0 then return gauge.at end
  return gauge.ends == 0 and gauge.at + share(gauge.period, missing, gauge.limit) + 1 or gauge.ends
end

function Gauge.is_low(gauge) return gauge.used * 2 > gauge.limit end

function Gauge.spend(gauge, cost, at)
  if gauge.limit == 0 then return end
  gauge.used, gauge.at = Gauge.refilled(gauge, gauge.used, gauge.at, at) + (cost or gauge.usual), max(gauge.at, at)
  if gauge.ends > 0 and gauge.ends <= at then gauge.ends = at + gauge.period end
end

function Gauge.read(gauge, level, cost, call, later, counted)
  local limit, remaining, reset, refills = unpack(level)
  local is_set = gauge.limit > 0
  local calls = is_set and call.number - gauge.read[1] or counted
  -- A reading says nothing of the later window in which starts are being reserved.
  if limit < 0 or (not refills and gauge.at > time + reset) then return end
  if limit == 0 then limit = max(gauge.limit, remaining + 1) end
  local used = minus(limit, remaining)
  if is_set and math.abs(call.at - gauge.read[2]) < TOGETHER and refills then
    gauge.used = max(gauge.used, Gauge.refilled(gauge, used, call.at, gauge.at))
    return
  end
  if calls <= 0 then return end
  local each = floor(minus(used, Gauge.refilled(gauge, gauge.read[3], gauge.read[2], call.at)) / calls)
  gauge.usual = is_set and math.ceil((gauge.usual * 3 + each) / 4) or each
  if not refills then
    gauge.period, gauge.ends = max(gauge.period, reset), time + reset
  else
    gauge.period, gauge.ends = used > 0 and share(reset, limit, used) or gauge.period, 0
  end
  local unseen = (is_set and later or later + call.number - 1) * (cost or gauge.usual)
  gauge.limit, gauge.used, gauge.at = limit, used + min(unseen, is_set and math.huge or remaining), call.at
  gauge.read = { call.number, call.at, used }
end

---- hold.rs

local Hold = {}

function Hold.lift(hold) hold.since, hold.till, hold.spent, hold.probe_at, hold.gap = 0, 0, false, 0, 0 end

function Hold.schedule_probe(hold, gap, at)
  hold.gap, hold.probe_at = gap, min(at + gap, hold.till > at + MINUTE and hold.till or math.huge)
end

function Hold.throttled(hold, sent, asked)
  local renewed, standing = hold.till > time, sent > hold.since and 0 or hold.till
  hold.since, hold.till, hold.spent = time, max(standing, time + min(asked, DAY)), false
  if not renewed then Hold.schedule_probe(hold, MINUTE, time) end
end

function Hold.spend(hold, number)
  Streak.extend(hold.quotas, number)
  if not hold.spent and Streak.is_unexplained(hold.quotas, 4) then
    hold.spent, hold.gap, hold.probe_at = true, MINUTE, time + MINUTE
  end
  if hold.spent then hold.since, hold.till = time, time + (question.retryAfter or 0) end
end

function Hold.served(hold, sent)
  if hold.spent and sent > hold.since then hold.quotas.length = 0 end
  Streak.finish(hold.quotas)
  if hold.spent or sent > hold.since then Hold.lift(hold) end
end

-- How long the hold keeps an attempt back, or nil if the attempt is refused.
function Hold.left(hold)
  local left, probe_in = minus(hold.till, time), minus(hold.probe_at, time)
  if not hold.spent and left <= question.patience then return left end
  if probe_in == 0 then return 0 end
  refuse("pacer", hold.spent and "quota" or "retry-after", hold.spent and max(left, probe_in) or left)
end

---- rate.rs

local Rate = {}
local CUT, PATIENCE, LARGEST_STEP, BLIND_GAIN, SLIGHT = 70000, 25, 300000, 40000, 4

function Rate.new(interval, began, patience, lag)
  return { interval = interval, began = began, passed = 0, successes = 0, patience = patience, search = 0, lag = lag }
end

function Rate.resumed(rate, interval, began) return Rate.new(interval, began, 2 * PATIENCE, rate.lag) end
function Rate.interval(rate) return rate.block and rate.block.gap or rate.interval end

function Rate.step(rate)
  local function per_success(millionths) return rate.patience > 0 and floor(millionths / rate.patience) or 0 end
  local function spread(gain) return rate.interval + rate.lag > 0 and share(gain, rate.interval, max(rate.lag, rate.interval)) or gain end
  local progress = min(per_success(rate.successes * 1e6), 1e8)
  local step = scale(scale(scale(per_success(4 * CUT), progress), progress), progress)
  return max(min(step, spread(BLIND_GAIN)), min(rate.search, spread(LARGEST_STEP)))
end

function Rate.estimate(rate, block, ends)
  local calls = rate.passed + 1
  local average = floor(minus(ends, rate.began) / calls)
  if rate.interval == 0 then return max(average, min(20 * MILLISECOND, floor(SECOND / calls)), 1) end
  if block.refusals <= SLIGHT and not block.has_wait then calls = max(calls, 3 * SLIGHT) end
  local blocked, cut = minus(ends, block.sent + block.rounding), scale(rate.interval, CUT)
  local overshot = min(cut * block.overshoot, minus(average, rate.interval))
  local undone = block.rounding > 0 and scale(rate.interval, Rate.step(rate)) or 0
  return rate.interval + max(cut, overshot, undone, floor(blocked / calls))
end

function Rate.sent(rate, at)
  if rate.block then
    rate.block.probes = rate.block.probes + 1
    return
  end
  local age = minus(at, rate.began)
  if rate.interval == 0 and (rate.passed == 0 or age > 2 * MINUTE) then
    rate.began, rate.passed = at, 0
  elseif rate.interval == 0 and age > MINUTE then
    rate.began, rate.passed = at - floor(age / 2), floor(rate.passed / 2)
  end
  rate.passed = rate.passed + 1
end

-- `horizon` is the latest start that has been reserved. Attempts up to it are as good as on their way.
function Rate.throttled(rate, sent, asked, horizon)
  if sent < rate.began and rate.interval > 0 then return end
  local block = rate.block
    or { sent = sent, heard = horizon, till = 0, rounding = 0, refusals = 0, served = 0, overshoot = 0, probes = 0 }
  if sent > block.heard then
    block.probes = minus(block.probes, 1)
  else
    rate.passed, block.overshoot = minus(rate.passed, 1), block.overshoot + 1
  end
  block.refusals, block.till = block.refusals + 1, max(block.till, time + asked)
  block.has_wait = block.has_wait or asked > 0
  if asked > 0 and asked % SECOND == 0 then block.rounding = SECOND end
  block.gap = Rate.estimate(rate, block, block.till)
  if asked == 0 then block.gap = max(block.gap, floor(minus(time, block.heard) / (block.probes + 2))) end
  rate.block = block
end

function Rate.disproves_block(rate, sent)
  local block = rate.block
  if not block or rate.interval > 0 or sent <= block.sent or sent > block.heard then return false end
  block.served = block.served + 1
  if block.served >= 10 * block.refusals then rate.block = nil end
  return rate.block == nil
end

function Rate.cut(rate, began, longest)
  local block = rate.block
  local interval = min(Rate.estimate(rate, block, min(began, block.till + block.gap)), longest)
  local refusals = rate.interval > 0 and block.refusals or 0
  local rounded = block.rounding > 0 and floor(12 * SECOND / interval) or 0
  local patience = clamp(max(PATIENCE * refusals, rounded), 2 * PATIENCE, 20 * PATIENCE)
  local new = Rate.new(interval, began, patience, minus(block.heard, block.sent))
  new.passed = block.probes
  if floor(interval / 2) > rate.interval then new.search = floor(LARGEST_STEP / max(rate.passed ^ 2, 1)) end
  return new
end

---- noise.rs

local Learner = {}
local CALL, MARGIN, FULL_CREDIT, CUTS, ROUND = 1000, 100, 6000, 4, 32

local function refused_share(count) return count.calls > 0 and floor(count.refused * CALL / count.calls) or 0 end
local function new_descent(from) return { from = from, began = 0, passed = 0, cuts = 0, calls = 0, refused = 0 } end

local function new_trial(accepted, calls, began, longest)
  local interval, most = min(floor(accepted * 5 / 4), longest), clamp(calls, ROUND, 4 * ROUND)
  return { interval = interval, began = began, ended = 0, most = most, calls = 0, refused = 0, waits = 0 }
end

function Learner.new()
  return {
    rate = Rate.new(0, 0, 0, 0),
    noise = { calls = 0, refused = 0 },
    waits = "unseen",
    credit = 0,
    new_refused = 0,
    fruitless = 0,
    descent = new_descent(0),
  }
end

function Learner.interval(learner) return learner.trial and learner.trial.interval or Rate.interval(learner.rate) end

function Learner.tolerance(learner)
  local noise = refused_share(learner.noise)
  if noise == 0 and learner.waits == "limit" then return 2 * MARGIN end
  if noise == 0 and Rate.interval(learner.rate) > 0 then return 0 end
  return noise + floor(noise / 4) + MARGIN
end

function Learner.conclude(learner, trial, at, longest)
  if not trial.is_second and refused_share(trial) > 2 * MARGIN then
    learner.trial = new_trial(share(trial.interval, trial.calls, minus(trial.calls, trial.refused)), 0, at, longest)
    learner.trial.is_second = true
    return
  end
  local tolerated, noise, interval = Learner.tolerance(learner), learner.noise, learner.rate.interval
  noise.calls, noise.refused = floor(noise.calls / 2) + trial.calls, floor(noise.refused / 2) + trial.refused
  if trial.waits * 2 > trial.refused then learner.waits = "noise" end
  learner.fruitless = Learner.tolerance(learner) > tolerated and 0 or min(learner.fruitless + 1, 2)
  if trial.refused == 0 and trial.is_second then
    interval = floor(trial.interval * 4 / 5)
  elseif trial.refused > 0 and refused_share(learner.descent) < Learner.tolerance(learner) then
    interval, learner.descent = learner.descent.from, new_descent(learner.descent.from)
  end
  learner.trial, learner.descent.cuts, learner.credit = nil, 0, FULL_CREDIT
  learner.rate = Rate.resumed(learner.rate, interval, at)
end

function Learner.sent(learner, at, longest)
  local trial, descent = learner.trial, learner.descent
  if trial and trial.calls < (trial.refused == 0 and trial.most or 2 * ROUND) then
    trial.calls, trial.ended = trial.calls + 1, at
  elseif trial and at > trial.ended + learner.rate.lag then
    Learner.conclude(learner, trial, at, longest)
    Learner.sent(learner, at, longest)
  elseif not trial then
    local is_idle = Rate.interval(learner.rate) == 0
    local most = is_idle and learner.noise.refused > 0 and 4 * FULL_CREDIT or FULL_CREDIT
    learner.credit = min(learner.credit + Learner.tolerance(learner), most)
    if is_idle and descent.calls >= 4 * ROUND then descent.calls, descent.refused = floor(descent.calls / 2), floor(descent.refused / 2) end
    descent.calls = descent.calls + 1
    Rate.sent(learner.rate, at)
  end
end

function Learner.tolerates(learner, asked, repeated)
  if not repeated then learner.new_refused = learner.new_refused + 1 end
  if learner.trial then return false end
  learner.descent.refused = learner.descent.refused + 1
  if Learner.tolerance(learner) == 0 or (asked > 0 and learner.waits ~= "noise") then return false end
  if repeated and learner.new_refused < 2 and Rate.interval(learner.rate) == 0 then return true end
  if learner.credit < CALL then return false end
  learner.credit = learner.credit - CALL
  return true
end

function Learner.throttled(learner, sent, asked, horizon)
  if asked > 0 and learner.waits == "unseen" then learner.waits = "limit" end
  local trial = learner.trial
  if not trial then return Rate.throttled(learner.rate, sent, asked, horizon) end
  if sent >= trial.began and sent <= trial.ended then
    trial.refused, trial.waits = trial.refused + 1, trial.waits + (asked > 0 and 1 or 0)
  end
  if trial.refused > floor(max(trial.calls, ROUND) * 2 / 3) then
    learner.rate, learner.trial, learner.descent = Rate.resumed(learner.rate, trial.interval, sent), nil, new_descent(0)
  end
end

function Learner.acquits(learner, sent)
  if not Rate.disproves_block(learner.rate, sent) then return false end
  learner.descent = new_descent(0)
  if learner.waits == "limit" then learner.waits = "noise" end
  return true
end

function Learner.cut(learner, sent, horizon, longest)
  local before, had_recovered = learner.rate.interval, learner.rate.successes >= learner.rate.patience
  learner.rate = Rate.cut(learner.rate, sent, longest)
  if before > 0 and (had_recovered or before <= learner.descent.from) then learner.descent = new_descent(before) end
  local descent = learner.descent
  if descent.cuts == 0 then descent.began, descent.passed = sent, 0 end
  descent.cuts = descent.cuts + 1
  if descent.cuts > CUTS * 2 ^ (learner.noise.refused > 0 and learner.fruitless or 0) then
    local accepted = floor(minus(sent, descent.began) / max(descent.passed, 1))
    learner.trial = new_trial(max(accepted, learner.rate.interval), descent.passed, horizon, longest)
  end
end

function Learner.succeeded(learner, sent, waited, horizon, longest)
  local rate = learner.rate
  learner.new_refused, learner.descent.passed = 0, learner.descent.passed + 1
  local may_rise = waited and (Learner.tolerance(learner) == 0 or learner.credit >= FULL_CREDIT / 2)
  if learner.trial then return end
  if rate.block and sent > rate.block.heard then
    Learner.cut(learner, sent, horizon, longest)
  elseif not rate.block and may_rise and sent >= rate.began then
    rate.successes = rate.successes + 1
    rate.interval = minus(rate.interval, scale(rate.interval, Rate.step(rate)))
  end
end

---- The places among `concurrency`. Each is an attempt's number and the end of its lease.
--
-- Nobody knows when a place will be free, so none is reserved. A waiter is told when to ask again, and those times
-- are spaced so that waiters ask about twice as often as places come free, however many they are.

local Places = {}

function Places.has_room(pacer, terms)
  local held, oldest = {}, time
  for _, place in ipairs(pacer.places) do
    if place.till > time then held[#held + 1], oldest = place, min(oldest, place.at) end
  end
  pacer.places = held
  -- A newcomer does not pass those who wait.
  if #held < terms.concurrency and (terms.waited or pacer.last_asks <= time) then return true end
  local lasts = pacer.lasts > 0 and pacer.lasts or time - oldest
  pacer.last_asks = max(pacer.last_asks, time) + clamp(floor(lasts / terms.concurrency / 2), 5 * MILLISECOND, SECOND)
  refuse("pacer", nil, pacer.last_asks - time, 0, pacer.last_asks - time)
  return false
end

function Places.hear(pacer, terms)
  for index, place in ipairs(pacer.places) do
    if place.number == terms.number and place.at == terms.at and question.heard == "began" then
      place.till = time + terms.lease
    elseif place.number == terms.number and place.at == terms.at then
      local lasted = minus(time, place.at)
      if terms.started then pacer.lasts = pacer.lasts > 0 and floor((pacer.lasts * 7 + lasted) / 8) or lasted end
      return table.remove(pacer.places, index)
    end
  end
end

---- pacer.rs and limits.rs

local Pacer = {}

function Pacer.open(terms)
  local pacer = part("pacer", function()
    local hold = { quotas = Streak.new() }
    Hold.lift(hold)
    return {
      learner = Learner.new(),
      hold = hold,
      requests = Gauge.new(),
      tokens = Gauge.new(),
      places = {},
      count = 0,
      -- The latest start that was given out, and the time from which the next is spaced.
      latest = 0,
      last_sent = 0,
      last_needed = 0,
      -- How long a place is usually held, and when the last waiter for one will ask again.
      lasts = 0,
      last_asks = 0,
    }
  end)
  keep(pacer, max(pacer.latest, pacer.hold.till, time) + max(terms.forgetAfter, HOUR))
  return pacer
end

function Pacer.interval(pacer, terms) return min(Learner.interval(pacer.learner), terms.maxInterval) end
function Pacer.is_stale(pacer, terms) return time - pacer.last_needed >= terms.forgetAfter end

-- When every stated and reported limit has room, or nil if one never will.
function Pacer.room_at(pacer, terms)
  local at = max(Gauge.room_at(pacer.requests, 1), Gauge.room_at(pacer.tokens, amount_of(terms.cost, terms.tokens)))
  for _, limit in ipairs(terms.limits) do
    local name, most, span = unpack(limit)
    local window = part(string.format("limit:%s:%.0f", name, span), function() return { name = name, span = span, log = {} } end)
    keep(window, max(pacer.latest, time) + 2 * span)
    if Window.cost(window, terms.cost) > most then return nil end
    at = max(at, Window.room_at(window, most, Window.cost(window, terms.cost)))
  end
  return at
end

-- Reserves the attempt's start and gives the wait for it, or nil if the attempt is refused.
function Pacer.admit(pacer, terms)
  if Learner.interval(pacer.learner) > 0 and Pacer.is_stale(pacer, terms) then pacer.learner = Learner.new() end
  local hold, interval = pacer.hold, Pacer.interval(pacer, terms)
  local held = Hold.left(hold)
  if not held then return nil end
  local room = Pacer.room_at(pacer, terms)
  if not room then return refuse("pacer", "permanent") end
  local opens = max(room, interval > 0 and pacer.last_sent + interval or 0, (held > 0 or hold.till <= time) and hold.till or 0)
  local at = max(opens, time)
  if at - time > terms.longestWait then return refuse("pacer", nil, at - time, at - time, at - time) end
  if terms.concurrency > 0 and not Places.has_room(pacer, terms) then return nil end

  if hold.spent or hold.till > at then Hold.schedule_probe(hold, clamp(hold.gap * 2, MINUTE, HOUR), at) end
  if at > time then pacer.last_needed = max(pacer.last_needed, at) end
  pacer.count, pacer.latest = pacer.count + 1, max(pacer.latest, at)
  pacer.last_sent = max(opens, at - 2 * MILLISECOND)
  Learner.sent(pacer.learner, at, terms.maxInterval)
  Streak.admit(hold.quotas, pacer.count)
  Window.each(function(window) Window.spend(window, Window.cost(window, terms.cost), at) end)
  Gauge.spend(pacer.requests, 1, at)
  Gauge.spend(pacer.tokens, amount_of(terms.cost, terms.tokens), at)
  if terms.concurrency > 0 then table.insert(pacer.places, { number = pacer.count, at = at, till = at + terms.lease }) end
  local is_learning = Learner.interval(pacer.learner) > 0 or pacer.learner.new_refused > 0 or hold.gap > 0
  answer.watched = answer.watched or is_learning or terms.concurrency > 0
  -- Between readings a gauge only guesses. It needs them whenever it may soon hold calls back.
  answer.wantsReading = Gauge.is_low(pacer.requests) or Gauge.is_low(pacer.tokens)
  answer.at, answer.number = at, pacer.count
  return at - time
end

-- Gives back the turn of an attempt that never started.
function Pacer.cancel(pacer, terms)
  Window.each(function(window) Window.refund(window, Window.cost(window, terms.cost), terms.at) end)
  pacer.requests.used = minus(pacer.requests.used, 1)
  pacer.tokens.used = minus(pacer.tokens.used, amount_of(terms.cost, terms.tokens, pacer.tokens.usual))
  if terms.at > time then pacer.last_sent = max(pacer.last_sent - Pacer.interval(pacer, terms), min(pacer.last_sent, time)) end
end

function Pacer.settle(pacer, terms)
  Window.each(function(window)
    local reserved, real = Window.cost(window, terms.cost), Window.cost(window, terms.realCost)
    if real < reserved then Window.refund(window, reserved - real, terms.at) else Window.spend(window, real - reserved, time) end
  end)
  local later, counted = pacer.count - terms.number, min(minus(terms.levels[1][1], terms.levels[1][2]), 1e6)
  if counted == 0 then counted = terms.number end
  Gauge.read(pacer.requests, terms.levels[1], 1, terms, later, counted)
  Gauge.read(pacer.tokens, terms.levels[2], amount_of(terms.realCost, terms.tokens), terms, later, counted)
end

function Pacer.learn(pacer, terms)
  local learner, heard, asked = pacer.learner, question.heard, question.retryAfter or 0
  local horizon = max(pacer.latest, time)
  if heard == "throttled" and not Learner.tolerates(learner, asked, terms.repeated) then
    Hold.throttled(pacer.hold, terms.at, asked)
    if asked <= max(question.patience, 2 * MINUTE) then
      pacer.last_needed = max(pacer.last_needed, time + asked)
      Learner.throttled(learner, terms.at, asked, horizon)
    end
  elseif heard == "spent" then
    Hold.spend(pacer.hold, terms.number)
  elseif heard == "served" then
    Hold.served(pacer.hold, Learner.acquits(learner, terms.at) and math.huge or terms.at)
    Learner.succeeded(learner, terms.at, terms.waited, horizon, terms.maxInterval)
  end
end

function Pacer.hear(pacer, terms)
  Places.hear(pacer, terms)
  if question.heard == "began" then return end
  -- The receipt may come from a state that has since been lost. Only the server's word still counts then.
  local is_known = terms.number <= pacer.count and terms.at <= pacer.latest
  if not is_known then
    terms.at, terms.number = time, math.huge
  elseif terms.started then
    Pacer.settle(pacer, terms)
  else
    Pacer.cancel(pacer, terms)
  end
  Streak.heard(pacer.hold.quotas, terms.number)
  if terms.learns then Pacer.learn(pacer, terms) end
  keep(pacer, pacer.hold.till + HOUR)
end

---- guards.rs

local function admit(bench, breaker, budget, pacer)
  if (bench and Gate.refuses(bench, question.bench)) or (breaker and Gate.refuses(breaker, question.breaker)) then return end
  if budget and question.budget.charges then
    answer.unpaid = Budget.withdraw(budget, question.budget)
    if answer.unpaid > 0 then return refuse_for("budget", "budget", answer.unpaid, false) end
  end
  answer.wait = not pacer and 0 or Pacer.admit(pacer, question.pacer)
  if not answer.wait then return end
  answer.pass = breaker and Gate.admit(breaker, question.breaker, answer.wait)
  answer.benchPass = bench and Gate.admit(bench, question.bench, answer.wait)
end

local function hear(bench, breaker, budget, pacer)
  if budget then Budget.hear(budget, question.budget) end
  if breaker then Gate.hear(breaker, question.breaker, question.heard) end
  if bench then Gate.hear_of_target(bench, question.bench) end
  if pacer then Pacer.hear(pacer, question.pacer) end
end

---- The stored state

local function load()
  local clock = redis.call("TIME")
  local now = clock[1] * SECOND + clock[2]
  local stored = redis.call("GET", KEYS[1])
  state = stored and cjson.decode(stored)
  assert(not stored or state.version == VERSION)
  if not stored or now - state.epoch * SECOND > LAST_TIME then
    state = { version = VERSION, epoch = floor((now - FIRST_TIME) / SECOND), time = 0, parts = {} }
  end
  -- After a failover the clock may be behind. Time then goes on from where it was.
  state.epoch = state.epoch - floor(minus(state.time, now - state.epoch * SECOND) / SECOND)
  time = max(now - state.epoch * SECOND, state.time)
  state.time = time
  for name, found in pairs(state.parts) do
    if found.keep <= time then state.parts[name] = nil end
  end
end

local function run()
  load()
  local bench = question.bench and Gate.open(question.bench)
  local breaker = question.breaker and Gate.open(question.breaker)
  local budget = question.budget and Budget.open(question.budget)
  local pacer = question.pacer and Pacer.open(question.pacer)
  local step = question.heard and hear or admit
  step(bench, breaker, budget, pacer)

  answer.bench, answer.breaker = bench and Gate.shown(bench), breaker and Gate.shown(breaker)
  answer.balance = budget and Budget.balance(budget, question.budget)
  if pacer then
    answer.interval = Pacer.is_stale(pacer, question.pacer) and 0 or Pacer.interval(pacer, question.pacer)
    answer.held = minus(pacer.hold.till, time)
  end
  local last = time + SECOND
  for _, found in pairs(state.parts) do last = max(last, found.keep) end
  return cjson.encode(state), string.format("%.0f", (last - time) / MILLISECOND)
end

-- State that is damaged, or comes from a newer version, fails somewhere in `run`, and is left as it is.
local is_readable, text, lifetime = pcall(run)
if not is_readable then return "unreadable" end
redis.call("SET", KEYS[1], text, "PX", lifetime)
return "answer " .. cjson.encode(answer)

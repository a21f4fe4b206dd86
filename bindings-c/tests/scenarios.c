// The scenario vectors, through ritenta_call in an event loop on a virtual clock.
#include "scenario.h"

enum { MOST_CALLS = 8, MOST_TARGETS = 8, STEP_LIMIT = 10000 };

typedef struct flight {
  uint32_t attempt;
  const value *script;
  uint64_t ends_at;
  int times_out;
} flight;

typedef struct player {
  witness seen;
  ritenta_call call;
  enum { UNSTARTED, UNDER_WAY, OVER } stage;
  flight flights[2];
  uint64_t timer, hook_ends_at;
  // Its number in the pacer's line, or 0.
  int ticket, woken;
} player;

static const value *scenario;
static ritenta_context context;
static player players[MOST_CALLS];
static size_t player_count;
static uint64_t now;
static int tickets;

static uint64_t sooner(uint64_t one, uint64_t other) { return one < other ? one : other; }
static uint64_t later(uint64_t one, uint64_t other) { return one > other ? one : other; }
static uint64_t after(uint64_t delay) { return delay == RITENTA_NONE ? RITENTA_NONE : now + delay; }

static void prepare_context(void) {
  static ritenta_policy policy;
  static ritenta_budget budget;
  static ritenta_breaker breaker;
  static ritenta_pacer pacer;
  static ritenta_limits limits;
  static ritenta_hedger hedger;
  static ritenta_target targets[MOST_TARGETS];
  static ritenta_bench bench;
  policy = policy_of(scenario);
  context = (ritenta_context){.policy = &policy};
  if (field(scenario, "budget")->key) OK(ritenta_budget_init(context.budget = &budget));
  if (field(scenario, "breaker")->key) OK(ritenta_breaker_init(context.breaker = &breaker));
  if (field(scenario, "hedger")->key) OK(ritenta_hedger_init(context.hedger = &hedger));
  if (field(scenario, "pacer")->key)
    OK(ritenta_pacer_init(context.pacer = &pacer) || ritenta_limits_init(context.limits = &limits));
  EACH(each, field(scenario, "budget"))
  OK(ritenta_budget_set(&budget, setting_of(each).number, setting_of(each).amount, NULL));
  EACH(each, field(scenario, "breaker"))
  OK(ritenta_breaker_set(&breaker, setting_of(each).number, setting_of(each).amount, NULL));
  EACH(each, field(scenario, "hedger"))
  OK(ritenta_hedger_set(&hedger, setting_of(each).number, setting_of(each).amount, NULL));
  EACH(each, field(field(scenario, "pacer"), "limits"))
  OK(ritenta_limits_add_text(&limits, TEXT(each->key), TEXT(each->text), NULL));
  const uint64_t concurrency = number(field(scenario, "pacer"), "concurrency");
  if (concurrency != RITENTA_NONE) OK(ritenta_limits_set(&limits, RITENTA_SETTING_CONCURRENCY, concurrency, NULL));
  EACH(each, field(scenario, "targets"))
  targets[context.target_count++] = (ritenta_target){TEXT(each->text), NULL, NULL, NULL};
  if (context.target_count)
    OK(ritenta_bench_init(context.bench = &bench, context.targets = targets, context.target_count, NULL));
}

static size_t read_cost(const value *amounts, ritenta_cost parts[4]) {
  EACH(each, amounts) parts[each - amounts->items] = (ritenta_cost){TEXT(each->key), whole(each)};
  return amounts->count;
}

static flight *flight_of(player *self, uint32_t attempt) { return &self->flights[self->flights[0].attempt != attempt]; }

static void start_attempt(player *self, ritenta_action action) {
  const char *target = context.targets ? context.targets[action.target].name : "";
  const value *script = saw_start(&self->seen, now, target, action.timeout);
  const uint64_t takes = same(text(script, "outcome"), "hang") ? RITENTA_NONE : or_zero(ms(field(script, "takesMs")));
  *flight_of(self, 0) = (flight){action.attempt, script, after(sooner(takes, action.timeout)), action.timeout < takes};
}

static void wake_first(void) {
  player *first = NULL;
  for (player *each = players; each < players + player_count; each++) {
    if (each->ticket && (!first || each->ticket < first->ticket)) first = each;
  }
  if (first) first->woken = 1;
}

// Carries out actions until the call waits or is over.
static void drive(player *self) {
  static const char *const moments[] = {"", "retry", "give-up", "success", "success"};
  ritenta_action action = {0};
  ritenta_report report;
  for (;;) {
    OK(ritenta_call_poll(&self->call, &context, &action));
    OK(ritenta_call_report(&self->call, &report));
    switch (action.action) {
      case RITENTA_ACTION_ATTEMPT:
        start_attempt(self, action);
        break;
      case RITENTA_ACTION_ABORT:
        flight_of(self, action.attempt)->attempt = 0;
        break;
      case RITENTA_ACTION_NOTIFY:
        if (action.moment == RITENTA_MOMENT_WAIT) break;
        saw_event(&self->seen, moments[action.moment], report.attempts, action.delay,
                  ritenta_source_name(action.source));
        self->hook_ends_at = now + or_zero(ms(field(scenario, "hookMs")));
        break;
      case RITENTA_ACTION_WAKE:
        self->ticket = self->woken = 0;
        wake_first();
        break;
      case RITENTA_ACTION_WAIT:
        if (action.in_line && !self->ticket) self->ticket = ++tickets;
        self->timer = later(now + action.delay, self->hook_ends_at);
        return;
      case RITENTA_ACTION_AWAIT:
        self->timer = after(action.delay);
        return;
      default:
        CHECK(action.action == (report.reason ? RITENTA_ACTION_STOP : RITENTA_ACTION_DONE));
        CHECK(!self->flights[0].attempt && !self->flights[1].attempt);
        saw_end(&self->seen, now, report);
        self->stage = OVER;
        return;
    }
  }
}

static ritenta_event end_attempt(player *self, flight *ended) {
  const value *outcome = field(ended->script, "outcome");
  ritenta_event event = {.event = RITENTA_EVENT_FAILED, .attempt = ended->attempt};
  ritenta_cost parts[4];
  OK(ritenta_call_settle(&self->call, &context, ended->attempt, parts, read_cost(field(ended->script, "settle"), parts),
                         now, NULL));
  event.failure = (ritenta_outcome){kind_named(text(outcome, "kind")), ms(field(outcome, "retryAfterMs")), NULL, 0};
  if (same(outcome->text, "success")) event.event = RITENTA_EVENT_SUCCEEDED;
  if (same(outcome->text, "not-yet")) event.event = RITENTA_EVENT_NOT_YET;
  if (ended->times_out) event.event = RITENTA_EVENT_TIMED_OUT;
  ended->attempt = 0;
  return event;
}

static uint64_t due_at(const player *self) {
  if (self->stage != UNDER_WAY) return self->stage == OVER ? RITENTA_NONE : ms(field(self->seen.call, "atMs"));
  uint64_t due = self->woken ? now : sooner(self->timer, ms(field(self->seen.call, "cancelAtMs")));
  for (int at = 0; at < 2; at++) {
    if (self->flights[at].attempt) due = sooner(due, self->flights[at].ends_at);
  }
  return due;
}

static void start_call(player *self) {
  ritenta_cost parts[4];
  OK(ritenta_call_init(&self->call, 7, now));
  OK(ritenta_call_set_cost(&self->call, parts, read_cost(field(self->seen.call, "cost"), parts), NULL));
  if (same(text(scenario, "idempotent"), "false"))
    OK(ritenta_call_set_idempotence(&self->call, RITENTA_IDEMPOTENCE_NO));
  self->stage = UNDER_WAY;
}

static ritenta_event what_happened(player *self) {
  for (flight *each = self->flights; each < self->flights + 2; each++) {
    if (each->attempt && each->ends_at == now) return end_attempt(self, each);
  }
  ritenta_event event = {.event = self->woken ? RITENTA_EVENT_WOKEN : RITENTA_EVENT_SLEPT};
  if (ms(field(self->seen.call, "cancelAtMs")) == now) event.event = RITENTA_EVENT_CANCELLED;
  self->woken = 0;
  return event;
}

static void play(const value *vector) {
  scenario = vector, now = 0, player_count = 0;
  prepare_context();
  EACH(call, field(scenario, "calls")) players[player_count++] = (player){.seen = {call, 0, 0}};
  for (int step = 0; step < STEP_LIMIT; step++) {
    player *next = players;
    for (player *each = players; each < players + player_count; each++) {
      if (due_at(each) < due_at(next)) next = each;
    }
    if ((now = due_at(next)) == RITENTA_NONE) break;
    if (next->stage == UNSTARTED) {
      start_call(next);
    } else {
      const ritenta_event event = what_happened(next);
      OK(ritenta_call_handle(&next->call, &context, &event, now));
    }
    drive(next);
  }
  for (size_t at = 0; at < player_count; at++) CHECK(players[at].stage == OVER);
}

int main(void) {
  run_cases("scenarios", play, NULL);
  return finish();
}
